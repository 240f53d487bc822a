package test

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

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
