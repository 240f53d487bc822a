package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
)

const day = 24 * time.Hour

// named makes the rig's run another one.
func (r *rig) named(runID, session string) *rig {
	r.in.RunID, r.in.Session = runID, session
	return r
}

// prune checks which runs go, and returns why others stay.
func (r *rig) prune(options belay.PruneOptions, want ...string) (kept string) {
	r.Helper()
	time.Sleep(time.Second)
	report, err := r.Prune(r.Context(), options)
	r.ok(err)
	r.equal("pruned", slices.Sorted(slices.Values(report.Pruned)), want)
	return fmt.Sprint(report.Kept)
}

func (r *rig) listed() (ids []string) {
	for run, err := range r.Runs(r.Context(), belay.RunFilter{}) {
		r.ok(err)
		ids = append(ids, run.RunID)
	}
	return ids
}

func onceByInvoice(tool *belay.Tool) *belay.Tool {
	return with(tool, func(t *belay.Tool) { t.OnceBy = []string{"invoice"} })
}

func needingApproval(tool *belay.Tool) *belay.Tool {
	return with(tool, func(t *belay.Tool) { t.NeedsApproval = belay.Always })
}

func TestPruneTakesOnlyOldFinishedRuns(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		plain := agentOf(turns(charge, done), pay.tool("charge", belay.Write))
		asking := agentOf(turns(charge, done), needingApproval(pay.tool("charge", belay.Write)))
		r.named("succeeded", "").run(plain, belay.StatusSucceeded)
		r.named("failed", "").run(agentOf(script(belaytest.Failure(failure.Refused))), belay.StatusFailed)
		r.named("paused", "").run(asking, belay.StatusPaused)
		r.named("cancelled", "").run(asking, belay.StatusPaused)
		r.ok(r.Cancel(r.Context(), "cancelled"))
		r.named("running", "").crashAt(3, plain)
		doubt := r.named("doubt", "").pending(agentOf(turns(charge, done), pay.tool("charge", belay.Write, belaytest.LostReply)), belay.PendingUnknown)
		r.ok(r.Cancel(r.Context(), "doubt"))
		r.named("owned", "").run(plain, belay.StatusSucceeded)
		owner, err := r.store.Acquire(r.Context(), journal.Log{Kind: "run", Name: "owned"})
		r.ok(err)
		time.Sleep(31 * day)
		r.named("young", "").run(plain, belay.StatusSucceeded)

		before := r.stored()
		r.prune(belay.PruneOptions{OlderThan: 30 * day, DryRun: true}, "cancelled", "failed", "succeeded")
		r.equal("the store after a dry run", r.stored(), before)
		kept := r.prune(belay.PruneOptions{OlderThan: 30 * day}, "cancelled", "failed", "succeeded")
		r.contains(kept, `working on run "owned"`, "doubt step 1.0 (charge) may or may not have run")
		r.equal("runs", r.listed(), []string{"young", "owned", "doubt", "running", "paused"})

		charges := pay.count()
		for _, id := range []string{"cancelled", "failed", "succeeded"} {
			_, err := r.Runtime.Run(r.Context(), plain, r.named(id, "").in)
			r.misuse(err, id, "pruned")
		}
		r.equal("charges", pay.count(), charges)

		r.ok(r.store.Release(r.Context(), owner))
		r.ok(r.ResolveDone(r.Context(), "doubt", doubt.Step, "rcpt"))
		r.prune(belay.PruneOptions{}, "doubt", "owned", "young")
		_, err = r.Prune(r.Context(), belay.PruneOptions{OlderThan: -1})
		r.misuse(err, "negative")
	})
}

func TestPruneTakesASessionWholeOrNotAtAll(t *testing.T) {
	scenario(t, func(r *rig) {
		m := script(say("first answer"), done)
		r.named("a", "chat").run(agentOf(m), belay.StatusSucceeded)
		time.Sleep(31 * day)
		r.named("b", "chat").run(agentOf(m), belay.StatusSucceeded)
		r.contains(r.prune(belay.PruneOptions{OlderThan: 30 * day}), `also has run "b": it is not old enough`)

		r.named("c", "chat").run(agentOf(script(charge), needingApproval(new(service).tool("charge", belay.Write))), belay.StatusPaused)
		r.contains(r.prune(belay.PruneOptions{}), `also has run "c": it is paused`)
		r.ok(r.Cancel(r.Context(), "c"))
		r.prune(belay.PruneOptions{}, "a", "b", "c")
		r.equal("the store", r.stored(), "")

		r.named("d", "chat").run(agentOf(m), belay.StatusSucceeded)
		r.lacks(lastSeen(m), "first answer")
	})
}

