package search

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
)

var allStores = append([]string{"memory", "third-party"}, durableStores...)

func (r *rig) withOrders() *rig {
	r.run(belay.Input{RunID: "order-77", Prompt: "Charge  invoice\nINV-1042 for Müller.", Scope: "acme", Session: "chat-9", Metadata: map[string]string{"user": "ann"}},
		belay.StatusSucceeded, belaytest.Call("look", args{"query": "only-read"}), belaytest.Call("charge", `{"payee": "Zo\u00eb & Co", "iban": "DE89 3704"}`))
	r.run(belay.Input{RunID: "order-78", Prompt: "Refund 100% of INV-1043, which acme sent.", Scope: "acme-eu", Metadata: map[string]string{"user": "anna"}},
		belay.StatusPaused, belaytest.Call("refund", args{"payment": "pay_5"}))
	r.flow("payout", []args{{"iban": "FR76 3000"}}, func() {})
	return r
}

func (r *rig) findsOrders() {
	r.Helper()
	for text, want := range map[string][]string{
		"der-7": {"order-78", "order-77"}, "inv-104": {"order-78", "order-77"}, " INVOICE inv-1042 ": {"order-77"},
		"MÜLLER": {"order-77"}, "Mu\u0308ller": {"order-77"}, "zoë & co": {"order-77"}, "DE89 37": {"order-77"},
		"pay_5": {"order-78"}, "fr76": {"payout"}, "acme-e": {"order-78"}, "chat-9": {"order-77"}, "user=anna": {"order-78"},
		"%": {"order-78"}, "inv_1042": nil, "inv*": nil, "' OR 1=1 --": nil, "only-read": nil, "receipt-1": nil, "settled": nil,
		" \x00": {"payout", "order-78", "order-77"},
	} {
		r.finds(text, want...)
	}
	r.lists(belay.RunFilter{Scope: "acme"}, "order-77")
	r.lists(belay.RunFilter{Scope: "ACME"})
	r.lists(belay.RunFilter{Scope: "acme", Search: "INV-1043"})
	r.lists(belay.RunFilter{Session: "chat-9"}, "order-77")
	r.lists(belay.RunFilter{Session: "chat"})
	r.lists(belay.RunFilter{MetadataKey: "user", MetadataValue: "ann"}, "order-77")
	r.lists(belay.RunFilter{Search: "inv", Status: belay.StatusPaused, Agent: "billing"}, "order-78")
	row := r.rows(belay.RunFilter{})[2]
	if got := fmt.Sprint([]string{row.Agent, row.Prompt, row.Scope, row.Session}); got != "[billing Charge invoice INV-1042 for Müller. acme chat-9]" {
		r.Errorf("the row is %+v", row)
	}
}

func TestRunsAreFoundAlikeInEveryStore(t *testing.T) {
	onEach(t, allStores, belay.Config{}, func(r *rig) { r.withOrders().findsOrders() })
}

func TestRunsAreFoundInASealedStore(t *testing.T) {
	onEach(t, allStores, belay.Config{SealKeys: sealKeys}, func(r *rig) { r.withOrders().findsOrders() })
}

func TestAStoreThatGetsAKeyIsReadOnceMore(t *testing.T) {
	onEach(t, durableStores, belay.Config{}, func(r *rig) {
		store := countedOf(r.withOrders().store)
		r = r.through(store, belay.Config{SealKeys: sealKeys})
		r.run(belay.Input{RunID: "sealed", Prompt: "Bill Lovelace."}, belay.StatusSucceeded)
		store.reads.Store(0)
		r.finds("lovelace", "sealed")
		r = r.through(store, belay.Config{SealKeys: []string{strings.Repeat("2b", 32), sealKeys[0]}})
		if r.finds("inv-104", "order-78", "order-77"); store.reads.Load() != 3 {
			r.Errorf("the 3 older runs were read %d times", store.reads.Load())
		}
	})
}

func TestASearchWithAKeyDoesNotGiveTheStoreThatKey(t *testing.T) {
	onEach(t, []string{"memory"}, belay.Config{}, func(r *rig) {
		r.withOrders().through(r.store, belay.Config{SealKeys: sealKeys}).findsOrders()
		r.through(r.store, belay.Config{}).findsOrders()
	})
}

func TestASealedSearchGoesThroughEveryPage(t *testing.T) {
	onEach(t, []string{"memory"}, belay.Config{SealKeys: sealKeys}, func(r *rig) {
		r.fill(2100, true)
		r.finds("inv-000007", "order-000007")
		if rows := r.rows(belay.RunFilter{Search: "inv-001"}); len(rows) != 1000 {
			r.Errorf("%d runs were found", len(rows))
		}
	})
}

func TestSearchCostsARunNoCommitAndReadsNoRunThatRests(t *testing.T) {
	onEach(t, durableStores, belay.Config{}, func(r *rig) {
		plain := newRig(r.TB, "memory", belay.Config{})
		with, without := countedOf(r.store), countedOf(plain.store)
		plain.through(withoutSearch{without}, belay.Config{}).withOrders()
		r = r.through(with, belay.Config{}).withOrders()
		if with.appends.Load() != without.appends.Load() {
			r.Errorf("there were %d commits, and %d without search", with.appends.Load(), without.appends.Load())
		}
		with.reads.Store(0)
		if r.findsOrders(); with.reads.Load() != 0 || with.indexings.Load() != 0 {
			r.Errorf("runs were read %d times, and indexed %d times", with.reads.Load(), with.indexings.Load())
		}
	})
}

