package cli

import (
	"context"
	"os"
	"os/user"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

// recorder is what the commands that decide on a run have in common.
type recorder struct {
	*app
	cluster cluster
}

// asUser has the decisions that are made with ctx journaled as those of whoever runs
// the command.
func asUser(ctx context.Context) context.Context {
	name := "uid " + strconv.Itoa(os.Getuid()) // A container's user may have no name.
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname()
	return belay.WithSource(ctx, "cli "+join("@", name, host))
}

// withFlags adds the flags that all of them take.
func (r *recorder) withFlags(cmd *cobra.Command) *cobra.Command {
	r.cluster.register(cmd, "then wake the run")
	return cmd
}

// record makes a decision on a run, and says what is left to do.
func (r *recorder) record(ctx context.Context, runID, done string, decide func(*engine) error) error {
	if err := r.cluster.complete(r.app); err != nil {
		return err
	}
	return r.withStore(ctx, func(e *engine) error {
		if err := decide(e); err != nil {
			return err
		}
		return r.report(ctx, e, runID, done)
	})
}

// report follows a decision that has been recorded.
func (r *recorder) report(ctx context.Context, e *engine, runID, done string) error {
	timeline, err := e.Show(ctx, runID)
	if err != nil {
		return err
	}
	if !r.json {
		r.err.printf("%s\n", oneLine(done))
	}
	onFleet := r.cluster.address != "" && timeline.Door != belay.DoorGateway // Workers run no gateway.
	if onFleet {
		// The decision stands, so the command has not failed.
		if err := r.wake(ctx, e, runID); err != nil {
			r.warn(r.secrets.Known(err.Error()) + "; workers that have the run will notice within five minutes")
		}
	}
	switch {
	case r.json:
		return r.out.printJSON(timeline.Result)
	case onFleet && timeline.Door == belay.DoorAgent && timeline.Status == belay.StatusPaused:
		r.advisePending(r.err, &timeline.Result)
		r.err.printf("To follow: %s\n", r.resumption(runID, r.cluster.given()...))
	default:
		next := r.nextOf(ctx, e, timeline, r.cluster.given()...)
		if next != nil && len(timeline.Pending)+len(next.Settle) == 0 {
			printNext(r.err, next)
		} else {
			r.printAdvice(r.err, &timeline.Result, next)
		}
	}
	return nil
}

func (r *recorder) wake(ctx context.Context, e *engine, runID string) error {
	fleet, err := r.cluster.join(ctx, r.app, e, nil)
	if err != nil {
		return err
	}
	defer fleet.Client.Close()
	return fleet.Wake(ctx, runID)
}
