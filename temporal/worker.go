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
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/journal"
)

const (
	defaultConcurrency = 100
	// heartbeatInterval leaves room for a few to be lost.
	heartbeatInterval = heartbeatTimeout / 4
	// ownedRecheck is how often a run is looked at while another process owns it.
	ownedRecheck = 3 * time.Second
	// overdueRecheck is how often a run is looked at whose wait is over by this machine's clock only.
	overdueRecheck = time.Second
	// longestDrain is only a backstop: a write ends at its tool's timeout.
	longestDrain = 24 * time.Hour
)

// Work makes this process a worker for the runs of an agent, or of a [belay.Workflow]'s. When ctx
// ends, it lets writes in flight finish, leaves its runs to other workers, and returns nil.
//
// What goes wrong meanwhile, such as an outage of the store, goes to the
// client's logger.
func (f *Fleet) Work(ctx context.Context, agent *belay.Agent) error { return f.WorkAll(ctx, agent) }

// WorkAll is [Fleet.Work] for several agents and workflows. Each has its own task queue, unless
// [Fleet.TaskQueue] names one for all.
func (f *Fleet) WorkAll(ctx context.Context, agents ...*belay.Agent) error {
	queues, err := f.byQueue(agents)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var workers sync.WaitGroup
	errs := make(chan error, len(queues))
	for queue, served := range queues {
		workers.Go(func() {
			defer stop() // A process that has lost one of its queues would hide that by going on.
			errs <- f.serve(ctx, queue, served)
		})
	}
	workers.Wait()
	for range queues {
		err = errors.Join(err, <-errs)
	}
	return err
}

// roster holds agents by name.
type roster map[string]*belay.Agent

func (f *Fleet) byQueue(agents []*belay.Agent) (map[string]roster, error) {
	if err := f.validate(); err != nil {
		return nil, err
	}
	if len(agents) == 0 {
		return nil, fmt.Errorf("%w: a worker needs at least one agent or workflow", belay.ErrUsage)
	}
	queues := map[string]roster{}
	for _, agent := range agents {
		if err := agent.Validate(); err != nil {
			return nil, err
		}
		queue := f.queueOf(agent.Name)
		if queues[queue][agent.Name] != nil {
			return nil, fmt.Errorf("%w: two agents are named %q, so their runs cannot be told apart; rename one", belay.ErrUsage, agent.Name)
		}
		if queues[queue] == nil {
			queues[queue] = roster{}
		}
		queues[queue][agent.Name] = agent
	}
	return queues, nil
}

// serve works on one task queue until ctx ends.
func (f *Fleet) serve(ctx context.Context, queue string, agents roster) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var fatal atomic.Pointer[error]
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
		return f.advance(task, agents, job.RunID)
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
func (f *Fleet) advance(ctx context.Context, agents roster, runID string) (runState, error) {
	result, err := f.runIfDue(ctx, agents, runID)
	if result != nil && (err == nil || engine.IsOutcome(err)) {
		if err = f.wakeSuccessor(ctx, result); err == nil {
			return runState{result.Status, untilDue(result)}, nil
		}
	}
	switch {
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

func (f *Fleet) runIfDue(ctx context.Context, agents roster, runID string) (*belay.Result, error) {
	switch head, err := f.head(ctx, runID); {
	case errors.Is(err, journal.ErrNotFound):
		return nil, fmt.Errorf("%w: there is no run %q in this worker's store", belay.ErrUsage, runID)
	case err != nil:
		return nil, err
	case agents[head.Label] == nil:
		return nil, fmt.Errorf("%w: run %q belongs to agent %q, which this worker does not have", belay.ErrUsage, runID, head.Label)
	default:
		return f.Runtime.Run(ctx, agents[head.Label], belay.Input{RunID: runID, IfDue: true})
	}
}

// untilDue returns the time until the first sleep ends or the first wait times out. This machine's
// clock may be wrong, which costs rechecks: the store's decides what is due.
func untilDue(result *belay.Result) (due time.Duration) {
	for _, p := range result.Pending {
		left := time.Until(p.Until)
		if left <= 0 {
			left = overdueRecheck
		}
		if !p.Until.IsZero() && (due == 0 || left < due) {
			due = left
		}
	}
	return due
}
