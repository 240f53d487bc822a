package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
)

// This file holds the part of the crash test in which a run waits for signals, and is rewound and undone.
// The services fail the test at once if a write that stands is made again, or one that does not is undone.

// A story is what happens to a saga's first run. Each seed has one.
type story struct {
	// rewinds holds one entry for each rewind, which is set if the later writes are undone first.
	rewinds []bool
	// The last run is undone when it has succeeded, while it is at work, or by its own failure.
	undone, interrupted, fails bool
	// abandoned has the run cancelled once it is being undone and has a write in doubt.
	abandoned bool
}

var stories = []story{
	{fails: true},
	{rewinds: []bool{false, true}, undone: true},
	{rewinds: []bool{false}, interrupted: true},
	{undone: true, abandoned: true},
	{rewinds: []bool{true, false}},
	{interrupted: true},
}

// hostedStories are those of the gateway. They are odd in number, so that each meets both kinds of host.
var hostedStories = []story{
	{rewinds: []bool{true}, undone: true},
	{rewinds: []bool{false}, interrupted: true},
	{rewinds: []bool{false, true}, undone: true},
	{rewinds: []bool{true, false}},
	{undone: true, abandoned: true},
}

// saga is the world's state in such a story.
type saga struct {
	story
	// signals counts those that have been sent to the run and its successors.
	signals int
	// askedAt is when the run at work was asked to be undone. No write may leave after that.
	askedAt time.Time
}

// liveSaga is [world.live] for a story, after which a second run orders again.
func (w *world) liveSaga(crash func(journal.Store, int) journal.Store, at int) (crashed bool) {
	dice := w.dice("story")
	w.mortal(crash, at)
	w.in = belay.Input{RunID: "first", Prompt: "first", Session: "s", State: tally{IDs: map[string]int{}}}
	for i, undoFirst := range w.saga.rewinds {
		w.finish()
		steps := slices.DeleteFunc(w.show().Steps, func(s belay.Step) bool {
			return s.Kind != belay.KindModel && s.Kind != belay.KindTool || strings.HasPrefix(s.ID, "earlier-")
		})
		to, next := steps[dice.IntN(len(steps))].ID, fmt.Sprint("rewound-", i)
		if undoFirst {
			w.ask(func(rt *belay.Runtime) error { return rt.UndoFrom(w.Context(), w.in.RunID, to) })
			w.finish()
		}
		w.ask(func(rt *belay.Runtime) error { _, err := rt.Rewind(w.Context(), w.in.RunID, to, next); return err })
		w.in.RunID, w.saga.askedAt = next, time.Time{}
		w.allow("", worldAttempts)
	}

	id, first := w.in.RunID, w.saga
	interruption := time.AfterFunc(time.Duration(dice.IntN(4000))*time.Millisecond+time.Microsecond, func() {
		if first.interrupted && w.Undo(w.Context(), id) == nil {
			w.mu.Lock()
			defer w.mu.Unlock()
			first.askedAt = time.Now()
		}
	})
	result := w.finish()
	if interruption.Stop(); w.saga.undone || w.saga.interrupted {
		w.ask(func(rt *belay.Runtime) error { return rt.Undo(w.Context(), id) })
		result = w.finish()
	}
	w.auditSaga(result)

	if len(result.Pending) == 0 {
		w.saga, w.in.RunID, w.in.Prompt = &saga{}, "second", "second"
		w.auditSaga(w.finish())
	}
	return w.crashed
}

// ask has the process that is up record something, and its successors if it dies of that.
func (w *world) ask(request func(*belay.Runtime) error) {
	w.Helper()
	err := request(w.up.runtime)
	for w.revive() {
		err = request(w.up.runtime)
	}
	w.ok(err)
}

// attendSaga attends to what only a saga waits for, and reports whether the step is such a one.
func (w *world) attendSaga(result *belay.Result, p belay.Pending) bool {
	in := parse(p.Arguments)
	id, _ := in["id"].(string)
	switch fate := w.dice("undo", id, p.Attempts).IntN(4); {
	case p.Kind == belay.PendingSignal:
		w.auditSignals()
		for range 1 + w.dice("signals", w.saga.signals).IntN(2) { // The second comes early.
			w.saga.signals++
			signal := belay.Signal{Name: "paid", ID: fmt.Sprint(w.saga.signals), Value: json.RawMessage(fmt.Sprintf(`"signal %d"`, w.saga.signals))}
			w.ask(func(rt *belay.Runtime) error {
				if err := w.sendSignal(rt, signal); !errors.Is(err, belay.ErrUsage) || w.saga.askedAt.IsZero() {
					return err
				}
				return nil
			})
		}
	case p.Kind == belay.PendingUnknown && result.Undoing && w.saga.abandoned:
		w.ok(w.Cancel(w.Context(), result.RunID))
	case p.Undoes == "" || p.Kind == belay.PendingWaiting:
		return false
	case p.Kind == belay.PendingEscalated && fate == 0:
		w.ok(w.Deny(w.Context(), result.RunID, p.Step, "keep it"))
	case p.Kind == belay.PendingEscalated && (fate == 1 || p.Attempts == 0):
		w.refund(in, "")
		fallthrough
	case w.ran(callOf(in)) == "":
		w.ok(w.ResolveDone(w.Context(), result.RunID, p.Step, "refunded"))
	default:
		w.allow("undo", worldAttempts)
		w.ok(w.ResolveNotRun(w.Context(), result.RunID, p.Step, p.Attempts))
	}
	return true
}

