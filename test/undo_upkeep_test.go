package test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// These test what pruning, export, stats, logs and traces make of runs that are undone or rewound.

// chargesOnce returns an agent that charges an order once, over all runs.
func (s *shop) chargesOnce() *belay.Agent {
	return agentOf(turns(call("charge", a1), done), with(s.tool("charge"), func(t *belay.Tool) { t.OnceBy = []string{"order"} }))
}

// goOnAs rewinds the rig's run, and makes the new run the rig's.
func (r *rig) goOnAs(newID, step string) {
	r.Helper()
	_, err := r.Rewind(r.Context(), r.in.RunID, step, newID)
	r.ok(err)
	r.in.RunID = newID
}

func TestPruningKeepsWhatAnUndoHasDoneToAValue(t *testing.T) {
	for name, c := range map[string]struct {
		decide func(*rig) error
		ledger string
	}{
		"undone":        {func(r *rig) error { return r.ResolveDone(r.Context(), "r1", "1.0.undo", "by hand") }, "charge A1, undo charge-A1, charge A1"},
		"left standing": {func(r *rig) error { return r.Deny(r.Context(), "r1", "1.0.undo", "") }, "charge A1, undo charge-A1"},
		"given up":      {func(r *rig) error { return r.Cancel(r.Context(), "r1") }, "charge A1, undo charge-A1"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				s := &shop{faults: map[string][]error{"undo charge-A1": {declined}}}
				r.run(s.chargesOnce(), belay.StatusSucceeded)
				r.undo()
				r.prune(belay.PruneOptions{})
				r.pending(s.chargesOnce(), belay.PendingEscalated)
				r.prune(belay.PruneOptions{})
				r.ok(c.decide(r))
				r.run(s.chargesOnce(), belay.StatusCancelled)
				r.prune(belay.PruneOptions{}, "r1")
				r.named("r2", "").run(s.chargesOnce(), belay.StatusSucceeded)
				r.equal("the ledger", s.String(), c.ledger)
			})
		})
	}
}

// beforeAppend is a store that tells of each append before it is made.
type beforeAppend struct {
	journal.Store
	tell func(journal.Batch)
}

func (s beforeAppend) Append(ctx context.Context, batch journal.Batch) error {
	s.tell(batch)
	return s.Store.Append(ctx, batch)
}

func TestAnUndoThatComesDuringPruningKeepsItsRun(t *testing.T) {
	scenario(t, func(r *rig) {
		s, other := new(shop), r.process(r.store)
		r.run(s.chargesOnce(), belay.StatusSucceeded)
		r.Runtime = r.process(beforeAppend{r.store, func(journal.Batch) { r.ok(other.Undo(r.Context(), "r1")) }})
		r.contains(r.prune(belay.PruneOptions{}), "has changed")
		r.restart()
		r.run(s.chargesOnce(), belay.StatusCancelled)
		r.equal("the ledger", s.String(), "charge A1, undo charge-A1")
	})
}

func TestASessionWithARewoundRunIsPrunedWhole(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		r.named("r1", "chat").run(s.chargesOnce(), belay.StatusSucceeded)
		// The process dies after it has closed the run and added to the session.
		_, err := r.process(belaytest.CrashBefore(r.store, 3)).Rewind(r.Context(), "r1", "2", "r2")
		r.refused(err, belaytest.ErrCrashed)
		r.contains(r.prune(belay.PruneOptions{}), "rewind it again")

		r.goOnAs("r2", "2")
		r.undo()
		r.run(s.chargesOnce(), belay.StatusCancelled)
		r.prune(belay.PruneOptions{}, "r1", "r2")
		r.named("r3", "").run(s.chargesOnce(), belay.StatusSucceeded)
		r.equal("the ledger", s.String(), "charge A1, undo charge-A1, charge A1")
	})
}

func TestEitherSideOfARewindIsExportedWithTheOther(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		r.run(s.chargesOnce(), belay.StatusSucceeded)
		r.goOnAs("r2", "2")
		r.goOnAs("r3", "1")
		moved := func(runID string, want ...string) {
			var file bytes.Buffer
			_, err := r.Export(r.Context(), &file, runID)
			r.ok(err)
			there := newRig(r.T, journal.NewMemory())
			_, err = there.Import(r.Context(), bytes.NewReader(file.Bytes()))
			r.ok(err)
			r.equal("the runs", slices.Sorted(slices.Values(there.listed())), want)
			there.named("r3", "").run(s.chargesOnce(), belay.StatusSucceeded)
			there.named("other", "").run(s.chargesOnce(), belay.StatusSucceeded)
		}
		moved("r1", "r1", "r2", "r3")
		moved("r3", "r1", "r2", "r3")
		r.prune(belay.PruneOptions{}, "r1", "r2")
		moved("r3", "r3")
		r.equal("the ledger", s.String(), "charge A1")
	})
}

