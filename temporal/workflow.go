package temporal

import (
	"time"

	sdk "go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
)

// These names, the two types below and the workflow's order of commands are in
// the histories of open workflows. Change them only under workflow.GetVersion.
const (
	workflowType = "belay.run"
	activityType = "belay.continue"
	wakeSignal   = "wake"
)

// assignment is the input of the workflow and of its activity.
type assignment struct {
	RunID string `json:"run_id"`
	// Recheck is the present interval between looks at the run, passed on to a new history.
	Recheck time.Duration `json:"recheck,omitempty"`
}

// runState is the state in which a worker has left the run.
type runState struct {
	// Status is empty if the run is not in the worker's store, or not its agent's.
	Status belay.Status `json:"status"`
	// Due is how soon there may be work, or zero if only a person can bring some.
	Due time.Duration `json:"due,omitempty"`
}

const (
	// heartbeatTimeout matches the stores' leases: by the time a silent worker is
	// replaced, its run can be taken.
	heartbeatTimeout = 10 * time.Second
	// A run that nobody wakes is looked at after firstRecheck, then half as often
	// each time, down to every lastRecheck.
	firstRecheck = 2 * time.Second
	lastRecheck  = 5 * time.Minute
	// looksPerHistory keeps a history to a few hundred events.
	looksPerHistory = 20
	// mostRefusals in a row take about an hour.
	mostRefusals = 20
)

// runWorkflow runs the activity again and again until the run ends. It keeps nothing
// that the journal doesn't know, and a signal only asks for another look at the run.
// Signals may therefore merge. Those that are unread when the workflow continues as
// new are not missed either, because the new history starts with a look.
func runWorkflow(ctx workflow.Context, job assignment) (belay.Status, error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		// The run's own limits bound its work.
		StartToCloseTimeout: 365 * 24 * time.Hour,
		HeartbeatTimeout:    heartbeatTimeout,
		RetryPolicy:         &sdk.RetryPolicy{InitialInterval: time.Second, MaximumInterval: heartbeatTimeout},
	})
	wakes := workflow.GetSignalChannel(ctx, wakeSignal)
	for looks, refusals := 1, 0; ; looks++ {
		for wakes.ReceiveAsync(nil) {
			job.Recheck = 0
		}
		var now runState
		if err := workflow.ExecuteActivity(ctx, activityType, assignment{RunID: job.RunID}).Get(ctx, &now); err != nil {
			return "", err
		}
		if refusals++; now.Status != "" {
			refusals = 0
		}
		switch {
		case wakes.Len() > 0:
			// It may be newer than the look: a failed run may have a new try.
		case refusals >= mostRefusals:
			return "", sdk.NewNonRetryableApplicationError("no worker on this task queue has the run's store and agent", "refused", nil)
		case now.Status != "" && engine.HasEnded(now.Status):
			return now.Status, nil
		default:
			job.Recheck = min(max(2*job.Recheck, firstRecheck), lastRecheck)
			wait := job.Recheck
			if now.Due > 0 {
				wait = min(wait, now.Due)
			}
			if _, err := workflow.AwaitWithTimeout(ctx, wait, func() bool { return wakes.Len() > 0 }); err != nil {
				return "", err
			}
		}
		if looks >= looksPerHistory || workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			return "", workflow.NewContinueAsNewError(ctx, workflowType, job)
		}
	}
}
