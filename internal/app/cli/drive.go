package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/internal/shell"
	"github.com/belay/belay/journal"
)

// runOptions are what run and resume have in common.
type runOptions struct {
	wait, stream, quiet bool
	// newID is set if the user has no other way to learn the run's id.
	newID   bool
	cluster cluster
}

func (o *runOptions) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.wait, "wait", false, "on a pause, wait until it is over or settled from elsewhere")
	cmd.Flags().BoolVar(&o.stream, "stream", false, "stream the model's text even if stdout is not a terminal")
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
}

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
		keyboard: bufio.NewScanner(a.env.Stdin), deferred: map[string]bool{}}

	signals, ignore := listenForSignals()
	defer ignore()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	p.OnInvalid = stop
	return supervise(inBackground(func() error { return d.run(ctx) }), signals, func() { stop(nil) }, d.announceInterruption)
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

// supervise waits for work to be done. The first signal interrupts it, and the
// second abandons it.
func supervise(done <-chan error, signals <-chan os.Signal, interrupt func(), announce func(abandoned bool)) error {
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
	return "To continue: " + d.resumption(d.input.RunID, d.cluster.given()...)
}

func (d *driver) run(ctx context.Context) (err error) {
	defer d.project.Close()
	// Only a prompt can start a run, so without one there is no store to create.
	if d.engine, err = d.openForWork(context.WithoutCancel(ctx), d.project, d.input.Prompt != ""); err != nil {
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

func (d *driver) printStatus(result *belay.Result) {
	line := d.err.paint(colourOf(result.Status), "The run "+map[belay.Status]string{
		belay.StatusPaused: "is paused", belay.StatusFailed: "failed", belay.StatusCancelled: "was cancelled",
	}[result.Status])
	if result.Status == belay.StatusFailed || result.Status == belay.StatusPaused && len(result.Pending) == 0 {
		d.err.printf("%s: %s\n", line, oneLine(result.Reason))
	} else {
		d.err.printf("%s.\n", line)
	}
}

// conclude prints how the run stands, and returns what the command ends with.
func (d *driver) conclude(ctx context.Context, result *belay.Result, err error) error {
	if cause := context.Cause(ctx); errors.Is(cause, config.ErrInvalid) && err != nil {
		return cause
	}
	if result != nil && d.json {
		if err := d.out.printJSON(result); err != nil {
			return err
		}
	}
	_, paused := errors.AsType[*belay.PausedError](err)
	_, failed := errors.AsType[*belay.FailedError](err)
	switch {
	case err == nil:
		d.progress.answer(result.Output)
		d.printCaveats(result)
		return nil
	case errors.Is(err, belay.ErrUsage), errors.Is(err, belay.ErrBusy):
		return d.engine.explain(err)
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		return exitCode(exitInterrupted)
	case errors.Is(err, journal.ErrDamaged):
		return fmt.Errorf("%w\nIf there is no backup, to give the run up: %s", err, d.command("cancel", []string{d.input.RunID}))
	case !paused && !failed && !errors.Is(err, belay.ErrCancelled):
		return fmt.Errorf("%w\n%s", err, d.howToContinue())
	}
	if !paused {
		d.printCaveats(result)
	}
	if d.printStatus(result); failed {
		d.advisePending(d.err, result)
	}
	switch tries := cmp.Or(d.project.Agent().Limits.Tries, defaultTries); {
	case d.project.where.Volatile:
		d.err.printf("%s\n", d.howToContinue())
	case failed && result.Try >= tries:
		d.err.printf("Its tries are used up. To grant another: %s\n", d.resumption(result.RunID, append(d.cluster.given(), "--force")...))
	case failed:
		d.err.printf("To try again: %s\n", d.resumption(result.RunID, d.cluster.given()...))
	case paused && d.cluster.address != "":
		d.advisePending(d.err, result)
		d.adviseWaking(result)
		d.err.printf("\nThe workers will continue it. To follow: %s\n", d.resumption(result.RunID, append(d.cluster.given(), "--wait")...))
	default:
		d.adviseNext(d.err, result)
	}
	if paused {
		return exitCode(exitPaused)
	}
	return exitCode(exitFailed)
}

// adviseWaking follows the commands that settle a pause.
func (d *driver) adviseWaking(result *belay.Result) {
	flags := d.cluster.given()
	if len(flags) == 0 || !slices.ContainsFunc(result.Pending, needsPerson) {
		return
	}
	for i, word := range flags {
		flags[i] = shell.Quote(word)
	}
	d.err.printf("  %s %s\n", d.err.paint(dim, "To wake the run at once, add:"), strings.Join(flags, " "))
}

// defaultTries is the default of [belay.Limits.Tries].
const defaultTries = 5

func (d *driver) printCaveats(result *belay.Result) {
	printCaveats(d.err, result)
	for _, warning := range result.Warnings {
		if !d.progress.noticed[warning] {
			d.warn(warning)
		}
	}
}