func TestACopyThatCouldBeUndoneAgainRefusesTheTombstone(t *testing.T) {
	scenario(t, func(r *rig) {
		s, there := new(shop), newRig(r.T, journal.NewMemory())
		move := func() error {
			var file bytes.Buffer
			_, err := r.Export(r.Context(), &file)
			r.ok(err)
			_, err = there.Import(r.Context(), bytes.NewReader(file.Bytes()))
			return err
		}
		r.run(s.orders(), belay.StatusSucceeded)
		r.ok(move())
		r.undo()
		r.run(s.orders(), belay.StatusCancelled)
		r.prune(belay.PruneOptions{}, "r1")
		r.misuse(move(), "has been undone or rewound")
	})
}

func TestStatsCountEachWriteAndEachUndoOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		s := new(shop)
		agent := s.orders()
		agent.Tools[0].Undo = belay.NothingToUndo()
		r.run(agent, belay.StatusSucceeded)
		before := r.stats(belay.StatsFilter{}).Total
		r.goOnAs("r2", "3")
		after := r.stats(belay.StatsFilter{}).Total
		r.equal("calls, attempts and tokens after a rewind", []any{after.Calls, after.Attempts, after.Usage}, []any{before.Calls, before.Attempts, before.Usage})

		r.undo()
		r.run(agent, belay.StatusCancelled)
		stats, got := r.stats(belay.StatsFilter{}), map[string][3]int{}
		for _, row := range stats.Tools {
			got[row.Name] = [3]int{row.Calls, row.Attempts, row.Undone}
		}
		r.equal("calls, attempts and undone", got, map[string][3]int{
			"reserve": {1, 1, 0}, "charge": {1, 1, 1}, "ship": {1, 1, 1}, "charge.undo": {1, 1, 0}, "ship.undo": {1, 1, 0}})
		r.equal("undone, and repeats prevented", []int{stats.Total.Undone, stats.Total.RepeatsPrevented}, []int{2, 0})
	})
}

func TestStatsCountARepairAsARecovery(t *testing.T) {
	scenario(t, func(r *rig) {
		r.in.Media = []model.Media{pngOf(9000, 10)}
		r.run(agentOf(rejecting(oversized, done)), belay.StatusSucceeded)
		row := r.stats(belay.StatsFilter{}).Models[0]
		r.equal("failures, repaired and recovered", []int{row.Failures, row.Repaired, row.Recovered}, []int{1, 1, 1})
	})
}

func TestTheLogAndTheTraceTellAFailureFromItsUndoing(t *testing.T) {
	scenario(t, func(r *rig) {
		log, spans := r.logged(slog.LevelInfo), r.traced(false)
		s := &shop{faults: map[string][]error{"ship A1": {belay.Stop(errors.New("out of stock"))}}}
		agent := agentOf(turns(call("ask", "{}"), call("charge", a1), call("ship", a1)), s.tool("charge"), s.tool("ship"),
			belay.WaitTool("ask", "", route.Wait{Kind: route.Ask, Question: "Where to?"}))
		agent.OnFailure, r.in.Scope = belay.FailureUndo, "acme"
		r.ok(r.Answer(r.Context(), "r1", r.pending(agent, belay.PendingQuestion).Step, "12 Private Road"))
		r.run(agent, belay.StatusCancelled)

		var story []string
		for _, line := range log() {
			story = append(story, line["level"].(string)+" "+line["msg"].(string))
			r.equal("the answer is logged", line["reason"] == "12 Private Road", false)
		}
		r.equal("the log's end", story[len(story)-4:], []string{"ERROR run failed, and is being undone", "INFO run resumed", "INFO write undone", "INFO run cancelled"})
		tree := spans.tree()
		r.equal("the failed try", slices.Contains(tree, "invoke_agent billing: failed failed"), true)
		r.equal("the undoing", tree[len(tree)-2:], []string{"invoke_agent billing: cancelled", "  execute_tool charge.undo: succeeded"})
		first, last := spans.attributes(0), spans.attributes(len(tree)-2)
		r.equal("scope and undoing", []any{first["belay.run.scope"], first["belay.run.undoing"], last["belay.run.undoing"]}, []any{"acme", nil, true})
	})
}
