package test

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

// chatter calls the tool that the prompt names first, and then answers.
func chatter() (*belaytest.Model, *belay.Agent) {
	m := belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply {
		last := req.Messages[len(req.Messages)-1]
		if tool, rest, ok := strings.Cut(model.Text(last.Parts), " #"); ok && last.Role == model.User {
			return call(tool, args{"n": rest})
		}
		return done
	})
	// A declined refund pauses the undo, which a person then settles without entering the session.
	undoable := func(name string, refunds *service) *belay.Tool {
		return with(new(service).tool(name, belay.Write), func(t *belay.Tool) { t.Undo = &belay.Undo{Route: refunds.route("undo " + name)} })
	}
	declined := slices.Repeat([]any{&failure.Error{Class: failure.Permanent, NotRun: true, Message: "declined"}}, 100)
	return m, agentOf(m, undoable("charge", new(service)), undoable("book", replying(declined...)),
		new(service).tool("look", belay.Read), replying(declined...).tool("break", belay.Read))
}

// chat plays a seeded session, and returns the last request of each run.
func chat(r *rig, seed uint64, process func(n int) *belay.Runtime) (seen []string) {
	random, ctx := rand.New(rand.NewPCG(seed, 1)), r.Context()
	m, agent := chatter()
	var ids []string
	for n := range 40 {
		rt, id := process(random.IntN(2)), fmt.Sprint("r", n)
		switch move := random.IntN(8); {
		case move > 2 || ids == nil:
			tool := []string{"charge", "book", "look", "break"}[random.IntN(4)]
			if _, err := rt.Run(ctx, agent, belay.Input{RunID: id, Session: "chat", Prompt: fmt.Sprint(tool, " #", n)}); err == nil {
				ids, seen = append(ids, id), append(seen, lastSeen(m))
			}
		case move == 0:
			if _, err := rt.Rewind(ctx, ids[len(ids)-1], "2", id); err == nil {
				_, err = rt.Run(ctx, agent, belay.Input{RunID: id})
				r.ok(err)
				ids[len(ids)-1] = id
			}
		default:
			id = ids[random.IntN(len(ids))]
			if rt.ResolveDone(ctx, id, "1.0.undo", "by hand") != nil {
				r.ok(rt.Undo(ctx, id))
				_, _ = rt.Run(ctx, agent, belay.Input{RunID: id}) // It ends as cancelled, or pauses.
			}
		}
	}
	return seen
}

func TestAKeptHistoryEqualsOneThatIsReadAfresh(t *testing.T) {
	scenario(t, func(r *rig) {
		told := false
		for seed := range uint64(25) {
			kept, afresh := journal.NewMemory(), journal.NewMemory()
			processes := []*belay.Runtime{r.process(kept), r.process(kept)}
			want := chat(r, seed, func(int) *belay.Runtime { return r.process(afresh) })
			r.equal(fmt.Sprint("the requests of seed ", seed), chat(r, seed, func(n int) *belay.Runtime { return processes[n] }), want)
			told = told || strings.Contains(want[len(want)-1], "have since been undone")
		}
		r.equal("some history tells of an undo", told, true)
	})
}

// readCounter counts the records that are read from a store.
type readCounter struct {
	journal.Store
	records int
}

func (s *readCounter) Read(ctx context.Context, log journal.Log, from int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for record, err := range s.Store.Read(ctx, log, from) {
			if s.records++; !yield(record, err) {
				return
			}
		}
	}
}

func TestALateRunOfASessionReadsNoMoreThanAnEarlyOne(t *testing.T) {
	scenario(t, func(r *rig) {
		store := &readCounter{Store: r.store}
		rt := r.process(store)
		m, agent := chatter()
		var reads []int
		for n := range 50 {
			store.records = 0
			_, err := rt.Run(r.Context(), agent, belay.Input{Session: "chat", Prompt: fmt.Sprint("charge #", n)})
			r.ok(err)
			reads = append(reads, store.records)
		}
		r.equal("records that the 50th run reads", reads[49], reads[4])
		r.equal("results in the last request", strings.Count(lastSeen(m), "result:"), 50)
	})
}

// says makes a run of the session "chat", and returns what its model was last sent.
func (r *rig) says(runID, prompt string) string {
	r.Helper()
	m, agent := chatter()
	_, err := r.Runtime.Run(r.Context(), agent, belay.Input{RunID: runID, Session: "chat", Prompt: prompt})
	r.ok(err)
	return lastSeen(m)
}