// undoOf returns a tool's undo, which is of the tool's own kind and fails as often. "approved" has none.
func (w *world) undoOf(tool *belay.Tool) *belay.Undo {
	if w.saga == nil || !tool.Effect.Writes() || tool.Name == "approved" {
		return nil
	}
	undo := belay.UndoWith("undo-"+tool.Name, func(ctx context.Context, in args, receipt string) error {
		w.equal("the result that an undo is given", strings.Trim(receipt, `"`), fmt.Sprint("did ", in["id"]))
		key, dice := belay.Key(ctx), w.send(fmt.Sprint("undo ", belay.Key(ctx)))
		time.Sleep(time.Duration(dice.IntN(1000)) * time.Millisecond)
		fate := dice.IntN(10)
		if fate < 3 {
			return []error{classed(failure.Transient), classed(failure.Permanent), errors.New("the request was lost")}[fate]
		}
		if tool.Effect != belay.Keyed {
			key = ""
		}
		if w.refund(in, key); fate == 3 {
			return errors.New("the reply was lost")
		}
		return nil
	})
	if undo.Effect = tool.Effect; tool.Check != nil {
		undo.Check = belay.Func("check-undo", func(_ context.Context, in args) (bool, error) { return w.ran(callOf(in)) == "", nil })
	}
	return undo
}

// refund takes a write back at its service, which drops the repeats of a key if it is given one.
func (w *world) refund(in args, key string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if key != "" && w.seen["undo "+key] {
		return
	}
	call := callOf(in)
	if w.seen["undo "+key] = true; w.made[call] == "" {
		w.Errorf("%s was undone, although it did not stand", call)
	}
	w.effects[in["id"].(string)]--
	delete(w.made, call)
	delete(w.keys, call)
}

// sendSignal goes through the door's own way in.
func (w *world) sendSignal(rt *belay.Runtime, signal belay.Signal) error {
	if w.door.hosted {
		return w.postSignal(signal)
	}
	return rt.SendSignal(w.Context(), w.in.RunID, signal)
}

// auditSignals checks, when a wait has no signal, that none has been lost or kept from it. Behind the
// gateway, a wait that has got its signal stays open until nothing else pauses the run.
func (w *world) auditSignals() {
	untaken, open := w.saga.signals-len(w.signalsTaken()), 0
	for _, step := range w.show().Steps {
		if w.door.hosted && step.Tool == "await" && step.Status == belay.StepOpen {
			open++
		}
	}
	if untaken < 0 || untaken > open {
		w.Errorf("a wait has no signal, although %d of %d have not been taken, and %d waits may have one", untaken, w.saga.signals, open)
	}
}

func (w *world) signalsTaken() (taken []string) {
	for _, step := range w.show().Steps {
		if step.Kind == belay.KindTool && strings.HasPrefix(step.Text, `"signal `) {
			taken = append(taken, step.Text)
		}
	}
	slices.Sort(taken)
	return taken
}

// auditSaga compares what a run that has ended says of its writes with the services' own records.
func (w *world) auditSaga(result *belay.Result) {
	w.equal("whether it was undone", result.Undoing, w.saga.undone || w.saga.interrupted || w.saga.fails)
	taken := w.signalsTaken()
	w.equal("the signals that waits have got", taken, slices.Compact(slices.Clone(taken)))

	inDoubt, listed := map[string]bool{}, map[string]string{}
	for _, p := range result.Pending {
		inDoubt[callOf(parse(p.Arguments))] = true
	}
	for state, problems := range map[string][]belay.Problem{"undone": result.Undone, "standing": result.Standing} {
		for _, p := range problems {
			listed[p.Step] = state
		}
	}
	known := map[string]bool{}
	for _, step := range w.show().Steps {
		verb, id, _ := strings.Cut(strings.Trim(step.Text, `"`), " ")
		call := callOf(parse(step.Arguments))
		switch stands := w.ran(call) != ""; {
		case verb != "did" || step.Kind != belay.KindTool || inDoubt[call]:
		case step.Status == "skipped":
			if !result.Undoing && w.effects[id] != 1 {
				w.Errorf("step %s has got the result of %s, which does not stand", step.ID, id)
			}
		case !result.Undoing && !stands, result.Undoing && listed[step.ID] != map[bool]string{true: "standing", false: "undone"}[stands]:
			w.Errorf("step %s is listed as %q, and the service has the record %q", step.ID, listed[step.ID], w.ran(call))
		default:
			known[call] = true
		}
	}
	for call := range w.made {
		if strings.HasPrefix(call, w.in.Prompt) && !known[call] && !inDoubt[call] {
			w.Errorf("%s stands, and the run does not list it", call)
		}
	}
}
