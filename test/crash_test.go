package test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

var worlds = flag.Int("worlds", 4, "how many seeds the crash property test tries")

// TestCrashAtEveryAppend runs a session of two runs under random faults, once for
// each journal append and for each side of its commit, with the process dying
// there and at random appends later on. Each subtest is named by its seed.
func TestCrashAtEveryAppend(t *testing.T) {
	for seed := range uint64(*worlds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			n := 1
			for crashed := true; crashed && !t.Failed(); n++ {
				for side, crash := range crashes {
					synctest.Test(t, func(t *testing.T) {
						crashed = newWorld(t, seed).live(crash, n)
						if t.Failed() {
							t.Logf("the first crash was at append %d, %s its commit", n, [...]string{"before", "after"}[side])
						}
					})
				}
			}
			if n < 15 {
				t.Errorf("the runs made only %d appends", n)
			}
		})
	}
}

var crashes = []func(journal.Store, int) journal.Store{belaytest.CrashBefore, belaytest.CrashAfter}

const (
	worldAttempts    = 3
	worldCorrections = 2
)

// world is what outlives a process: the store, the services and the people.
type world struct {
	*rig
	seed  uint64
	plans map[string][]belaytest.Reply // by prompt

	mu sync.Mutex
	// effects counts what the services did, by the call's "id" argument.
	effects map[string]int
	byKey   map[string]string
	// sendings counts requests by step and route, and slack is how many more than
	// one round of attempts the crashes, tries and people have allowed since.
	sendings, slack map[string]int
	approved        map[string]bool
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{rig: newRig(t, journal.NewMemory()), seed: seed, plans: map[string][]belaytest.Reply{}, effects: map[string]int{},
		byKey: map[string]string{}, sendings: map[string]int{}, slack: map[string]int{}, approved: map[string]bool{}}
	w.plan("first", true)
	w.plan("second", true)
	return w
}

// dice are the same for the same seed and occasion, however goroutines interleave.
func (w *world) dice(occasion ...any) *rand.Rand {
	var key [32]byte
	for i, b := range fmt.Appendln(nil, w.seed, occasion) {
		key[i%32] = key[i%32]*31 + b
	}
	return rand.New(rand.NewChaCha8(key))
}

// plan scripts the model's answers to a prompt. Every call has an id of its own,
// but for those of "once", which both runs may ask for.
func (w *world) plan(prompt string, outermost bool) {
	dice := w.dice("plan", prompt)
	tools := []string{"write", "keyed", "checked", "approved", "once", "look", "wrong", "tally", "clerk"}
	if !outermost {
		tools = tools[:len(tools)-1]
	}
	for turn := range 2 + dice.IntN(2) {
		var answer belaytest.Reply
		for i := range 1 + dice.IntN(3) {
			switch tool, id := tools[dice.IntN(len(tools))], fmt.Sprint(prompt, "-", turn, "-", i); tool {
			case "once":
				answer = answer.And(tool, args{"id": "once", "for": id})
			case "clerk":
				w.plan(id, false)
				answer = answer.And(tool, args{"prompt": id})
			default:
				answer = answer.And(tool, args{"id": id})
			}
		}
		w.plans[prompt] = append(w.plans[prompt], answer)
	}
}

// send counts a request against its budget, and returns the dice for its fate.
func (w *world) send(what string) *rand.Rand {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sendings[what]++
	if w.sendings[what] > worldAttempts+w.slack[what] {
		w.Errorf("%s was sent %d times, on a budget of %d and %d", what, w.sendings[what], worldAttempts, w.slack[what])
	}
	return w.dice(what, w.sendings[what])
}

// allow adds to the budget of the matching requests that have been made.
func (w *world) allow(match string, more int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for what := range w.sendings {
		if strings.Contains(what, match) {
			w.slack[what] += more
		}
	}
}

func (w *world) model(name string) model.Model {
	return belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply {
		prompt, turn := "", 0
		for _, message := range req.Messages {
			if text := model.Text(message.Parts); w.plans[text] != nil {
				prompt, turn = text, 0
			} else if message.Role == model.Assistant {
				turn++
			}
		}
		switch w.send(fmt.Sprint(name, " ", prompt, " ", turn)).IntN(12) {
		case 0, 1:
			return belaytest.Reply{Text: "Half", Err: down.Err}
		case 2:
			return belaytest.RateLimit(2 * time.Minute)
		}
		return append(w.plans[prompt], done)[min(turn, len(w.plans[prompt]))]
	}).Named(name)
}

// service does a call's work, with a fault before or after it one time in three.
func (w *world) service(name string, honoursKeys bool) route.Route {
	return belay.Func(name, func(ctx context.Context, in args) (string, error) {
		id := in["id"].(string)
		dice := w.send(fmt.Sprint(name, " ", in))
		time.Sleep(time.Duration(dice.IntN(1000)) * time.Millisecond)
		fate := dice.IntN(15)
		switch fate {
		case 0:
			return "", classed(failure.Transient)
		case 1:
			return "", errors.New("the request was lost")
		case 2:
			return "", classed(failure.Quota)
		}

		w.mu.Lock()
		defer w.mu.Unlock()
		if strings.HasPrefix(name, "approved") && !w.approved[belay.Key(ctx)] {
			w.Errorf("%s ran without approval", id)
		}
		if _, seen := w.byKey[name+belay.Key(ctx)]; !seen || !honoursKeys {
			w.effects[id]++
		}
		w.byKey[name+belay.Key(ctx)] = id
		if fate <= 4 {
			return "", errors.New("the reply was lost")
		}
		return "did " + id, nil
	})
}

