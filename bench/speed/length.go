package speed

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/store/sqlite"
)

const longSteps = 10_000

// withRuntime opens a SQLite file as a new process would.
func withRuntime(ctx context.Context, file string, use func(*belay.Runtime) error) error {
	store, err := sqlite.Open(ctx, file)
	if err != nil {
		return err
	}
	defer store.Close()
	rt, err := belay.New(belay.Config{Store: store})
	if err != nil {
		return err
	}
	return use(rt)
}

// longRun makes or continues a run of longSteps steps and one more, whose body is step.
type longRun func(ctx context.Context, rt *belay.Runtime, step func(context.Context, int) (string, error)) error

func longFlow(ctx context.Context, rt *belay.Runtime, step func(context.Context, int) (string, error)) error {
	return runFlow(ctx, rt, "long", belay.Read, longSteps+1, step)
}

// longConversation has a scripted model make one call a turn, so every second step
// is a call.
func longConversation(ctx context.Context, rt *belay.Runtime, step func(context.Context, int) (string, error)) error {
	_, err := rt.Run(ctx, talkerOf(counter{last: math.MaxInt}, belay.Read, step), belay.Input{RunID: "long", Prompt: "Work."})
	return err
}

// measureLength times the early and late steps of long runs, interrupts each after
// its last, and times the way from a closed store to the next live step.
func measureLength(ctx context.Context, o options, r *report) error {
	for door, run := range map[string]longRun{"flow": longFlow, "agent": longConversation} {
		var growths []float64
		var restarts []time.Duration
		for round := range o.rounds {
			file := filepath.Join(o.dir, door+strconv.Itoa(round)+".db")
			times := map[int]time.Time{}
			var start time.Time
			for range 2 {
				runtime.GC()
				start = time.Now()
				if err := interruptAfterLast(ctx, file, run, times); err != nil {
					return fmt.Errorf("%s: %w", door, err)
				}
			}
			growths = append(growths, float64(times[longSteps].Sub(times[longSteps-100]))/float64(times[150].Sub(times[50])))
			restarts = append(restarts, times[0].Sub(start))
		}
		r.Length[door] = length{Steps: longSteps, LateToEarly: rounded(median(growths)), RestartMS: median(restarts).Milliseconds()}
	}
	return nil
}

// interruptAfterLast notes when each step is reached, with any past the last as 0.
func interruptAfterLast(ctx context.Context, file string, run longRun, times map[int]time.Time) error {
	running, interrupt := context.WithCancel(ctx)
	defer interrupt()
	err := withRuntime(ctx, file, func(rt *belay.Runtime) error {
		return run(running, rt, func(ctx context.Context, n int) (string, error) {
			result, _ := work(ctx, n)
			if n > longSteps {
				n = 0
				interrupt()
			}
			times[n] = time.Now()
			return result, running.Err()
		})
	})
	if ctx.Err() == nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return errors.Join(errors.New("the run was not interrupted"), err)
}
