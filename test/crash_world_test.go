package test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// This file holds the models and the services of the crash test, with their seeded faults.

const (
	worldAttempts    = 3
	worldCorrections = 2
)

// world is what outlives a process: the store, the services and the people.
type world struct {
	*rig
	door  door
	seed  uint64
	plans map[string][]belaytest.Reply // by prompt
	saga  *saga                        // nil unless the door has stories

	// up is the process of the moment, and deaths decides when its successors die.
	up      *process
	deaths  *rand.Rand
	crashed bool

	mu sync.Mutex
	// effects counts what the services did, by the call's "id" argument.
	effects map[string]int
	// These hold, by [callOf], the result of each call that has run, the key that came with it, and
	// what its caller was last told.
	made, keys, told map[string]string
	// sendings counts requests by step and route, and slack is how many more than
	// one round of attempts the crashes, tries and people have allowed since.
	sendings, slack map[string]int
	// seen holds each route's keys, and gaveUp the calls at which a flow has failed its try.
	seen, approved, gaveUp map[string]bool
}

func newWorld(t *testing.T, door door, seed uint64) *world {
	w := &world{rig: newRig(t, journal.NewMemory()), door: door, seed: seed, plans: map[string][]belaytest.Reply{}, effects: map[string]int{},
		made: map[string]string{}, keys: map[string]string{}, told: map[string]string{}, sendings: map[string]int{}, slack: map[string]int{},
		seen: map[string]bool{}, approved: map[string]bool{}, gaveUp: map[string]bool{}}
	if door.stories != nil {
		w.saga = &saga{story: door.stories[seed%uint64(len(door.stories))]}
	}
	w.plan("first", true)
	if w.plan("second", true); w.saga != nil {
		w.plans["second"] = []belaytest.Reply{call("once", args{"id": "once", "for": "second"})}
	}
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
	if w.saga != nil && w.door.waits {
		tools[slices.Index(tools, "wrong")] = "await"
		tools = append(tools, "await", "once")
	}
	if w.door.hosted {
		tools[slices.Index(tools, "tally")] = "once"
	}
	turns, mostCalls, mustWait := 2+dice.IntN(2), 3, w.door.hosted && w.door.waits && outermost
	if mustWait { // Each pause there costs a start of the program, so the rest is kept short.
		mostCalls = 2
	}
	if w.saga != nil { // Its story makes it long, and the test's time grows with the square of that.
		turns = map[bool]int{true: 2, false: 1}[outermost]
	}
	for turn := range turns {
		var answer belaytest.Reply
		for i := range 1 + dice.IntN(mostCalls) {
			tool, id := tools[dice.IntN(len(tools))], fmt.Sprint(prompt, "-", turn, "-", i)
			if mustWait && turn+i == 0 {
				tool = "await"
			}
			name := tool
			if w.door.hosted && outermost && tool != "clerk" && tool != "wrong" && tool != "await" {
				name += []string{"", wrapped, plain}[dice.IntN(3)]
			}
			switch tool {
			case "once":
				answer = answer.And(name, args{"id": name, "for": id})
			case "clerk":
				w.plan(id, false)
				answer = answer.And(name, args{"prompt": id})
			default:
				answer = answer.And(name, args{"id": id})
			}
		}
		w.plans[prompt] = append(w.plans[prompt], answer)
	}
}

func parse(arguments string) (in args) {
	_ = json.Unmarshal([]byte(arguments), &in) // A model step has none.
	return in
}

// callOf names a planned call by its arguments.
func callOf(in args) string {
	if call, ok := in["for"].(string); ok {
		return call
	}
	call, _ := in["id"].(string)
	return call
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

// answer is a model's reply at a turn of a prompt, or its failure one time in four.
func (w *world) answer(name, prompt string, turn int) belaytest.Reply {
	switch w.send(fmt.Sprint(name, " ", prompt, " ", turn)).IntN(12) {
	case 0, 1:
		return belaytest.Reply{Text: "Half", Err: down.Err}
	case 2:
		return belaytest.RateLimit(2 * time.Minute)
	}
	if turn < len(w.plans[prompt]) {
		return w.plans[prompt][turn]
	}
	return done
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
		return w.answer(name, prompt, turn)
	}).Named(name)
}

