package storekit_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay/journal"
)

var noon = time.Unix(2e9, 0)

// each makes count calls, the given number at a time.
func each(t testing.TB, count, atOnce int, call func(i int) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range count {
		group.Go(func() error { return call(i) })
	}
	noError(t, group.Wait())
}

// fill stores runs that fall due a second apart, from noon on.
func fill(t testing.TB, store journal.Store, count int) {
	t.Helper()
	each(t, count, 2000, func(i int) error {
		batch := batchOf(journal.Lease{Log: run(i)}, 0, "x")
		batch.Summary = journal.Summary{Status: strconv.Itoa(i % 4), Label: strconv.Itoa(i % 10), Wake: noon.Add(time.Duration(i) * time.Second)}
		return store.Append(t.Context(), batch)
	})
}

func benchmarkEach(b *testing.B, benchmark func(*testing.B, journal.Store)) {
	for _, backend := range backends {
		b.Run(backend.name, func(b *testing.B) { benchmark(b, backend.mustOpen(b, backend.shared(b).URL())) })
	}
}

func BenchmarkListPageOf100000(b *testing.B) {
	benchmarkEach(b, func(b *testing.B, store journal.Store) {
		fill(b, store, 100_000)
		for _, c := range []struct {
			name string
			journal.Query
		}{
			{"newest", journal.Query{}},
			{"deep", journal.Query{Before: 500}},
			{"status", journal.Query{Status: "1"}},
			{"label", journal.Query{Label: "1"}},
			{"both", journal.Query{Status: "1", Label: "1"}},
			{"no match", journal.Query{Status: "1", Label: "2"}},
			{"few due", journal.Query{DueBy: noon.Add(time.Minute)}},
			{"oldest tenth due", journal.Query{DueBy: noon.Add(10_000 * time.Second)}},
			{"oldest half due", journal.Query{DueBy: noon.Add(50_000 * time.Second)}},
			{"all due", journal.Query{DueBy: noon.AddDate(1, 0, 0)}},
		} {
			c.Kind, c.Limit = "run", 50
			b.Run(c.name, func(b *testing.B) {
				for b.Loop() {
					_, err := store.List(b.Context(), c.Query)
					noError(b, err)
				}
			})
		}
	})
}

func acquireAll(b *testing.B, store journal.Store, prefix string, count int) []journal.Lease {
	leases := make([]journal.Lease, count)
	each(b, count, count, func(i int) (err error) {
		leases[i], err = store.Acquire(b.Context(), run(prefix+strconv.Itoa(i)))
		return err
	})
	return leases
}

func BenchmarkAppends(b *testing.B) {
	kibibyte := strings.Repeat("x", 1024)
	benchmarkEach(b, func(b *testing.B, store journal.Store) {
		for _, writers := range []int{1, 64, 1000} {
			b.Run(strconv.Itoa(writers), func(b *testing.B) {
				leases, length := acquireAll(b, store, b.Name(), writers), 0
				for ; b.Loop(); length += 20 {
					each(b, writers, writers, func(i int) (err error) {
						for n := 0; n < 20 && err == nil; n++ {
							err = store.Append(context.Background(), batchOf(leases[i], length+n, kibibyte))
						}
						return err
					})
				}
				b.ReportMetric(float64(writers*length)/b.Elapsed().Seconds(), "appends/s")
			})
		}
	})
}

func BenchmarkRenew10000(b *testing.B) {
	benchmarkEach(b, func(b *testing.B, store journal.Store) {
		leases := acquireAll(b, store, "", 10_000)
		for b.Loop() {
			each(b, len(leases), len(leases), func(i int) error {
				_, err := store.Renew(b.Context(), leases[i])
				return err
			})
		}
	})
}
