package search

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/internal/engine/search"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/seal"
	"github.com/belay/belay/journal"
)

const prompt = "Please charge invoice INV-%s to the card on file, and send the receipt to the customer's accounts department. " +
	"If the card is declined, do not try another one, but tell the account manager what the bank said."

func (r *rig) charge(number string) {
	r.run(belay.Input{RunID: "order-" + number, Prompt: fmt.Sprintf(prompt, number), Scope: "tenant-" + number, Session: "chat-" + number,
		Metadata: map[string]string{"order": number}}, belay.StatusSucceeded, belaytest.Call("charge", args{"payment": "pay_" + number, "cents": 4200}))
}

func tagsOf(number string) []string {
	return search.Query{Scope: "tenant-" + number, Session: "chat-" + number, Metadata: map[string]string{"order": number}}.Tags()
}

// fill stores copies of one real run, each with a number of its own. That takes one commit for each.
func (r *rig) fill(runs int, withEntries bool) {
	const placeholder = "nnnnnn"
	first, run := newRig(r.TB, "memory", belay.Config{}), state.New("order-"+placeholder)
	first.charge(placeholder)
	r.ok(step.Read(r.Context(), first.store, run, nil))
	entry := search.EntryOf(run)
	var records [][]byte
	for record, err := range first.store.Read(r.Context(), step.LogOf(run.ID), 0) {
		r.ok(err)
		records = append(records, record)
	}
	keys, err := seal.ParseKeys(r.config.SealKeys...)
	r.ok(err)
	store, group := &seal.Store{Store: r.store, Keys: keys}, new(errgroup.Group)
	group.SetLimit(500)
	for i := range runs {
		number := fmt.Sprintf("%06d", i)
		batch := journal.Batch{Log: step.LogOf("order-" + number), ID: rand.Text(), Summary: journal.Summary{Status: "succeeded", Label: "billing"}}
		for _, record := range records {
			batch.Records = append(batch.Records, bytes.ReplaceAll(record, []byte(placeholder), []byte(number)))
		}
		if withEntries {
			from, to := tagsOf(placeholder), tagsOf(number)
			own := strings.NewReplacer(placeholder, number, from[0], to[0], from[1], to[1], from[2], to[2])
			batch.Entry = &journal.Entry{Text: own.Replace(entry.Text), Brief: own.Replace(entry.Brief)}
		}
		group.Go(func() error { return store.Append(r.Context(), batch) })
	}
	r.ok(group.Wait())
}

// BenchmarkSearchOf100000 looks for one of the oldest runs, and goes on to the end of the store.
func BenchmarkSearchOf100000(b *testing.B) {
	for _, kind := range []string{"sqlite", "postgres", "redis", "sealed-sqlite", "sealed-postgres", "sealed-redis"} {
		b.Run(kind, func(b *testing.B) {
			var config belay.Config
			kind, sealed := strings.CutPrefix(kind, "sealed-")
			if sealed {
				config.SealKeys = sealKeys
			}
			r := newRig(b, kind, config)
			r.fill(100_000, true)
			for name, filter := range map[string]belay.RunFilter{
				"id": {Search: "der-000007"}, "prompt": {Search: "invoice inv-000007"}, "write": {Search: "pay_000007"},
				"scope": {Scope: "tenant-000007"}, "session": {Session: "chat-000007"}, "metadata": {MetadataKey: "order", MetadataValue: "000007"},
			} {
				b.Run(name, func(b *testing.B) {
					r := *r
					for r.TB = b; b.Loop(); {
						r.lists(filter, "order-000007")
					}
				})
			}
		})
	}
}

// BenchmarkFirstSearchOf10000 reads every run and makes its entry, as after an upgrade.
func BenchmarkFirstSearchOf10000(b *testing.B) {
	for _, kind := range durableStores {
		b.Run(kind, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				r := newRig(b, kind, belay.Config{})
				r.fill(10_000, false)
				b.StartTimer()
				r.finds("inv-000007", "order-000007")
			}
		})
	}
}

// BenchmarkCostToARun makes a run of one write with its entry and without, in turns.
func BenchmarkCostToARun(b *testing.B) {
	for _, kind := range durableStores {
		b.Run(kind, func(b *testing.B) {
			with := newRig(b, kind, belay.Config{})
			var spent [2]time.Duration
			for rigs := []*rig{with, with.through(withoutSearch{with.store}, belay.Config{})}; b.Loop(); {
				for i, r := range rigs {
					start := time.Now()
					r.charge(rand.Text())
					spent[i] += time.Since(start)
				}
			}
			b.ReportMetric(float64((spent[0]-spent[1]).Microseconds())/float64(b.N), "added-µs/run")
			b.ReportMetric(spent[0].Seconds()/spent[1].Seconds(), "with:without")
		})
	}
}