func (r *rig) undoes(runID string) {
	r.Helper()
	_, agent := chatter()
	r.ok(r.Undo(r.Context(), runID))
	r.named(runID, "chat").continues(agent, belay.StatusCancelled)
}

func (r *rig) continues(agent *belay.Agent, want belay.Status) {
	r.Helper()
	r.in.Prompt = ""
	r.run(agent, want)
}

func TestAKeptHistoryTellsOfAnUndoThatTookASecondTry(t *testing.T) {
	scenario(t, func(r *rig) {
		_, agent := chatter()
		agent.Limits.Crashes = 1
		r.says("r1", "charge #1")
		r.says("r2", "look #2")
		r.ok(r.Undo(r.Context(), "r1"))
		first := r.named("r1", "chat")
		first.in.Prompt = ""
		first.crashAt(3, agent)
		first.run(agent, belay.StatusFailed)
		r.lacks(r.says("r3", "look #3"), "undone")
		first.run(agent, belay.StatusCancelled)
		r.contains(r.says("r4", "look #4"), "have since been undone")
	})
}

func TestAKeptHistoryTellsOfAnUndoThatWasImported(t *testing.T) {
	scenario(t, func(r *rig) {
		there := r.elsewhere()
		r.says("r1", "charge #1")
		there.imports(r.export(), belay.ExportReport{Runs: 1, Sessions: 1})
		there.undoes("r1")
		r.says("r2", "look #2")
		r.says("r3", "look #3")
		r.imports(there.export(), belay.ExportReport{Runs: 1, Present: 1})
		r.contains(r.says("r4", "look #4"), "have since been undone")
		there.imports(r.export(), belay.ExportReport{Runs: 3, Sessions: 1, Present: 1})
	})
}

func TestAKeptHistoryGainsTheRunsThatAnImportBringsLate(t *testing.T) {
	scenario(t, func(r *rig) {
		there := r.elsewhere()
		there.says("r1", "charge #1")
		file := there.export()
		_, err := r.process(belaytest.CrashAfter(r.store, 1)).Import(r.Context(), bytes.NewReader(file))
		r.refused(err, belaytest.ErrCrashed)
		r.says("r2", "look #2")
		r.lacks(r.says("r3", "look #3"), "charge #1")
		r.imports(file, belay.ExportReport{Runs: 1, Present: 1})
		r.contains(r.says("r4", "look #4"), "charge #1")
	})
}

func TestAKeptHistoryDoesNotOutliveWhatItsStoreHasLost(t *testing.T) {
	scenario(t, func(r *rig) {
		// The replica lacks the runs after the first, as after a failover.
		replica, store := r.elsewhere(), &readCounter{Store: r.store}
		r.Runtime = r.process(store)
		r.says("r1", "look #1")
		replica.imports(r.export(), belay.ExportReport{Runs: 1, Sessions: 1})
		for n := range 3 {
			r.says(fmt.Sprint("lost", n), fmt.Sprint("charge #", n))
			replica.says(fmt.Sprint("kept", n), fmt.Sprint("book #", n))
		}
		store.Store = replica.store
		seen := r.says("r2", "look #2")
		r.contains(seen, "book #0")
		r.lacks(seen, "charge #0")
	})
}

func TestAnImportLeavesAPrunedSessionOutThoughItEndedWithAnUndo(t *testing.T) {
	scenario(t, func(r *rig) {
		r.says("r1", "charge #1")
		r.says("r2", "look #2")
		r.undoes("r1")
		file := r.export()
		time.Sleep(time.Hour)
		_, err := r.Prune(r.Context(), belay.PruneOptions{OlderThan: time.Minute})
		r.ok(err)
		r.imports(file, belay.ExportReport{Present: 3})
	})
}

func TestASessionsLastRunIsFoundInOnePassOverItsUndos(t *testing.T) {
	scenario(t, func(r *rig) {
		const runs = 100
		for n := range runs {
			r.says(fmt.Sprint("r", n), fmt.Sprint("charge #", n))
		}
		for n := range runs {
			r.undoes(fmt.Sprint("r", n))
		}
		store := &readCounter{Store: r.store}
		r.ok(r.process(store).SessionState(r.Context(), "chat", new(args)))
		if store.records > 5*runs {
			r.Errorf("%d records were read", store.records)
		}
	})
}
