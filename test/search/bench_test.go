package search

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
)

const prompt = "Please charge invoice INV-%s to the card on file, and send the receipt to the customer's accounts department. " +
	"If the card is declined, do not try another one, but tell the account manager what the bank said."

func (r *rig) charge(number string) {
	r.run(belay.Input{RunID: "order-" + number, Prompt: fmt.Sprintf(prompt, number), Scope: "tenant-" + number, Session: "chat-" + number,
		Metadata: map[string]string{"order": number}}, belay.StatusSucceeded, belaytest.Call("charge", args{"payment": "pay_" + number, "cents": 4200}))
}

// fill stores copies of one real run, each with a number of its own. They have no entries, as after an upgrade.
func (r *rig) fill(runs int) {
	first := newRig(r.TB, "memory", belay.Config{})
	first.charge("NUMBER")
	head, err := first.store.Head(r.Context(), journal.Log{Kind: "run", Name: "order-NUMBER"})
	r.ok(err)
	var records [][]byte
	for record, err := range first.store.Read(r.Context(), head.Log, 0) {
		r.ok(err)
		records = append(records, record)
	}
	var group errgroup.Group
	group.SetLimit(500)
	for i := range runs {
		number := fmt.Sprintf("%06d", i)
		batch := journal.Batch{Log: journal.Log{Kind: "run", Name: "order-" + number}, ID: rand.Text(), Summary: head.Summary}
		for _, record := range records {
			batch.Records = append(batch.Records, bytes.ReplaceAll(record, []byte("NUMBER"), []byte(number)))
		}
		group.Go(func() error { return r.store.Append(r.Context(), batch) })
	}
	r.ok(group.Wait())
}

// BenchmarkSearchOf100000 looks for one of the oldest runs, and goes on to the end of the store.
func BenchmarkSearchOf100000(b *testing.B) {
	for _, kind := range durableStores {
		b.Run(kind, func(b *testing.B) {
			r := newRig(b, kind, belay.Config{})
			r.fill(100_000)
			start := time.Now()
			r.finds("INV-000007", "order-000007")
			first := time.Since(start)
			for name, filter := range map[string]belay.RunFilter{
				"id": {Search: "der-000007"}, "prompt": {Search: "invoice inv-000007"}, "write": {Search: "pay_000007"},
				"scope": {Scope: "tenant-000007"}, "session": {Session: "chat-000007"}, "metadata": {MetadataKey: "order", MetadataValue: "000007"},
			} {
				b.Run(name, func(b *testing.B) {
					r := *r
					for r.TB = b; b.Loop(); {
						r.lists(filter, "order-000007")
					}
					b.ReportMetric(first.Seconds(), "s/first-search")
				})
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
