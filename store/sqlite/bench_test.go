package sqlite

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay/journal"
)

var kibibyte = strings.Repeat("x", 1024)

// appendRate has each writer append to a log of its own, and returns the appends
// per second.
func appendRate(b *testing.B, writers, each int) float64 {
	s := open(b, newPath(b))
	defer s.Close()
	var group errgroup.Group
	start := time.Now()
	for i := range writers {
		group.Go(func() error {
			lease, err := s.Acquire(b.Context(), run(strconv.Itoa(i)))
			for length := 0; length < each && err == nil; length++ {
				err = s.Append(b.Context(), batchOf(lease, length, kibibyte))
			}
			return err
		})
	}
	check(b, group.Wait())
	return float64(writers*each) / time.Since(start).Seconds()
}

func BenchmarkGroupCommit(b *testing.B) {
	var one, some, many float64
	for b.Loop() {
		one += appendRate(b, 1, 2000)
		some += appendRate(b, 64, 200)
		many += appendRate(b, 1000, 20)
	}
	b.ReportMetric(one/float64(b.N), "appends/s@1")
	b.ReportMetric(some/float64(b.N), "appends/s@64")
	b.ReportMetric(many/float64(b.N), "appends/s@1000")
	b.ReportMetric(some/one, "64:1")
}

func BenchmarkAppendToLongLog(b *testing.B) {
	s := open(b, newPath(b))
	logs := []journal.Lease{{Log: run("short")}, {Log: run("long")}}
	lengths := []int{0, 100_000}
	appendAtOnce(b, s, lengths[1], func(i int) journal.Batch { return batchOf(logs[1], i, "x") })

	var spent [2]time.Duration
	for b.Loop() {
		for i, lease := range logs {
			start := time.Now()
			check(b, s.Append(b.Context(), batchOf(lease, lengths[i], kibibyte)))
			spent[i] += time.Since(start)
			lengths[i]++
		}
	}
	b.ReportMetric(spent[1].Seconds()/spent[0].Seconds(), "long:short")
}

func BenchmarkListPageOf100000(b *testing.B) {
	s := open(b, newPath(b))
	noon := time.Unix(2e9, 0)
	appendAtOnce(b, s, 100_000, func(i int) journal.Batch {
		batch := batchOf(journal.Lease{Log: run(strconv.Itoa(i))}, 0, "x")
		batch.Summary = journal.Summary{Status: strconv.Itoa(i % 4), Label: strconv.Itoa(i % 10), Wake: noon.Add(time.Duration(i) * time.Second)}
		return batch
	})
	for name, query := range map[string]journal.Query{
		"newest":   {},
		"deep":     {Before: 500},
		"status":   {Status: "1"},
		"label":    {Label: "1"},
		"no match": {Status: "1", Label: "2"},
		"few due":  {DueBy: noon.Add(time.Minute)},
		"all due":  {DueBy: noon.AddDate(1, 0, 0)},
	} {
		query.Kind, query.Limit = "run", 50
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := s.List(b.Context(), query)
				check(b, err)
			}
		})
	}
}

func BenchmarkOpenAndRead(b *testing.B) {
	path := seed(b, strings.Fields(strings.Repeat(kibibyte+" ", 20))...)
	for b.Loop() {
		s, err := Open(b.Context(), path)
		check(b, err)
		_, err = readAll(b.Context(), s, subject)
		check(b, err)
		check(b, s.Close())
	}
}

// appendAtOnce fills a store quickly, in one transaction.
func appendAtOnce(b *testing.B, s *store, count int, makeBatch func(i int) journal.Batch) {
	check(b, s.write(b.Context(), write{apply: func(ctx context.Context, _ *transaction) (err error) {
		for i := 0; i < count && err == nil; i++ {
			err = s.writer.append(ctx, new(makeBatch(i)))
		}
		return err
	}}))
}
