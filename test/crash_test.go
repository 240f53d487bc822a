package test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
)

var worlds = flag.Int("worlds", 0, "how many seeds the crash property test tries for each door, in place of a few")

// door is one of the three ways into the engine.
type door struct {
	name string
	// start works on the world's current run in a process, until the run stops or the process dies.
	start func(*world, *process) (*belay.Result, error)
	// hosted is set for the gateway, which has no sessions, and whose program has tools of its own.
	hosted bool
	// stories are set if its runs are to be rewound and undone, and waits if they also wait for signals.
	stories []story
	waits   bool
	// seeds is how many are tried by default.
	seeds int
}

var doors = []door{
	{name: "loop", start: (*world).startLoop, seeds: 4},
	{name: "flow", start: (*world).startFlow, seeds: 4},
	{name: "gateway", start: (*world).startProgram, seeds: 2, hosted: true},
	{name: "loop-saga", start: (*world).startLoop, seeds: len(stories), stories: stories, waits: true},
	{name: "flow-saga", start: (*world).startFlow, seeds: len(stories), stories: stories, waits: true},
	{name: "gateway-saga", start: (*world).startProgram, seeds: 2, stories: hostedStories, hosted: true},
	{name: "gateway-signals", start: (*world).startProgram, seeds: 1, stories: hostedStories, hosted: true, waits: true},
}

// TestCrashAtEveryAppend makes two runs through each door under random faults, once for
// each journal append and for each side of its commit, with the process dying
// there and at random appends later on. In a saga, the first run is also rewound and undone. Each subtest is named by its door and its seed.
func TestCrashAtEveryAppend(t *testing.T) {
	for _, door := range doors {
		if testing.Short() {
			door.seeds = 1
		}
		for seed := range uint64(cmp.Or(*worlds, door.seeds)) {
			t.Run(fmt.Sprint(door.name, "/", seed), func(t *testing.T) {
				t.Parallel()
				n := 1
				for crashed := true; crashed && !t.Failed(); n++ {
					for side, crash := range crashes {
						synctest.Test(t, func(t *testing.T) {
							crashed = newWorld(t, door, seed).live(crash, n)
							if t.Failed() {
								t.Logf("the first crash was at append %d, %s its commit", n, [...]string{"before", "after"}[side])
							}
						})
					}
				}
				if n < 12 && !t.Failed() {
					t.Errorf("the runs made only %d appends", n)
				}
			})
		}
	}
}

var crashes = []func(journal.Store, int) journal.Store{belaytest.CrashBefore, belaytest.CrashAfter}

// process is a runtime on a store that makes it crash.
type process struct {
	runtime *belay.Runtime
	journal.Store
	// dead is set by the crash, even if that hit an append whose error nobody hears of.
	dead atomic.Bool
}

func (w *world) spawn(crashing journal.Store) *process {
	p := &process{Store: crashing}
	p.runtime = w.process(p)
	return p
}

func (p *process) Append(ctx context.Context, batch journal.Batch) error {
	err := p.Store.Append(ctx, batch)
	if errors.Is(err, belaytest.ErrCrashed) {
		p.dead.Store(true)
	}
	return err
}

// mortal puts a process up that dies at an append. Its successors die at random ones.
func (w *world) mortal(crash func(journal.Store, int) journal.Store, at int) {
	w.deaths, w.up = w.dice("crashes", at), w.spawn(crash(w.store, at))
}

// revive replaces the process if it has died, and reports whether it had.
func (w *world) revive() bool {
	if !w.up.dead.Load() {
		return false
	}
	time.Sleep(time.Second) // Whatever was in flight reaches its service.
	w.allow("", 1)
	w.crashed, w.up = true, w.spawn(crashes[w.deaths.IntN(2)](w.store, 2+w.deaths.IntN(40)))
	return true
}