func TestPruneKeepsADamagedRunAndGoesOn(t *testing.T) {
	scenario(t, func(r *rig) {
		r.named("sound", "").run(agentOf(script(done)), belay.StatusSucceeded)
		r.ok(r.store.Append(r.Context(), journal.Batch{Log: journal.Log{Kind: "run", Name: "newer"}, ID: "1",
			Records: [][]byte{[]byte("\x09{}")}, Summary: journal.Summary{Status: "succeeded"}}))
		r.contains(r.prune(belay.PruneOptions{}, "sound"), "newer version")
	})
}

// failing is a store that takes so many changes, and then no more.
type failing struct {
	journal.Store
	left int
}

func (f *failing) Append(ctx context.Context, batch journal.Batch) error {
	if f.left--; f.left < 0 {
		return belaytest.ErrCrashed
	}
	return f.Store.Append(ctx, batch)
}

func (f *failing) Delete(ctx context.Context, lease journal.Lease) error {
	if f.left--; f.left < 0 {
		return belaytest.ErrCrashed
	}
	return f.Store.Delete(ctx, lease)
}

// untilWhole runs work against a store that fails at its first change, then in a
// fresh rig at its second, and so on until the work gets through.
func untilWhole(t *testing.T, least int, work func(r *rig, dying *belay.Runtime) error) {
	scenario(t, func(r *rig) {
		for changes := 0; ; changes++ {
			r := newRig(r.T, journal.NewMemory())
			err := work(r, r.process(&failing{r.store, changes}))
			if err == nil && changes >= least {
				return
			}
			if !errors.Is(err, belaytest.ErrCrashed) {
				r.Fatalf("with %d changes allowed: %v", changes, err)
			}
		}
	})
}

func TestPruneIsSafeToCrashAnywhere(t *testing.T) {
	untilWhole(t, 10, func(r *rig, dying *belay.Runtime) error {
		pay := new(service)
		charging := func(invoice string, faults ...belaytest.Fault) *belay.Agent {
			return agentOf(turns(call("charge", args{"invoice": invoice}), done), onceByInvoice(pay.tool("charge", belay.Write, faults...)))
		}
		// Neither of these leaves a result in its claim: one charged, and one did not.
		r.ok(r.ResolveDone(r.Context(), "charged", r.named("charged", "").pending(charging("1", belaytest.LostReply), belay.PendingUnknown).Step, "by-hand"))
		r.ok(r.Cancel(r.Context(), "charged"))
		r.ok(r.ResolveNotRun(r.Context(), "unsent", r.named("unsent", "").pending(charging("2", belaytest.LostRequest), belay.PendingUnknown).Step, 0))
		r.ok(r.Cancel(r.Context(), "unsent"))
		m := script(say("first answer"), say("second answer"), done)
		r.named("a", "chat").run(agentOf(m), belay.StatusSucceeded)
		r.named("b", "chat").run(agentOf(m), belay.StatusSucceeded)

		time.Sleep(2 * day)
		_, crash := dying.Prune(r.Context(), belay.PruneOptions{OlderThan: day})

		for _, id := range []string{"charged", "unsent", "a", "b"} {
			_, _ = r.Runtime.Run(r.Context(), charging("3"), r.named(id, "").in)
		}
		r.equal("charges after the old ids were started again", pay.count(), 1)
		r.named("again-1", "").run(charging("1"), belay.StatusSucceeded)
		r.contains(r.show().Steps[1].Text, "by-hand")
		r.named("again-2", "").run(charging("2"), belay.StatusSucceeded)
		r.equal("charges", pay.calls, []args{{"invoice": "1"}, {"invoice": "2"}})

		r.named("c", "chat").run(agentOf(m), belay.StatusSucceeded)
		want := []string{"c", "again-2", "again-1"}
		if history := m.Requests()[2].Messages; len(history) > 1 {
			r.contains(lastSeen(m), "first answer", "second answer")
			want = []string{"c", "again-2", "again-1", "b", "a"}
		}
		_, err := r.Prune(r.Context(), belay.PruneOptions{OlderThan: day})
		r.ok(err)
		r.equal("runs", r.listed(), want)
		return crash
	})
}
