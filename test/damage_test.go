package test

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
)

// rotten is a store in which one record of some logs has changed since it was written.
type rotten struct {
	journal.Store
	// logs selects by a prefix of "kind/name".
	logs  string
	index int
	// record is what is read in its place. If it is empty, the store itself reports the damage.
	record string
}

func (s rotten) Read(ctx context.Context, log journal.Log, from int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		n := from
		for record, err := range s.Store.Read(ctx, log, from) {
			if n == s.index && strings.HasPrefix(log.Kind+"/"+log.Name, s.logs) {
				if record = []byte(s.record); s.record == "" {
					err = journal.ErrDamaged
				}
			}
			if n++; !yield(record, err) || err != nil {
				return
			}
		}
	}
}

func (r *rig) rot(damage rotten) { damage.Store = r.store; r.Runtime = r.process(damage) }

// withEachDamage runs a test for each way in which the run "bad" can be damaged.
func withEachDamage(t *testing.T, test func(r *rig, damage func())) {
	for name, damage := range map[string]rotten{
		"first record lost":    {index: 0},
		"first record garbled": {index: 0, record: "\x01{\"type\":"},
		"later record lost":    {index: 2},
		"later record zeroed":  {index: 2, record: "\x00\x00"},
		"no type":              {index: 2, record: "\x01{}"},
		"a second start":       {index: 2, record: "\x01{\"type\":\"started\"}"},
		"half an attempt":      {index: 2, record: "\x01{\"type\":\"attempted\",\"step\":\"1.0\",\"attempt\":{}}"},
	} {
		damage.logs = "run/bad"
		t.Run(name, func(t *testing.T) { scenario(t, func(r *rig) { test(r, func() { r.rot(damage) }) }) })
	}
}

func TestADamagedRunIsCancelledAndPrunedAndKeepsItsReservation(t *testing.T) {
	withEachDamage(t, func(r *rig, damage func()) {
		pay := new(service)
		agent := agentOf(turns(charge, done), onceByInvoice(pay.tool("charge", belay.Write)))
		r.named("before", "chat").run(agentOf(script(done)), belay.StatusSucceeded)
		r.named("bad", "chat").crashAt(6, agentOf(script(charge), agent.Tools...))
		r.equal("charges", pay.count(), 1)
		r.named("sound", "").run(agentOf(script(done)), belay.StatusSucceeded)
		damage()

		_, err := r.Runtime.Run(r.Context(), agent, r.named("bad", "chat").in)
		r.refused(err, journal.ErrDamaged)
		r.contains(r.prune(belay.PruneOptions{}, "sound"), `also has run "bad": it is running`)
		r.ok(r.Cancel(r.Context(), "bad"))
		r.ok(r.Cancel(r.Context(), "bad"))
		r.contains(r.run(agent, belay.StatusCancelled).Reason, "damaged")
		r.equal("agent", r.show().Agent, "billing")
		for run, err := range r.Runs(r.Context(), belay.RunFilter{Agent: "billing"}) {
			if r.ok(err); run.RunID == "bad" && (run.Status != belay.StatusCancelled || !run.Wake.IsZero()) {
				r.Errorf("it is listed as %+v", run)
			}
		}
		r.contains(r.named("next", "").pending(agent, belay.PendingWaiting).Reason, "damaged")

		r.prune(belay.PruneOptions{}, "bad", "before")
		r.lacks(r.stored(), "chat")
		_, err = r.Runtime.Run(r.Context(), agent, r.named("bad", "").in)
		r.misuse(err, "pruned")
		r.contains(r.named("last", "").pending(agent, belay.PendingWaiting).Reason, "no longer in the store")
		r.equal("charges", pay.count(), 1)

		r.contains(r.pending(agent, belay.PendingWaiting).Reason, "belay release")
		r.ok(r.ReleaseOnce(r.Context(), "", "charge", []byte(`{"invoice":"17"}`)))
		r.run(agent, belay.StatusSucceeded)
		r.equal("charges after the release", pay.count(), 2)
	})
}

func TestADamagedReservationBlocksItsValueUntilItIsReleased(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		agent := agentOf(turns(charge, done), onceByInvoice(pay.tool("charge", belay.Write)))
		r.run(agent, belay.StatusSucceeded)
		values, err := r.store.List(r.Context(), journal.Query{Kind: "once"})
		r.ok(err)
		r.ok(r.store.Append(r.Context(), journal.Batch{Log: values[0].Log, ID: "garbled", Length: values[0].Length, Records: [][]byte{[]byte("\x01?")}}))

		_, err = r.Runtime.Run(r.Context(), agent, r.named("next", "").in)
		r.refused(err, journal.ErrDamaged)
		r.contains(err.Error(), "belay release")
		r.equal("charges", pay.count(), 1)
		r.ok(r.ReleaseOnce(r.Context(), "", "charge", []byte(`{"invoice":"17"}`)))
		r.run(agent, belay.StatusSucceeded)
		r.named("last", "").run(agent, belay.StatusSucceeded)
		r.equal("charges after the release", pay.count(), 2)
	})
}

