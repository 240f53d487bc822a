package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// ErrInterrupted means that a signal has cut the demo short.
var ErrInterrupted = errors.New("the demo was interrupted")

var errWrongLedger = errors.New("the ledger on Belay's side is wrong; please report this, with the output of belay demo --json")

// Perform plays the demo and prints it, and then calls after while the stage is still open. Given
// actorArgs, the running program must call [Act]. Perform fails if Belay's ledger is wrong.
func Perform(ctx context.Context, view View, actorArgs []string, after func(context.Context, *Stage, *Report) error) (err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A closed pipe must not end the process before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("the demo cannot find its own program: %w", err)
	}
	stage, err := Open(append([]string{self}, actorArgs...)...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stage.Close()) }()

	view.printOpening()
	scenes := 0
	report, err := stage.Play(ctx, func(scene Scene) {
		scenes++
		view.printScene(scenes, scene)
	})
	if err == nil {
		view.printLedgers(report)
		err = after(ctx, stage, report)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return ErrInterrupted
	case err == nil && !report.Correct:
		return errWrongLedger
	}
	return err
}
