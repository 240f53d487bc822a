package speed

import (
	"context"
	"crypto/rand"
	"errors"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
)

const crowdRuns = 10_000

// measureCrowd finds the peak of memory with all runs of a crowd inside their last
// step at one moment. A process's peak only rises, so the flows, which need less, go first.
func measureCrowd(ctx context.Context, o options, r *report) (err error) {
	r.Crowd = &crowd{Runs: crowdRuns}
	flowStep := gathering()
	r.Crowd.PeakMiB, err = peakOf(ctx, filepath.Join(o.dir, "flows.db"), func(ctx context.Context, rt *belay.Runtime) error {
		return runFlow(ctx, rt, rand.Text(), belay.Read, stepsInRun, flowStep)
	})
	if err != nil {
		return err
	}
	talker := talkerOf(counter{last: stepsInRun}, belay.Read, gathering())
	r.Crowd.AgentPeakMiB, err = peakOf(ctx, filepath.Join(o.dir, "agents.db"), func(ctx context.Context, rt *belay.Runtime) error {
		_, err := rt.Run(ctx, talker, belay.Input{Prompt: "Work."})
		return err
	})
	return err
}

// gathering returns a step that, as the last of its run, waits for the rest of the crowd.
func gathering() func(context.Context, int) (string, error) {
	var arrived atomic.Int64
	everyone := make(chan struct{})
	return func(ctx context.Context, n int) (string, error) {
		if n == stepsInRun {
			if arrived.Add(1) == crowdRuns {
				close(everyone)
			}
			select {
			case <-everyone:
			case <-ctx.Done():
			}
		}
		return work(ctx, n)
	}
}

// peakOf makes a crowd of runs, and returns the process's peak of resident memory in MiB.
func peakOf(ctx context.Context, file string, run func(context.Context, *belay.Runtime) error) (int, error) {
	runtime.GC()
	err := withRuntime(ctx, file, func(rt *belay.Runtime) error {
		group, ctx := errgroup.WithContext(ctx)
		for range crowdRuns {
			group.Go(func() error { return run(ctx, rt) })
		}
		return group.Wait()
	})
	var usage syscall.Rusage
	err = errors.Join(err, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	if runtime.GOOS == "darwin" { // It counts bytes there, and KiB elsewhere.
		return int(usage.Maxrss >> 20), err
	}
	return int(usage.Maxrss >> 10), err
}
