package belay

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
)

// Observe has observer told what this process does in every run of the runtime,
// from any door, until stop is called. It gets [EventStepStarted], [EventAttempt],
// [EventStepEnded], [EventMark] and [EventBreaker].
//
// The run waits for each call, and calls come from many goroutines at once. So an
// observer must be quick, and must not change the event or use its run.
func (rt *Runtime) Observe(observer func(Event)) (stop func()) {
	rt.observers.edit(func(list []*func(Event)) []*func(Event) { return append(list, &observer) })
	return func() {
		rt.observers.edit(func(list []*func(Event)) []*func(Event) {
			return slices.DeleteFunc(list, func(o *func(Event)) bool { return o == &observer })
		})
	}
}

// observers is copied on writing, so that steps take no lock to read it.
type observers struct {
	editing sync.Mutex
	current atomic.Pointer[[]*func(Event)]
}

func (o *observers) list() []*func(Event) {
	if list := o.current.Load(); list != nil {
		return *list
	}
	return nil
}

func (o *observers) edit(change func([]*func(Event)) []*func(Event)) {
	o.editing.Lock()
	defer o.editing.Unlock()
	o.current.Store(new(change(slices.Clone(o.list()))))
}

func (o *observers) tell(e Event) {
	for _, observer := range o.list() {
		(*observer)(e)
	}
}

func (rt *Runtime) onCommit(runID, agent string, e *event.Event) {
	if mark, ok := markOf(e); ok {
		rt.observers.tell(Event{Kind: EventMark, RunID: runID, Agent: agent, Mark: new(mark)})
	}
}

func (rt *Runtime) onBreaker(health breaker.Health) {
	rt.observers.tell(Event{Kind: EventBreaker, Route: new(routeHealthOf(health))})
}

// observe passes what the executor does on to the run's listener and the observers.
func (o *owner) observe(spec *step.Spec, e *event.Event) {
	if o.emit == nil && len(o.observers.list()) == 0 {
		return
	}
	row := step.View(o.log, func(run *state.Run) Step { return stepOf(run, spec.In(run)) })
	if row.Kind == KindModel {
		row.Text = "" // It streams, unless a guardrail is holding it back.
	}
	report := func(kind EventKind, attempt *Attempt) {
		e := Event{Kind: kind, RunID: o.in.RunID, Agent: o.agent.Name, Step: &row, Attempt: attempt}
		o.observers.tell(e)
		o.tell(e)
	}
	if e == nil {
		report(EventStepStarted, nil)
		return
	}
	var attempt *Attempt
	if e.Attempt != nil {
		attempt = new(attemptOf(e.Attempt, e.At))
	}
	if attempt != nil && (e.Attempt.Failure != nil || e.Attempt.Absent) {
		report(EventAttempt, attempt)
	}
	if e.Result != nil {
		report(EventStepEnded, attempt)
	}
}

// RouteHealth is what one process knows of a model or of a tool's route.
type RouteHealth struct {
	// Route is as in [Attempt.Route].
	Route string `json:"route"`
	// Open is set from when the route's [Breaker] opens until a probe succeeds.
	Open bool `json:"open"`
	// Since is when the breaker last opened or closed, if it has.
	Since time.Time `json:"since,omitzero"`
	// Failures counts the transient ones in a row.
	Failures int `json:"failures"`
	// WaitUntil is set while a wait that the service asked for holds.
	WaitUntil time.Time `json:"wait_until,omitzero"`
}

// Health lists the routes that this runtime has used, by name. A route that is
// used with several credentials is listed once, by those that fare worst.
func (rt *Runtime) Health() []RouteHealth {
	worst := map[string]RouteHealth{}
	for _, g := range rt.shared.Breakers() {
		health := routeHealthOf(g.Health())
		other, seen := worst[health.Route]
		if !seen || health.Failures > other.Failures || health.Failures == other.Failures && health.WaitUntil.After(other.WaitUntil) {
			worst[health.Route] = health
		}
	}
	list := slices.AppendSeq([]RouteHealth{}, maps.Values(worst))
	slices.SortFunc(list, func(a, b RouteHealth) int { return strings.Compare(a.Route, b.Route) })
	return list
}

func routeHealthOf(h breaker.Health) RouteHealth {
	return RouteHealth{Route: h.Route, Open: h.Open, Since: h.Changed.UTC(), Failures: h.Failures, WaitUntil: h.Until.UTC()}
}
