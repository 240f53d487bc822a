// Package sleepers measures what sleeping runs cost, and how late a worker wakes them.
package sleepers

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
	"github.com/belay/belay/store/sqlite"
)

type options struct {
	runs, concurrency int
	lead              time.Duration
}

// Main runs the command.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var o options
	spreads := []time.Duration{time.Minute, 10 * time.Second, 0}
	flags := flag.NewFlagSet("sleepers", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.IntVar(&o.runs, "runs", 10_000, "how many runs sleep")
	flags.IntVar(&o.concurrency, "concurrency", 0, "the worker's Concurrency, in place of its default")
	flags.DurationVar(&o.lead, "lead", 15*time.Second, "the time that all runs have to fall asleep")
	flags.Func("spread", "measure only runs whose times are spread evenly over this long", func(text string) (err error) {
		spreads = spreads[:1]
		spreads[0], err = time.ParseDuration(text)
		return err
	})
	if err := flags.Parse(args); err != nil {
		return err
	}
	if o.runs < 1 {
		return errors.New("--runs must be at least 1")
	}
	fmt.Fprint(stdout, "| Runs | Due within | Goroutines without them | While they sleep | Heap a run | Processor time to wake one | Earliest | Median | 99% | Latest |\n|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n")
	for _, spread := range spreads {
		m, err := measure(ctx, o, spread)
		if err != nil {
			return err
		}
		fmt.Fprintf(stdout, "| %d | %v | %d | %d | %d B | %.2f ms |", o.runs, spread, m.idle.goroutines, m.asleep.goroutines,
			max(0, m.asleep.heap-m.idle.heap)/o.runs, m.work.Seconds()*1000/float64(o.runs))
		for _, percent := range []int{0, 50, 99, 100} {
			fmt.Fprintf(stdout, " %.2f s |", m.delays[(o.runs-1)*percent/100].Seconds())
		}
		fmt.Fprintln(stdout)
	}
	return nil
}

type measurement struct {
	idle, asleep footprint
	// work is the processor time that waking them all took.
	work time.Duration
	// delays holds how long after its time each run's code went on, in ascending order.
	delays []time.Duration
}

type footprint struct{ goroutines, heap int }

// settled returns the process's footprint, once the worker has had a second to itself.
func settled() footprint {
	fewest := runtime.NumGoroutine()
	for range 10 { // A scan in progress has goroutines of its own.
		time.Sleep(100 * time.Millisecond)
		fewest = min(fewest, runtime.NumGoroutine())
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return footprint{fewest, int(memory.HeapAlloc)}
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func measure(ctx context.Context, o options, spread time.Duration) (m measurement, err error) {
	dir, err := os.MkdirTemp("", "belay-sleepers")
	if err != nil {
		return m, err
	}
	defer os.RemoveAll(dir)
	store, err := sqlite.Open(ctx, filepath.Join(dir, "belay.db"))
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	rt, err := belay.New(belay.Config{Store: store})
	if err != nil {
		return m, err
	}

	woken := make(chan time.Duration, o.runs)
	sleeper := belay.NewWorkflow("sleeper", func(ctx context.Context, flow *belay.Flow, until time.Time) (string, error) {
		err := flow.SleepUntil(ctx, until)
		if err == nil {
			woken <- time.Since(until)
		}
		return "awake", err
	})
	var worker sync.WaitGroup
	defer worker.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	worker.Go(func() {
		stop(rt.Work(ctx, belay.WorkOptions{Agents: []*belay.Agent{sleeper.Agent}, Concurrency: o.concurrency, OnError: stop}))
	})
	m.idle = settled()

	first := time.Now().Add(o.lead)
	var starters errgroup.Group
	starters.SetLimit(200)
	for i := range o.runs {
		starters.Go(func() error {
			_, _, err := sleeper.Run(ctx, rt, belay.Input{}, first.Add(spread/time.Duration(o.runs)*time.Duration(i)))
			if _, asleep := errors.AsType[*belay.PausedError](err); asleep {
				return nil
			}
			return err
		})
	}
	if err := starters.Wait(); err != nil {
		return m, err
	}
	if m.asleep = settled(); time.Now().After(first) {
		return m, errors.New("the first run was due before all had fallen asleep; raise --lead")
	}

	before := processorTime()
	for range o.runs {
		select {
		case delay := <-woken:
			m.delays = append(m.delays, delay)
		case <-ctx.Done():
			return m, context.Cause(ctx)
		}
	}
	m.work = processorTime() - before
	slices.Sort(m.delays)
	return m, nil
}
