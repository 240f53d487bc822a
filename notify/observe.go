package notify

import (
	"slices"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine"
)

// maxSubjects is how many runs, routes or tools are followed by name at once.
const maxSubjects = 256

// observations are what this process has seen and has not saved in the store yet. Their size is
// bounded, however much happens.
type observations struct {
	// paused holds the ids of runs that have paused, and ended those of runs that may have ended
	// with a write in doubt. Each holds up to maxSubjects, and a sweep finds the rest.
	paused, ended []string
	failed        group
	opened        map[string]alert // by route
	attempts      map[string]tally // by tool
}

// observer collects the events of runs. It does no I/O, because the runs wait for it.
type observer struct {
	events []Event
	// urgent has a value if something has been seen that cannot wait for the next sweep.
	urgent chan struct{}

	mu   sync.Mutex
	seen *observations // nil if nothing has been seen
}

func newObserver(events []Event) *observer {
	return &observer{events: events, urgent: make(chan struct{}, 1)}
}

func (o *observer) observe(e belay.Event) {
	if mayLeaveAWrite(e) {
		o.note(RunPaused, true, func(n *observations) {
			if len(n.ended) < maxSubjects && !slices.Contains(n.ended, e.RunID) {
				n.ended = append(n.ended, e.RunID)
			}
		})
	}
	switch {
	case e.Kind == belay.EventMark && e.Mark.Kind == belay.MarkPaused:
		o.note(RunPaused, true, func(n *observations) {
			if len(n.paused) < maxSubjects {
				n.paused = append(n.paused, e.RunID)
			}
		})
	case e.Kind == belay.EventMark && engine.MarksFailure(e.Mark):
		a := alert{ID: digest(RunFailed, e.RunID, e.Mark.At), At: e.Mark.At, RunID: e.RunID, Agent: e.Agent, Step: e.Mark.Step, Reason: e.Mark.Reason,
			Undoing: e.Mark.Kind == belay.MarkUndoing}
		o.note(RunFailed, true, func(n *observations) { n.failed.add(a) })
	case e.Kind == belay.EventBreaker && e.Route.Open:
		a := alert{ID: digest(BreakerOpened, e.Route.Route, e.Route.Since), At: e.Route.Since, Route: e.Route.Route, Failures: e.Route.Failures}
		o.note(BreakerOpened, true, func(n *observations) {
			if len(n.opened) < maxSubjects {
				n.opened[a.Route] = a
			}
		})
	case showsToolHealth(e):
		failed := e.Attempt.Class != failure.OK
		o.note(ToolFailing, failed, func(n *observations) {
			t, known := n.attempts[e.Step.Tool]
			if t.Attempts++; failed {
				t.Failures, t.cause = t.Failures+1, e.Attempt.Message
			}
			if known || len(n.attempts) < maxSubjects {
				n.attempts[e.Step.Tool] = t
			}
		})
	}
}

// mayLeaveAWrite reports whether an event can leave a run that has ended with a write in doubt.
// Besides the end itself, those are the events that an owner records after a cancellation.
func mayLeaveAWrite(e belay.Event) bool {
	if e.Kind == belay.EventMark {
		return slices.Contains([]belay.MarkKind{belay.MarkCancelled, belay.MarkFailed, belay.MarkInterrupted}, e.Mark.Kind)
	}
	return e.Kind == belay.EventAttempt && e.Attempt.Decision == belay.DecisionPause
}

// showsToolHealth picks each attempt on a tool once. The model's mistakes, checks
// and the answers of stand-ins say nothing about the tool.
func showsToolHealth(e belay.Event) bool {
	a := e.Attempt
	if a == nil || a.Check || e.Step.Kind != belay.KindTool {
		return false
	}
	if e.Kind == belay.EventStepEnded {
		return a.Class == failure.OK && e.Step.Status == belay.StepSucceeded
	}
	return a.Class != failure.OK && a.Decision != belay.DecisionCorrect
}

func (o *observer) note(event Event, urgent bool, add func(*observations)) {
	if !slices.Contains(o.events, event) {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.seen == nil {
		o.seen = &observations{opened: map[string]alert{}, attempts: map[string]tally{}}
	}
	if add(o.seen); urgent {
		select {
		case o.urgent <- struct{}{}:
		default:
		}
	}
}

// take returns the observations and forgets them.
func (o *observer) take() (taken *observations) {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken, o.seen = o.seen, nil
	return taken
}

func (o *observer) empty() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.seen == nil
}

// tally counts a tool's attempts from a time on.
type tally struct {
	Since    time.Time `json:"since"`
	Attempts int       `json:"attempts"`
	Failures int       `json:"failures,omitempty"`
	// cause is the latest failure's message. It is not stored.
	cause string
}
