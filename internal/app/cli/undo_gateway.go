package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/belay/belay"
)

// pursueAtGateway is [app.pursue] for a run that was made through the gateway. It sends the undos
// that the configuration has, and pauses at one that is a function of the run's program.
func (a *app) pursueAtGateway(ctx context.Context, goal *undoGoal) error {
	if err := a.withStore(ctx, func(e *engine) error { return goal.ask(ctx, e) }); err != nil {
		return err
	}
	announce := func(bool) { a.err.printf("Interrupted. To continue: %s\n", goal.again) }
	return supervise(ctx, func(ctx context.Context) error { return a.undoAtGateway(ctx, goal) }, announce)
}

func (a *app) undoAtGateway(ctx context.Context, goal *undoGoal) error {
	result, err := a.undoGatewayRun(ctx, goal.runID)
	_, paused := errors.AsType[*belay.PausedError](err)
	switch ended := result != nil && errors.Is(err, belay.ErrCancelled); {
	case ended && result.Undoing && !result.UndoCutShort:
		goal.reached = result
		for _, warning := range result.Warnings {
			a.warn(warning)
		}
		a.printUndone(result)
		return nil
	case ctx.Err() != nil:
		return exitCode(exitInterrupted)
	case errors.Is(err, belay.ErrBusy):
		a.err.printf("The run is marked for undoing, but its program is still at work. To see how that ends: %s\n", goal.again)
		return exitCode(exitPaused)
	case !paused && !ended:
		return fmt.Errorf("the run is marked for undoing, but that has not finished: %w\nTo continue: %s", err, goal.again)
	}
	if a.json {
		if err := a.out.printJSON(result); err != nil {
			return err
		}
	}
	printUndos(a.err, result)
	switch {
	case !paused:
		a.adviseNext(a.err, result)
		return exitCode(exitFailed)
	case slices.ContainsFunc(result.Pending, func(p belay.Pending) bool { return p.Kind == belay.PendingProgram }):
		if a.adviseNext(a.err, result); goal.from != "" {
			a.err.printf("The run has not been rewound yet. Once it is undone: %s\n", goal.again)
		}
	default:
		a.advisePending(a.err, result)
		a.err.printf("\nTo continue: %s\n", goal.again)
	}
	return exitCode(exitPaused)
}
