package engine

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
)

// Observe implements the method of belay.Runtime that has this name.
func (eng *Engine) Observe(observer func(belaytype.Event)) (stop func()) {
	eng.observers.edit(func(list []*func(belaytype.Event)) []*func(belaytype.Event) { return append(list, &observer) })
	return func() {
		eng.observers.edit(func(list []*func(belaytype.Event)) []*func(belaytype.Event) {
			return slices.DeleteFunc(list, func(o *func(belaytype.Event)) bool { return o == &observer })
		})
	}
}

// observers is copied on writing, so that steps take no lock to read it.
type observers struct {
	editing sync.Mutex
	current atomic.Pointer[[]*func(belaytype.Event)]
}

func (o *observers) list() []*func(belaytype.Event) {
	if list := o.current.Load(); list != nil {
		return *list
	}
	return nil
}

func (o *observers) edit(change func([]*func(belaytype.Event)) []*func(belaytype.Event)) {
	o.editing.Lock()
	defer o.editing.Unlock()
	o.current.Store(new(change(slices.Clone(o.list()))))
}

func (o *observers) tell(e belaytype.Event) {
	for _, observer := range o.list() {
		(*observer)(e)
	}
}

func (eng *Engine) onCommit(runID, agent string, e *event.Event) {
	if mark, ok := markOf(e); ok {
		eng.observers.tell(belaytype.Event{Kind: belaytype.EventMark, RunID: runID, Agent: agent, Mark: new(mark)})
	}
}

func (eng *Engine) onBreaker(health belaytype.RouteHealth) {
	eng.observers.tell(belaytype.Event{Kind: belaytype.EventBreaker, Route: &health})
}

// observe passes what the executor does on to the run's listener and the observers.
func (o *owner) observe(spec *step.Spec, e *event.Event) {
	if o.emit == nil && len(o.observers.list()) == 0 {
		return
	}
	row := step.View(o.log, func(run *state.Run) belaytype.Step { return stepOf(run, spec.In(run)) })
	if row.Kind == belaytype.KindModel {
		row.Text = "" // It streams, unless a guardrail is holding it back.
	}
	report := func(kind belaytype.EventKind, attempt *belaytype.Attempt) {
		e := belaytype.Event{Kind: kind, RunID: o.in.RunID, Agent: o.agent.Name, Step: &row, Attempt: attempt}
		o.log.Tell(func() {
			o.observers.tell(e)
			o.tell(e)
		})
	}
	if e == nil {
		report(belaytype.EventStepStarted, nil)
		return
	}
	var attempt *belaytype.Attempt
	if e.Attempt != nil {
		attempt = new(attemptOf(e.Attempt, e.At))
	}
	if attempt != nil && (e.Attempt.Failure != nil || e.Attempt.Absent) {
		report(belaytype.EventAttempt, attempt)
	}
	if e.Result != nil {
		report(belaytype.EventStepEnded, attempt)
	}
}

// Health implements the method of belay.Runtime that has this name.
func (eng *Engine) Health() []belaytype.RouteHealth {
	worst := map[string]belaytype.RouteHealth{}
	for _, g := range eng.shared.Breakers() {
		health := g.Health()
		other, seen := worst[health.Route]
		if !seen || health.Failures > other.Failures || health.Failures == other.Failures && health.WaitUntil.After(other.WaitUntil) {
			worst[health.Route] = health
		}
	}
	list := slices.AppendSeq([]belaytype.RouteHealth{}, maps.Values(worst))
	slices.SortFunc(list, func(a, b belaytype.RouteHealth) int { return strings.Compare(a.Route, b.Route) })
	return list
}

// statusAfter returns where an error leaves the run, agent or step that it stops.
// Work that was cut short is still running.
func statusAfter(err error) event.Status {
	_, paused := errors.AsType[*belaytype.PausedError](err)
	_, failed := errors.AsType[*step.Failure](err)
	switch {
	case err == nil:
		return event.StatusSucceeded
	case paused, errors.Is(err, step.ErrPaused), errors.Is(err, step.ErrReady):
		return event.StatusPaused
	case errors.Is(err, refuse.ErrCancelled), errors.Is(err, step.ErrCancelled), errors.Is(err, step.ErrUndoing):
		return event.StatusCancelled
	case failed, errors.Is(err, refuse.ErrUsage), errors.Is(err, refuse.ErrBusy):
		return event.StatusFailed
	}
	return event.StatusRunning
}
