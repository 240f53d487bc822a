package notify

import (
	"slices"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
)

// maxSubjects is how many runs, routes or tools are followed by name at once.
const maxSubjects = 256

// news is what this process has seen and the store does not know yet. Its size is
// bounded, however much happens.
type news struct {
	// paused holds the ids of runs. Past maxSubjects, the journal has the rest.
	paused   []string
	failed   group
	opened   map[string]alert // by route
	attempts map[string]tally // by tool
}

// inbox takes events from runs, which it must not keep waiting.
type inbox struct {
	events []Event
	// rung has a value if there is news that cannot wait for the next sweep.
	rung chan struct{}

	mu   sync.Mutex
	news *news // nil if there is none
}

func newInbox(events []Event) *inbox { return &inbox{events: events, rung: make(chan struct{}, 1)} }

func (in *inbox) observe(e belay.Event) {
	switch {
	case e.Kind == belay.EventMark && e.Mark.Kind == belay.MarkPaused:
		in.note(RunPaused, true, func(n *news) {
			if len(n.paused) < maxSubjects {
				n.paused = append(n.paused, e.RunID)
			}
		})
	case e.Kind == belay.EventMark && e.Mark.Kind == belay.MarkFailed:
		a := alert{ID: digest(RunFailed, e.RunID, e.Mark.At), At: e.Mark.At, RunID: e.RunID, Agent: e.Agent, Step: e.Mark.Step, Reason: e.Mark.Reason}
		in.note(RunFailed, true, func(n *news) { n.failed.add(a) })
	case e.Kind == belay.EventBreaker && e.Route.Open:
		a := alert{ID: digest(BreakerOpened, e.Route.Route, e.Route.Since), At: e.Route.Since, Route: e.Route.Route, Failures: e.Route.Failures}
		in.note(BreakerOpened, true, func(n *news) {
			if len(n.opened) < maxSubjects {
				n.opened[a.Route] = a
			}
		})
	case showsToolHealth(e):
		failed := e.Attempt.Class != failure.OK
		in.note(ToolFailing, failed, func(n *news) {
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

func (in *inbox) note(event Event, urgent bool, add func(*news)) {
	if !slices.Contains(in.events, event) {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.news == nil {
		in.news = &news{opened: map[string]alert{}, attempts: map[string]tally{}}
	}
	if add(in.news); urgent {
		select {
		case in.rung <- struct{}{}:
		default:
		}
	}
}

// take returns the news and forgets it.
func (in *inbox) take() (taken *news) {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken, in.news = in.news, nil
	return taken
}

func (in *inbox) empty() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.news == nil
}

// tally counts a tool's attempts from a time on.
type tally struct {
	Since    time.Time `json:"since"`
	Attempts int       `json:"attempts"`
	Failures int       `json:"failures,omitempty"`
	// cause is the latest failure's message. It is not stored.
	cause string
}
