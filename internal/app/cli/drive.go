package cli

import (
	"bufio"
	"cmp"
	"context"
	"iter"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

// runOptions are what the commands that work on a run have in common.
type runOptions struct {
	wait, stream, quiet bool
	// newID is set if the user has no other way to learn the run's id.
	newID   bool
	cluster cluster
	// goal is set if the run is to be undone.
	goal *undoGoal
	// chats is set if each line of stdin makes a run.
	chats bool
}

func (o *runOptions) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.stream, "stream", false, "stream the model's text even if stdout is not a terminal")
	o.registerQuietly(cmd)
}

// registerQuietly is for a command in which no model speaks.
func (o *runOptions) registerQuietly(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.wait, "wait", false, "on a pause, wait until it is over or settled from elsewhere")
	cmd.Flags().BoolVarP(&o.quiet, "quiet", "q", false, "show no progress")
	o.cluster.register(cmd, "have workers do the run,")
}

// driver takes one run as far as it goes.
type driver struct {
	*app
	runOptions
	project  *project
	engine   *engine
	progress *progress
	input    belay.Input
	keyboard *bufio.Scanner
	// deferred holds the steps that the person has left for later.
	deferred map[string]bool
	// current holds the driver of the run in progress, which between the lines of a chat is nil.
	current *atomic.Pointer[driver]
}

type runStream = func(context.Context, *belay.Agent, belay.Input) iter.Seq2[belay.Event, error]

func (a *app) drive(ctx context.Context, in belay.Input, options runOptions) error {
	if options.stream && a.json {
		return usagef("--json prints one object and nothing else, so it can't go with --stream")
	}
	if err := options.cluster.complete(a); err != nil {
		return err
	}
	p, err := a.project()
	if err != nil {
		return err
	}
	in.State = p.State
	d := &driver{app: a, runOptions: options, project: p, input: in, progress: a.newProgress(options),
		keyboard: bufio.NewScanner(a.env.Stdin), deferred: map[string]bool{}, current: new(atomic.Pointer[driver])}
	if !d.chats {
		d.current.Store(d)
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	p.OnInvalid = stop
	return supervise(ctx, d.run, func(abandoned bool) {
		if running := d.current.Load(); running != nil {
			running.announceInterruption(abandoned)
		}
	})
}

func (d *driver) announceInterruption(abandoned bool) {
	what := "Interrupted. Any write in flight is finishing first; Ctrl-C again stops at once."
	switch {
	case d.cluster.address != "":
		what = "No longer following the run. If it was submitted, the workers go on with it."
	case abandoned:
		what = "Stopped at once. If a write was in flight, its outcome is unknown until the run is continued."
	}
	d.progress.announce(what, d.howToContinue())
}

// listenForSignals catches those that ask the process to end.
func listenForSignals() (signals <-chan os.Signal, stop func()) {
	caught, stop := catchSignals(syscall.SIGHUP)
	signal.Notify(caught, os.Interrupt, syscall.SIGTERM) // Even if ignored, as in a script's background job.
	return caught, stop
}

func inBackground(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- bug(cause)
			}
		}()
		done <- work()
	}()
	return done
}

// supervise runs work. The first signal ends its context, and the second abandons it.
func supervise(ctx context.Context, work func(context.Context) error, announce func(abandoned bool)) error {
	signals, ignore := listenForSignals()
	defer ignore()
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	done := inBackground(func() error { return work(ctx) })
	for interrupted := false; ; {
		select {
		case err := <-done:
			return err
		case received := <-signals:
			// A closing terminal and its shell may each send a hangup.
			if interrupted && received == syscall.SIGHUP {
				continue
			}
			if interrupted {
				// A stream that nobody reads must not hold up the exit.
				within(lastWords, func() { announce(true) })
				return exitCode(exitInterrupted)
			}
			interrupted = true
			interrupt()
			within(lastWords, func() { announce(false) })
		}
	}
}

const lastWords = time.Second

// within runs f, and waits for it no longer than limit.
func within(limit time.Duration, f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	select {
	case <-done:
	case <-time.After(limit):
	}
}

func (d *driver) howToContinue() string {
	if d.project.where.Volatile {
		return "The store is in memory, so the run can't be continued."
	}
	if d.goal != nil {
		return "To continue: " + d.goal.again
	}
	return "To continue: " + d.resumption(d.input.RunID, d.cluster.given()...)
}

func (d *driver) run(ctx context.Context) (err error) {
	defer d.project.Close()
	// Only a prompt can start a run, so without one there is no store to create.
	if d.engine, err = d.openForWork(context.WithoutCancel(ctx), d.project, d.input.Prompt != "" || d.chats); err != nil {
		return err
	}
	defer d.engine.close()
	d.project.Names = d.engine.store
	stream := d.engine.Stream
	if d.cluster.address != "" {
		fleet, err := d.cluster.join(ctx, d.app, d.engine, nil)
		if ctx.Err() != nil {
			return exitCode(exitInterrupted)
		} else if err != nil {
			return err
		}
		defer fleet.Client.Close()
		stream = fleet.Stream
	}
	if d.goal != nil {
		// Planning refuses a run that belongs to another agent, before anything is recorded.
		if _, err := d.engine.PlanUndo(ctx, d.project.Agent(), d.goal.runID, d.goal.from); err != nil {
			return err
		}
		if err := d.goal.ask(ctx, d.engine); err != nil {
			return err
		}
	}
	if d.chats {
		return d.chat(ctx, stream)
	}
	return d.follow(ctx, stream)
}

// follow works on the run until it ends, or pauses and cannot be settled here.
func (d *driver) follow(ctx context.Context, stream runStream) (err error) {
	if !d.quiet || d.newID {
		d.err.printf("%s %s\n", d.err.paint(dim, "run"), oneLine(d.input.RunID))
	}
	// Workers may fail the run at any moment, so only the first round submits it.
	for in := d.input; ; in.Force, in.IfDue = false, d.cluster.address != "" {
		var result *belay.Result
		for event, failure := range stream(ctx, d.project.Agent(), in) {
			d.progress.show(event)
			result, err = event.Result, failure
		}
		if result == nil || result.Status != belay.StatusPaused || ctx.Err() != nil {
			return d.conclude(ctx, result, err)
		}
		if settled, failure := d.settle(ctx, result); failure != nil || !settled {
			return d.conclude(ctx, result, cmp.Or(failure, err))
		}
		// If another process has taken the run to a failure, going on would spend a try.
		if now, err := d.engine.Show(ctx, in.RunID); err == nil && now.Status == belay.StatusFailed {
			return d.conclude(ctx, &now.Result, &belay.FailedError{RunID: now.RunID, Reason: now.Reason})
		}
	}
}

// settle tries to end a pause, and reports whether the run can go on.
func (d *driver) settle(ctx context.Context, result *belay.Result) (bool, error) {
	switch {
	case d.wait:
		d.printStatus(result)
		d.advisePending(d.err, result)
		d.adviseWaking(result)
		d.err.printf("\nWaiting. Ctrl-C leaves the run paused.\n")
		return true, d.await(ctx, result)
	case isTerminal(d.env.Stdin) && d.err.terminal && !d.json && inForeground(d.env.Stdin):
		return d.ask(ctx, result)
	}
	return false, nil
}
