package temporal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	sdk "go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay"
)

const (
	defaultConcurrency = 100
	// heartbeatInterval leaves room for a few to be lost.
	heartbeatInterval = heartbeatTimeout / 4
	// ownedRecheck is how often a run is looked at while another process owns it.
	ownedRecheck = 3 * time.Second
	// longestDrain is only a backstop: a write ends at its tool's timeout.
	longestDrain = 24 * time.Hour
)

// Work makes this process a worker for the agent's runs. When ctx ends, it lets
// writes in flight finish, leaves its runs to other workers, and returns nil.
//
// What goes wrong meanwhile, such as an outage of the store, goes to the
// client's logger.
func (f *Fleet) Work(ctx context.Context, agent *belay.Agent) error {
	if err := cmp.Or(f.validate(), agent.Validate()); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var fatal atomic.Pointer[error]
	queue := f.queueOf(agent.Name)
	w := worker.New(f.Client, queue, worker.Options{
		MaxConcurrentActivityExecutionSize: cmp.Or(f.Concurrency, defaultConcurrency),
		MaxHeartbeatThrottleInterval:       heartbeatInterval,
		WorkerStopTimeout:                  longestDrain,
		OnFatalError: func(err error) {
			fatal.CompareAndSwap(nil, &err)
			stop()
		},
	})
	w.RegisterWorkflowWithOptions(runWorkflow, workflow.RegisterOptions{Name: workflowType})
	w.RegisterActivityWithOptions(func(task context.Context, job assignment) (runState, error) {
		defer heartbeat(task)()
		task, interrupt := context.WithCancel(task)
		defer interrupt()
		defer context.AfterFunc(ctx, interrupt)()
		return f.advance(task, agent, job.RunID)
	}, activity.RegisterOptions{Name: activityType})

	if err := w.Start(); err != nil {
		return fmt.Errorf("start a worker on the task queue %q: %w", queue, err)
	}
	<-ctx.Done()
	w.Stop()
	if err := fatal.Load(); err != nil {
		return fmt.Errorf("work on the task queue %q: %w", queue, *err)
	}
	return nil
}

// heartbeat tells Temporal that the activity lives, until stop is called.
func heartbeat(task context.Context) (stop func()) {
	var beating sync.WaitGroup
	done := make(chan struct{})
	beating.Go(func() {
		for ticks := time.Tick(heartbeatInterval); ; {
			select {
			case <-ticks:
				activity.RecordHeartbeat(task)
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		beating.Wait()
	}
}

// advance is the activity. It continues the run if that is due, and otherwise does
// nothing, so it is safe to repeat.
func (f *Fleet) advance(ctx context.Context, agent *belay.Agent, runID string) (runState, error) {
	result, err := f.Runtime.Run(ctx, agent, belay.Input{RunID: runID, IfDue: true})
	switch {
	case result != nil && isOutcome(err):
		return runState{result.Status, untilDue(result)}, nil
	case errors.Is(err, belay.ErrBusy):
		return runState{belay.StatusRunning, ownedRecheck}, nil
	case ctx.Err() != nil:
		return runState{belay.StatusRunning, time.Millisecond}, nil
	}
	activity.GetLogger(ctx).Warn("The run cannot be continued for now.", "Run", runID, "Error", err)
	if errors.Is(err, belay.ErrUsage) {
		return runState{}, nil
	}
	// The error may quote the journal, so it stays out of Temporal's history.
	return runState{}, sdk.NewApplicationErrorWithOptions("the run was interrupted; the worker's log says why", "interrupted",
		sdk.ApplicationErrorOptions{Category: sdk.ApplicationErrorCategoryBenign})
}

// isOutcome reports whether err only says how a run stands.
func isOutcome(err error) bool {
	_, paused := errors.AsType[*belay.PausedError](err)
	_, failed := errors.AsType[*belay.FailedError](err)
	return err == nil || paused || failed || errors.Is(err, belay.ErrCancelled)
}

// untilDue returns the shortest wait that is not over. This machine's clock may
// be wrong, which costs a recheck: the store's decides what is due.
func untilDue(result *belay.Result) (due time.Duration) {
	for _, p := range result.Pending {
		if left := time.Until(p.Until); p.Kind == belay.PendingWaiting && left > 0 && (due == 0 || left < due) {
			due = left
		}
	}
	return due
}
