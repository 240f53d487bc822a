package server

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/belay/belay"
)

// submitPatience is how long a start waits for the run's session.
const submitPatience = 2 * time.Second

var errClosing = refusef(http.StatusServiceUnavailable, "Belay is shutting down; try again when it is back")

// runner starts an agent's runs, and continues them as they fall due.
type runner struct {
	APIConfig
	closed  <-chan struct{}
	stop    context.CancelFunc
	working sync.WaitGroup
}

func newRunner(config APIConfig) *runner {
	ctx, stop := context.WithCancel(context.Background())
	r := &runner{APIConfig: config, closed: ctx.Done(), stop: stop}
	if len(config.Agent.Models) > 0 {
		r.working.Go(func() {
			if err := r.Runtime.Work(ctx, belay.WorkOptions{Agents: []*belay.Agent{r.Agent}, Concurrency: r.Concurrency, OnError: r.report}); err != nil {
				r.report(err)
			}
		})
	}
	return r
}

func (r *runner) close() {
	r.stop()
	r.working.Wait()
}

// start records a run as due, and returns it as it stands.
func (r *runner) start(ctx context.Context, in belay.Input) (*belay.Result, error) {
	select {
	case <-r.closed:
		return nil, errClosing
	default:
	}
	// If it was a twin of this request that got in the way, asking again finds its run.
	for range 2 {
		patient, cancel := context.WithTimeout(ctx, submitPatience)
		result, err := r.Runtime.Submit(patient, r.Agent, in)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return result, err
		}
	}
	if in.Session != "" {
		return nil, refusef(http.StatusConflict, "session %q is busy with another run; start this one when that has ended", in.Session)
	}
	return nil, refusef(http.StatusServiceUnavailable, "run %q could not be recorded in time; try again with this run_id", in.RunID)
}

func (r *runner) report(err error) {
	if r.Log != nil {
		r.Log(r.Secrets.Known(err.Error()))
	}
}