func TestRunsThatWereStoredWithoutEntriesAreReadOnce(t *testing.T) {
	onEach(t, durableStores, belay.Config{}, func(r *rig) {
		r.through(withoutSearch{r.store}, belay.Config{}).withOrders()
		store := countedOf(r.store)
		r = r.through(store, belay.Config{})
		r.lists(belay.RunFilter{Agent: "payouts"}, "payout")
		r.lists(belay.RunFilter{Agent: "payouts"}, "payout")
		if r.findsOrders(); store.reads.Load() != 3 {
			r.Errorf("3 runs were read %d times", store.reads.Load())
		}
	})
}

func TestImportedRunsAreFound(t *testing.T) {
	onEach(t, allStores, belay.Config{}, func(r *rig) {
		var file bytes.Buffer
		_, err := newRig(r.TB, "third-party", belay.Config{}).withOrders().Export(r.Context(), &file)
		r.ok(err)
		_, err = r.Import(r.Context(), bytes.NewReader(file.Bytes()))
		r.ok(err)
		r.findsOrders()
	})
}

func TestARunIsFoundByWhatItHasJustDone(t *testing.T) {
	onEach(t, allStores, belay.Config{}, func(r *rig) {
		r.flow("working", []args{{"iban": "FR76"}}, func() { r.finds("fr76", "working") })

		in, refund := belay.Input{RunID: "edited", Prompt: "Refund it."}, belaytest.Call("refund", args{"payment": "pay_5"})
		r.run(in, belay.StatusPaused, refund)
		r.finds("pay_6")
		r.ok(r.ApproveWith(r.Context(), "edited", "1.0", []byte(`{"payment": "pay_6"}`)))
		r.finds("pay_6", "edited")
		r.run(in, belay.StatusSucceeded, refund, belaytest.Call("charge", args{"fee": "late-fee"}))
		for _, text := range []string{"pay_5", "pay_6", "late-fee"} {
			r.finds(text, "edited")
		}
	})
}

func TestALargeRunIsFoundByItsFirstAndLastWords(t *testing.T) {
	onEach(t, allStores, belay.Config{}, func(r *rig) {
		if r.address == "" {
			r = r.through(r.store, belay.Config{SealKeys: sealKeys})
		}
		// One prompt is too large to go with a commit, and the other for any entry.
		for id, size := range map[string]int{"large": 100 << 10, "huge": 2 << 20} {
			r.run(belay.Input{RunID: id, Prompt: "start-" + id + strings.Repeat(" hay", size/4) + " end-" + id}, belay.StatusSucceeded)
		}
		var wires []args
		for i := range 40 {
			wires = append(wires, args{"note": fmt.Sprintf("<wire %d>%s", i, strings.Repeat("x", 500))})
		}
		r.flow("long", wires, func() {})
		for text, id := range map[string]string{"start-large": "large", "end-large": "large", "start-huge": "huge", "end-huge": "huge", "<wire 0>": "long", "<wire 39>": "long"} {
			r.finds(text, id)
		}
		if prompt := r.rows(belay.RunFilter{Search: "huge"})[0].Prompt; len([]rune(prompt)) != 200 || !strings.HasSuffix(prompt, "…") {
			r.Errorf("the row's prompt is %.300q", prompt)
		}
	})
}

func TestASecretCannotBeSearchedFor(t *testing.T) {
	const secret = "card-4242-4242"
	onEach(t, allStores, belay.Config{Secrets: []string{secret}}, func(r *rig) {
		r.run(belay.Input{RunID: "r1", Prompt: "Charge " + secret}, belay.StatusSucceeded, belaytest.Call("charge", args{"card": secret}))
		r.flow("r2", []args{{"card": secret}}, func() {})
		r.finds("card", "r2", "r1")
		r.finds("4242")
		if rows := fmt.Sprint(r.rows(belay.RunFilter{})); strings.Contains(rows, "-4242") {
			r.Errorf("the rows are %s", rows)
		}
	})
}

// rotten reports damage in every run, from one record on.
type rotten struct {
	journal.Store
	from int
}

func (s rotten) Read(ctx context.Context, log journal.Log, index int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for record, err := range s.Store.Read(ctx, log, index) {
			if index++; index > s.from {
				err = journal.ErrDamaged
			}
			if !yield(record, err) || err != nil {
				return
			}
		}
	}
}

func TestADamagedRunMayHoldAnyTextButOnlyInItsOwnScope(t *testing.T) {
	onEach(t, []string{"third-party"}, belay.Config{}, func(r *rig) {
		r = r.withOrders().through(rotten{r.store, 1}, belay.Config{})
		if rows := r.rows(belay.RunFilter{Search: "anything", Scope: "acme"}); len(rows) != 1 || rows[0].RunID != "order-77" || rows[0].Unreadable == "" {
			r.Errorf("the rows are %+v", rows)
		}
		r = r.through(rotten{r.store, 0}, belay.Config{})
		r.lists(belay.RunFilter{Search: "anything", Scope: "acme"})
		r.lists(belay.RunFilter{}, "payout", "order-78", "order-77")
	})
}

func TestATextThatCannotBeSearchedForIsRefused(t *testing.T) {
	onEach(t, []string{"memory"}, belay.Config{}, func(r *rig) {
		for _, text := range []string{strings.Repeat("x", 1025), "\xff"} {
			var err error
			for _, err = range r.Runs(r.Context(), belay.RunFilter{Search: text}) {
				break
			}
			if !errors.Is(err, belay.ErrUsage) {
				r.Errorf("%.10q: got the error %v", text, err)
			}
		}
	})
}
