// Package temporal runs agents and workflows on a fleet of workers. Temporal hands each run to
// a worker, keeps its timers, and replaces workers that die.
//
// The journal, which all processes must share, stays the only record of what a
// run has done. Temporal is told a run's id and its status and nothing else, so
// its retries repeat no effect and add no budget.
package temporal

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

// Fleet is the workers on one journal, as seen from any process: one that
// submits runs, one that decides on them, or a worker. It is safe for concurrent
// use, and must not change once it has been used.
type Fleet struct {
	// Runtime is on the shared store. It is required.
	Runtime *belay.Runtime
	// Client is connected to Temporal. It is required, and the caller closes it.
	Client client.Client
	// TaskQueue must be served only by workers that have the same agents and the same
	// store. The default is "belay-" and the agent's name.
	TaskQueue string
	// Concurrency is how many runs a worker works on at a time, for each task queue.
	// The default is 100.
	Concurrency int
}

// callTimeout bounds a call to Temporal, with the retries of its client.
const callTimeout = 10 * time.Second

// Submit records a run as [belay.Runtime.Submit] does, and has a worker take it
// up. It does not wait for that.
//
// If Temporal cannot be told, the error comes with the result: the run is
// recorded, and waits for [Fleet.Wake] or another Submit.
func (f *Fleet) Submit(ctx context.Context, agent *belay.Agent, in belay.Input) (*belay.Result, error) {
	if err := f.validate(); err != nil {
		return nil, err
	}
	result, err := f.Runtime.Submit(ctx, agent, in)
	if err != nil || engine.HasEnded(result.Status) {
		return result, err
	}
	return result, f.signal(ctx, result)
}

// Wake has a worker look at a run now. Call it after a decision such as
// [belay.Runtime.Approve], a signal or an answer, which is otherwise noticed within
// five minutes. It hands over a run that the fleet does not have, and never starts a new try.
//
// Nobody looks at a run that has ended, so always call it after [belay.Runtime.Undo] and
// [belay.Runtime.Rewind]. For a run that was rewound, it wakes the one that has taken its place too.
func (f *Fleet) Wake(ctx context.Context, runID string) error {
	if err := f.validate(); err != nil {
		return err
	}
	timeline, err := f.Runtime.Show(ctx, runID)
	if err != nil {
		return err
	}
	if timeline.Door == belay.DoorGateway {
		return fmt.Errorf("%w: run %q was made through the gateway, so only its own program can continue it", belay.ErrUsage, runID)
	}
	if err := f.signal(ctx, &timeline.Result); err != nil {
		return err
	}
	return f.wakeSuccessor(ctx, &timeline.Result)
}

// wakeSuccessor wakes the run that has taken this one's place, if there is one in the store.
func (f *Fleet) wakeSuccessor(ctx context.Context, run *belay.Result) error {
	if run.RewoundTo == "" {
		return nil
	}
	if err := f.Wake(ctx, run.RewoundTo); !errors.Is(err, belay.ErrNotFound) {
		return err
	}
	return nil
}

// head returns what the store lists of a run.
func (f *Fleet) head(ctx context.Context, runID string) (journal.Head, error) {
	return (*engine.Engine)(f.Runtime).Shared().Store.Head(ctx, step.LogOf(runID))
}

// signal wakes the run's workflow, and starts one if the run needs it.
func (f *Fleet) signal(ctx context.Context, run *belay.Result) (err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	queue := f.queueOf(run.Agent)
	id := workflowID(queue, run.RunID)
	if engine.HasEnded(run.Status) {
		err = f.Client.SignalWorkflow(ctx, id, "", wakeSignal, nil)
		if _, gone := errors.AsType[*serviceerror.NotFound](err); gone {
			return nil
		}
	} else {
		options := client.StartWorkflowOptions{ID: id, TaskQueue: queue}
		_, err = f.Client.SignalWithStartWorkflow(ctx, id, wakeSignal, nil, options, workflowType, assignment{RunID: run.RunID})
	}
	if err != nil {
		return fmt.Errorf("run %q is recorded, but Temporal could not be told: %w", run.RunID, err)
	}
	return nil
}

func (f *Fleet) validate() error {
	switch {
	case f.Runtime == nil || f.Client == nil:
		return fmt.Errorf("%w: a Fleet needs a Runtime and a Client", belay.ErrUsage)
	case f.Concurrency < 0:
		return fmt.Errorf("%w: the concurrency cannot be negative", belay.ErrUsage)
	case len(f.TaskQueue) > maxName:
		return fmt.Errorf("%w: the task queue's name has %d bytes; the limit is %d", belay.ErrUsage, len(f.TaskQueue), maxName)
	}
	return nil
}

func (f *Fleet) queueOf(agent string) string {
	return cmp.Or(f.TaskQueue, "belay-"+agent)
}

// maxName is below the width of the columns in which Temporal keeps names.
const maxName = 200

// workflowID holds the queue, since two stores may each have a run of one id.
func workflowID(queue, runID string) string {
	id := url.PathEscape(queue) + "/" + runID
	if len(id) > maxName {
		return fmt.Sprintf("belay-%x", sha256.Sum256([]byte(id)))
	}
	return id
}