// live takes both runs to their end, and reports whether the first crash came.
func (w *world) live(crash func(journal.Store, int) journal.Store, at int) (crashed bool) {
	if w.saga != nil {
		return w.liveSaga(crash, at)
	}
	w.mortal(crash, at)
	for _, prompt := range []string{"first", "second"} {
		w.in = belay.Input{RunID: prompt, Prompt: prompt, Session: "s", State: tally{IDs: map[string]int{}}}
		w.equal("the status", w.finish().Status, belay.StatusSucceeded)
	}
	w.audit()
	return w.crashed
}

// finish starts the current run until it has ended for good.
func (w *world) finish() *belay.Result {
	for range 200 {
		switch result, err := w.door.start(w, w.up); {
		case w.revive():
			if timeline, err := w.Show(w.Context(), w.in.RunID); err == nil && timeline.Status == belay.StatusFailed {
				w.attend(&timeline.Result) // The try had failed, and the next start begins another.
			}
		case result == nil:
			w.Fatal(err)
		case result.Status == belay.StatusSucceeded, result.Status == belay.StatusCancelled:
			if stored := w.show().Result; stored.Undoing == result.Undoing { // The request to undo may just have come.
				w.equal("the owner's result, against a fresh fold", *result, stored)
			}
			return result
		default:
			w.attend(result)
		}
	}
	w.Fatalf("run %s does not end: %+v", w.in.RunID, w.show())
	return nil
}

// attend does what an operator would, truthfully.
func (w *world) attend(result *belay.Result) {
	if result.Status == belay.StatusFailed {
		w.allow("", worldAttempts)
	}
	for _, p := range result.Pending {
		if w.saga != nil && (result.Undoing != w.show().Undoing || w.attendSaga(result, p)) {
			return // What else is pending may have changed.
		}
		call := callOf(parse(p.Arguments))
		if key := w.keys[call]; key != "" && key != p.Key && p.Undoes == "" {
			w.Errorf("%s is pending with the key %s, but was sent with %s", call, p.Key, key)
		}
		switch found := w.ran(call); {
		case p.Kind == belay.PendingWaiting:
			time.Sleep(time.Until(p.Until))
		case p.Kind == belay.PendingApproval && w.dice(p.Arguments).IntN(4) == 0:
			w.ok(w.Deny(w.Context(), result.RunID, p.Step, "no"))
		case p.Kind == belay.PendingApproval:
			w.approved[call] = true
			w.ok(w.Approve(w.Context(), result.RunID, p.Step))
		case found != "":
			w.ok(w.ResolveDone(w.Context(), result.RunID, p.Step, found))
		default:
			w.allow(p.Tool, worldAttempts)
			w.ok(w.ResolveNotRun(w.Context(), result.RunID, p.Step, p.Attempts))
		}
	}
}

// callIndex is what a call's id adds to that of its turn.
var callIndex = regexp.MustCompile(`\.\d+$`)

// audit compares what the runs recorded, and what they told a flow or the model behind the
// gateway, with the services' own records.
func (w *world) audit() {
	reported, tallied := map[string]int{}, map[string]int{}
	for _, w.in.RunID = range []string{"first", "second"} {
		timeline, corrected := w.show(), map[string]bool{}
		for _, step := range timeline.Steps {
			verb, id, _ := strings.Cut(strings.Trim(step.Text, `"`), " ") // A wrapped tool's result is JSON.
			switch {
			case step.Status == "open":
				w.Errorf("step %s of run %s has no result", step.ID, w.in.RunID)
			case step.Status == "correction":
				corrected[callIndex.ReplaceAllString(step.ID, "")] = true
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
	w.equal("the writes reported as done, against the services' records", reported, w.effects)
	for call, told := range w.told {
		// A call that has not run may be given the result of another with its once_by value.
		if id, done := strings.CutPrefix(told, "did "); done && w.effects[id] != 1 || !done && w.ran(call) != "" {
			w.Errorf("the caller of %s was told %q, and the service has the record %q", call, told, w.ran(call))
		}
	}
	if !w.door.hosted {
		var state tally
		w.ok(w.SessionState(w.Context(), "s", &state))
		w.equal("the session's state, against the calls that changed it", state.IDs, tallied)
	}
}