// ran is what a person, or a check, finds in the service's own records.
func (w *world) ran(key string) (result string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for recorded, id := range w.byKey {
		if strings.HasSuffix(recorded, key) {
			return "did " + id
		}
	}
	return ""
}

type tally struct{ IDs map[string]int }

func (w *world) agent() *belay.Agent {
	tool := func(name string, effect belay.Effect) *belay.Tool {
		keyed := effect == belay.Keyed
		return &belay.Tool{Name: name, Effect: effect, Routes: []route.Route{w.service(name, keyed), w.service(name+"-mirror", keyed)}}
	}
	tools := []*belay.Tool{
		tool("write", belay.Write),
		tool("keyed", belay.Keyed),
		with(tool("checked", belay.Write), func(t *belay.Tool) {
			t.Check = belay.Func("check", func(ctx context.Context, _ args) (string, error) { return w.ran(belay.Key(ctx)), nil })
		}),
		with(tool("approved", belay.Write), func(t *belay.Tool) { t.NeedsApproval, t.Sequential = belay.Always, true }),
		with(tool("once", belay.Write), func(t *belay.Tool) { t.OnceBy = []string{"id"} }),
		belay.NewTool("look", "", belay.Read, func(_ context.Context, in args) (string, error) {
			if w.send(fmt.Sprint("look ", in)).IntN(2) == 0 {
				return "", errors.New("reset")
			}
			return "seen", nil
		}),
		replying(invalid).tool("wrong", belay.Read),
		belay.NewTool("tally", "", belay.Idempotent, func(ctx context.Context, in args) (string, error) {
			state, err := belay.State[tally](ctx)
			if err == nil {
				state.IDs[in["id"].(string)]++
			}
			return "tallied " + in["id"].(string), err
		}),
	}
	inner := &belay.Agent{Name: "clerk", Models: []model.Model{w.model("primary"), w.model("fallback")}, Tools: tools,
		Retry:  belay.Retry{Attempts: worldAttempts},
		Limits: belay.Limits{Corrections: worldCorrections, Crashes: 100, Tries: 100}}
	outer := *inner
	outer.Name, outer.Tools = "billing", slices.Concat(tools, []*belay.Tool{inner.Tool()})
	return &outer
}

// live takes both runs to their end, and reports whether the first crash came.
func (w *world) live(crash func(journal.Store, int) journal.Store, at int) (crashed bool) {
	agent, dice := w.agent(), w.dice("crashes", at)
	process := w.process(crash(w.store, at))
	for _, prompt := range []string{"first", "second"} {
		w.in = belay.Input{RunID: prompt, Prompt: prompt, Session: "s", State: tally{IDs: map[string]int{}}}
		for starts := 0; ; starts++ {
			if starts > 200 {
				w.Fatalf("run %s does not end: %+v", prompt, w.show())
			}
			result, err := process.Run(w.Context(), agent, w.in)
			if errors.Is(err, belaytest.ErrCrashed) {
				crashed = true
				time.Sleep(time.Second) // Whatever was in flight reaches its service.
				w.allow("", 1)
				process = w.process(crashes[dice.IntN(2)](w.store, 2+dice.IntN(40)))
				continue
			}
			if result == nil {
				w.Fatal(err)
			}
			if result.Status == belay.StatusSucceeded {
				break
			}
			w.attend(result)
		}
	}
	w.audit()
	return crashed
}

// attend does what an operator would, truthfully.
func (w *world) attend(result *belay.Result) {
	if result.Status == belay.StatusFailed {
		w.allow("", worldAttempts)
		return
	}
	for _, p := range result.Pending {
		switch found := w.ran(p.Key); {
		case p.Kind == belay.PendingWaiting:
			time.Sleep(time.Until(p.Until))
		case p.Kind == belay.PendingApproval && w.dice(p.Arguments).IntN(4) == 0:
			w.ok(w.Deny(w.Context(), result.RunID, p.Step, "no"))
		case p.Kind == belay.PendingApproval:
			w.approved[p.Key] = true
			w.ok(w.Approve(w.Context(), result.RunID, p.Step))
		case found != "":
			w.ok(w.ResolveDone(w.Context(), result.RunID, p.Step, found))
		default:
			w.allow(p.Tool, worldAttempts)
			w.ok(w.ResolveNotRun(w.Context(), result.RunID, p.Step, p.Attempts))
		}
	}
}

// audit compares what the runs told the model with the services' own records.
func (w *world) audit() {
	reported, tallied := map[string]int{}, map[string]int{}
	for _, w.in.RunID = range []string{"first", "second"} {
		timeline, corrected := w.show(), map[string]bool{}
		for _, step := range timeline.Steps {
			verb, id, _ := strings.Cut(step.Text, " ")
			switch {
			case step.Status == "open":
				w.Errorf("step %s of run %s has no result", step.ID, w.in.RunID)
			case step.Status == "correction":
				corrected[step.ID[:strings.LastIndex(step.ID, ".")]] = true
			case step.Status == "skipped":
				w.equal("effects behind a skipped "+id, w.effects[id], 1)
			case verb == "did":
				reported[id]++
			case verb == "tallied":
				tallied[id]++
			}
		}
		w.equal("corrections", timeline.Corrections, len(corrected))
	}
	for id, n := range w.effects {
		if n > 1 {
			w.Errorf("%s ran %d times", id, n)
		}
	}
	w.equal("the writes reported as done, against the services' records", reported, w.effects)
	var state tally
	w.ok(w.SessionState(w.Context(), "s", &state))
	w.equal("the session's state, against the calls that changed it", state.IDs, tallied)
}
