package belay

import (
	"context"
	"iter"
)

// Event is something that happens in a run. Steps that a continued run finds
// in its journal make no events.
type Event struct {
	Kind  EventKind
	RunID string
	Agent string
	// Step is set for the kinds that concern one. It lists no attempts, and
	// leaves out the text of an answer, which [EventText] carries.
	Step *Step
	// Attempt is set for [EventAttempt], and for [EventStepEnded] if an attempt
	// ended the step.
	Attempt *Attempt
	// Text is set for [EventText] and [EventNotice].
	Text string
	// Result is set for [EventResult].
	Result *Result
	// Mark is set for [EventMark].
	Mark *Mark
	// Route is set for [EventBreaker], which belongs to no run.
	Route *RouteHealth
}

// EventKind says what an [Event] reports. Later versions may add kinds.
type EventKind string

// The kinds of event.
const (
	// EventStepStarted comes before a step's first attempt in this process.
	EventStepStarted EventKind = "step_started"
	// EventText continues the text of the answer that the model is writing.
	EventText EventKind = "text"
	// EventReset withdraws all text of the current step: its answer broke off.
	EventReset EventKind = "reset"
	// EventAttempt reports an attempt that brought no result, and what
	// was decided.
	EventAttempt EventKind = "attempt"
	// EventStepEnded reports a step's committed outcome.
	EventStepEnded EventKind = "step_ended"
	// EventNotice is a remark for a person, such as that the run is being
	// continued after a crash.
	EventNotice EventKind = "notice"
	// EventResult is the last event. It comes with the error that [Runtime.Run]
	// would return, and its Result is nil where Run's would be.
	EventResult EventKind = "result"

	// EventMark reports the start of a run, or a [Mark] that was committed. Only
	// [Runtime.Observe] gives it.
	EventMark EventKind = "mark"
	// EventBreaker reports that a breaker has opened or closed. Only
	// [Runtime.Observe] gives it.
	EventBreaker EventKind = "breaker"
)

// Stream is [Runtime.Run] as a sequence of events. The run keeps at most one
// event ahead of the loop, and leaving the loop early interrupts it as cancelling ctx does.
func (rt *Runtime) Stream(ctx context.Context, agent *Agent, in Input) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		ctx, interrupt := context.WithCancel(ctx)
		events := make(chan Event)
		var result *Result
		var err error
		go func() {
			defer close(events)
			result, err = rt.runAgent(ctx, agent, in, func(e Event) { events <- e })
		}()
		defer func() {
			interrupt()
			for open := true; open; { // This waits for writes in flight.
				_, open = <-events
			}
		}()

		for e := range events {
			if !yield(e, nil) {
				return
			}
		}
		last := Event{Kind: EventResult, RunID: in.RunID, Result: result}
		if result != nil {
			last.RunID, last.Agent = result.RunID, result.Agent
		}
		yield(last, err)
	}
}
