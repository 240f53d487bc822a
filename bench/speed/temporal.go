package speed

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"golang.org/x/sync/errgroup"

	"github.com/belay/belay/internal/testkit/devserver"
)

// onTemporal measures Temporal's development server, which keeps its database in
// memory. Its thousand runs would take minutes to finish, so the steps are counted
// for a while and the server is then ended.
func onTemporal(ctx context.Context, o options, r *report) error {
	for _, crowd := range crowds {
		if !o.wants(strconv.Itoa(crowd), "1", "64", "1000") {
			continue
		}
		rate, err := activitiesPerSecond(ctx, crowd, 2*o.slice)
		if err != nil {
			return err
		}
		fmt.Fprintf(o.log, "Temporal's development server, %d at once: %.0f steps a second\n", crowd, rate)
		r.Temporal[strconv.Itoa(crowd)] = math.Round(rate)
	}
	return nil
}

func temporalWorkflow(ctx workflow.Context) error {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Hour})
	for n := range stepsInRun {
		var result string
		if err := workflow.ExecuteActivity(ctx, "work", n).Get(ctx, &result); checkResult(result, err) != nil {
			return checkResult(result, err)
		}
	}
	return nil
}

func activitiesPerSecond(ctx context.Context, crowd int, window time.Duration) (float64, error) {
	server, err := devserver.Start()
	if err != nil {
		return 0, err
	}
	defer server.Close()
	var steps atomic.Int64
	w := worker.New(server.Client, "speed", worker.Options{MaxConcurrentActivityTaskPollers: 16, MaxConcurrentWorkflowTaskPollers: 16})
	w.RegisterWorkflow(temporalWorkflow)
	w.RegisterActivityWithOptions(func(ctx context.Context, n int) (string, error) {
		steps.Add(1)
		return work(ctx, n)
	}, activity.RegisterOptions{Name: "work"})
	if err := w.Start(); err != nil {
		return 0, err
	}
	defer w.Stop()

	running, stop := context.WithCancel(ctx)
	defer stop()
	group, running := errgroup.WithContext(running)
	// Counting begins once the whole crowd has started.
	started := make(chan struct{}, crowd)
	for range crowd {
		group.Go(func() error {
			for first := true; ; first = false {
				run, err := server.Client.ExecuteWorkflow(running, client.StartWorkflowOptions{ID: rand.Text(), TaskQueue: "speed"}, temporalWorkflow)
				if first {
					started <- struct{}{}
				}
				if err == nil {
					err = run.Get(running, nil)
				}
				if err != nil {
					return err
				}
			}
		})
	}
	for range crowd {
		<-started
	}
	before := steps.Load()
	select {
	case <-running.Done():
		return 0, group.Wait()
	case <-time.After(window):
	}
	rate := float64(steps.Load()-before) / window.Seconds()
	stop()
	_ = group.Wait() // All of them were just cancelled.
	return rate, nil
}