func TestADamagedRunGoesOnlyIfItCannotBeTriedAgain(t *testing.T) {
	withEachDamage(t, func(r *rig, damage func()) {
		r.named("bad, succeeded", "").run(agentOf(script(done)), belay.StatusSucceeded)
		r.named("bad, failed", "").run(agentOf(script(belaytest.Failure(failure.Refused))), belay.StatusFailed)
		damage()
		r.misuse(r.Cancel(r.Context(), "bad, succeeded"), "already succeeded")
		r.contains(r.prune(belay.PruneOptions{}, "bad, succeeded"), "cancel it first")
		r.ok(r.Cancel(r.Context(), "bad, failed"))
		r.prune(belay.PruneOptions{}, "bad, failed")
	})
}

func TestAnExportLeavesOutADamagedRunAndGuardsItsID(t *testing.T) {
	withEachDamage(t, func(r *rig, damage func()) {
		pay, m := new(service), script(say("first answer"), done)
		agent := agentOf(turns(charge, done), onceByInvoice(pay.tool("charge", belay.Write)))
		r.named("before", "chat").run(agentOf(m), belay.StatusSucceeded)
		r.named("bad", "chat").crashAt(6, agentOf(script(charge), agent.Tools...))
		damage()
		for _, ids := range [][]string{nil, {"before"}, {"bad"}} {
			var file bytes.Buffer
			report, err := r.Export(r.Context(), &file, ids...)
			r.ok(err)
			want := belay.ExportReport{Runs: 1, Sessions: 1, Claims: 1, Tombstones: 1}
			next := r.elsewhere()
			next.imports(file.Bytes(), want)
			next.imports(file.Bytes(), belay.ExportReport{Present: 4})
			want.LeftOut = &belay.LeftOut{Runs: []string{"bad"}}
			r.equal("the report", report, want)

			_, err = next.Runtime.Run(r.Context(), agent, next.named("bad", "").in)
			r.misuse(err, "cannot be used again")
			next.named("other", "").pending(agent, belay.PendingWaiting)
			next.named("after", "chat").run(agentOf(m), belay.StatusSucceeded)
			r.contains(lastSeen(m), "first answer")
		}
		r.equal("charges", pay.count(), 1)
	})
}

func TestOtherDamagedLogsStopNoUpkeep(t *testing.T) {
	for _, kind := range []string{"once", "session", "pruned"} {
		t.Run(kind, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay, m := new(service), script(done)
				agent := agentOf(turns(charge, say("first answer")), onceByInvoice(pay.tool("charge", belay.Write)))
				r.named("old", "").run(agentOf(m), belay.StatusSucceeded)
				r.prune(belay.PruneOptions{}, "old")
				r.named("a", "chat").run(agent, belay.StatusSucceeded)
				r.named("b", "chat").run(agentOf(m), belay.StatusSucceeded)
				r.rot(rotten{logs: kind, record: "\x01?"})

				next := r.elsewhere()
				next.imports(r.export(), belay.ExportReport{Runs: 2, Sessions: 1, Claims: 1, Tombstones: 1})
				next.named("c", "chat").run(agentOf(m), belay.StatusSucceeded)
				r.contains(lastSeen(m), "first answer")
				for _, id := range []string{"old", "again"} {
					_, _ = next.Runtime.Run(r.Context(), agent, next.named(id, "").in)
				}
				r.equal("charges, and whether a pruned id started", []any{pay.count(), slices.Contains(next.listed(), "old")}, []any{1, false})
				r.prune(belay.PruneOptions{}, "a", "b")
			})
		})
	}
}

func TestANewerFormatIsNotDamage(t *testing.T) {
	scenario(t, func(r *rig) {
		r.pending(agentOf(script(charge), needingApproval(new(service).tool("charge", belay.Write))), belay.PendingApproval)
		for _, record := range []string{"\x09{}", "\x01{\"type\":\"teleported\"}"} {
			r.rot(rotten{logs: "run", index: 1, record: record})
			if err := r.Cancel(r.Context(), "r1"); !errors.Is(err, journal.ErrNewerFormat) || errors.Is(err, journal.ErrDamaged) {
				r.Errorf("cancelling gave %v", err)
			}
		}
	})
}