// work does a call at the service with this name, which fails before or after it one time in
// three. Only the services of "keyed" drop the repeats of a key, and "look" changes nothing.
func (w *world) work(name, key string, in args) (string, error) {
	id, call := in["id"].(string), callOf(in)
	dice, left := w.send(fmt.Sprint(name, " ", in)), time.Now()
	time.Sleep(time.Duration(dice.IntN(1000)) * time.Millisecond)
	fate := dice.IntN(15)
	switch {
	case fate == 0:
		return "", classed(failure.Transient)
	case fate == 1, fate < 8 && strings.HasPrefix(name, "look"):
		return "", errors.New("the request was lost")
	case fate == 2:
		return "", classed(failure.Quota)
	case strings.HasPrefix(name, "look"):
		return "seen", nil
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if strings.HasPrefix(name, "approved") && !w.approved[call] {
		w.Errorf("%s ran without approval", id)
	}
	if w.saga != nil && !w.saga.askedAt.IsZero() && left.After(w.saga.askedAt) {
		w.Errorf("%s was sent after the request to undo", id)
	}
	if !strings.HasPrefix(name, "keyed") || key == "" || !w.seen[name+key] {
		if w.effects[id]++; w.effects[id] > 1 {
			w.Errorf("%s was made again while it stood", id)
		}
	}
	w.seen[name+key], w.keys[call], w.made[call] = true, key, "did "+id
	if fate <= 4 {
		return "", errors.New("the reply was lost")
	}
	return "did " + id, nil
}

// ran is what a person, or a check, finds in the service's own records.
func (w *world) ran(call string) (result string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.made[call]
}

var receipt = regexp.MustCompile(`did [\w-]+`)

// tell notes what the caller of a call has been given as its outcome.
func (w *world) tell(in args, outcome string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.told[callOf(in)] = cmp.Or(receipt.FindString(outcome), outcome)
}

type tally struct{ IDs map[string]int }

// function returns what a tool, or a step of a flow, runs.
func (w *world) function(name string) func(context.Context, args) (string, error) {
	return func(ctx context.Context, in args) (string, error) {
		switch name {
		case "wrong":
			return "", invalid
		case "tally":
			state, err := belay.State[tally](ctx)
			if err == nil {
				state.IDs[in["id"].(string)]++
			}
			return "tallied " + in["id"].(string), err
		}
		return w.work(name, belay.Key(ctx), in)
	}
}

// policies returns the tools without their routes.
func (w *world) policies() []*belay.Tool {
	check := belay.Func("check", func(_ context.Context, in args) (string, error) { return w.ran(callOf(in)), nil })
	tools := []*belay.Tool{
		{Name: "write", Effect: belay.Write},
		{Name: "keyed", Effect: belay.Keyed},
		{Name: "checked", Effect: belay.Write, Check: check},
		{Name: "approved", Effect: belay.Write, NeedsApproval: belay.Always, Sequential: true},
		{Name: "once", Effect: belay.Write, OnceBy: []string{"id"}},
		{Name: "look", Effect: belay.Read},
		{Name: "wrong", Effect: belay.Read},
		{Name: "tally", Effect: belay.Idempotent},
	}
	for _, tool := range tools {
		tool.Undo = w.undoOf(tool)
	}
	return tools
}

func (w *world) agent() *belay.Agent {
	tools := w.policies()
	for _, tool := range tools {
		tool.Routes = []route.Route{belay.Func(tool.Name, w.function(tool.Name))}
		if mirror := tool.Name + "-mirror"; tool.Effect.Writes() {
			tool.Routes = append(tool.Routes, belay.Func(mirror, w.function(mirror)))
		}
	}
	if w.saga != nil && w.door.waits {
		tools = append(tools, awaitPayment(0))
	}
	inner := &belay.Agent{Name: "clerk", Models: []model.Model{w.model("primary"), w.model("fallback")}, Tools: tools,
		Retry:  belay.Retry{Attempts: worldAttempts},
		Limits: belay.Limits{Corrections: worldCorrections, Crashes: 100, Tries: 100}}
	outer := *inner
	outer.Name, outer.Tools = "billing", slices.Concat(tools, []*belay.Tool{inner.Tool()})
	if w.saga != nil && w.saga.fails {
		outer.OnFailure, outer.OutputGuardrails = belay.FailureUndo, []belay.Guardrail{func(context.Context, string) error { return errNoStock }}
	}
	return &outer
}

var errNoStock = belay.Stop(errors.New("it cannot be shipped"))

// startLoop is the door of Belay's own loop.
func (w *world) startLoop(p *process) (*belay.Result, error) {
	return p.runtime.Run(w.Context(), w.agent(), w.in)
}
