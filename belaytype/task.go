package belaytype

import (
	"cmp"
	"time"

	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/route"
)

// Task describes a step of a flow. Its fields mean what those of a [Tool] do, but
// its name is any printable text up to 200 bytes.
type Task struct {
	Name    string
	Effect  Effect
	Timeout time.Duration
	Retry   Retry
	// Check and OnceBy get the step's input as their arguments.
	Check       route.Route
	FoundWhen   func(result string) bool
	SettleAfter time.Duration
	KeyTTL      time.Duration
	OnceBy      []string
	// OnceByStrict fails the step if its OnceBy value has had its success with other input.
	// Without it, the step gets the earlier result, and the run a warning.
	OnceByStrict bool
	// NeedsApproval pauses the run before the step. A denial is a [*StepError].
	NeedsApproval   bool
	ApprovalExpires time.Duration
	OnExhausted     Exhausted
	OnPermanent     Exhausted
	// Undo gets the step's input and its result.
	Undo *Undo
}

// Validate reports the first thing that would keep the task from being made safely. The
// error matches belay.ErrUsage.
func (t *Task) Validate() error {
	if err := cmp.Or(refuse.BadID("name", t.Name), TaskTool(t, nil).validatePolicy()); err != nil {
		return refuse.Usagef("step %q: %w", t.Name, err)
	}
	return nil
}
