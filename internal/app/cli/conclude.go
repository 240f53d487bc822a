package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/app/advice"
	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/internal/shell"
	"github.com/belay/belay/journal"
)

func (d *driver) printStatus(result *belay.Result) {
	line := d.err.paint(colourOf(result.Status), "The run "+map[belay.Status]string{
		belay.StatusPaused: "is paused", belay.StatusFailed: "failed", belay.StatusCancelled: "was cancelled",
	}[result.Status])
	switch {
	case result.Status == belay.StatusCancelled && (result.RewoundTo != "" || result.Undoing && !result.UndoCutShort):
		d.err.printf("%s: %s\n", d.err.paint(red, "The run is over"), oneLine(result.Reason))
	case result.Status == belay.StatusFailed || result.Status == belay.StatusPaused && len(result.Pending) == 0:
		d.err.printf("%s: %s\n", line, oneLine(result.Reason))
	default:
		d.err.printf("%s.\n", line)
	}
}

// conclude prints how the run stands, and returns what the command ends with.
func (d *driver) conclude(ctx context.Context, result *belay.Result, err error) error {
	if cause := context.Cause(ctx); errors.Is(cause, config.ErrInvalid) && err != nil {
		return cause
	}
	if d.goal != nil && d.goal.isReached(ctx, d.engine, d.project.Agent(), result) {
		d.goal.reached = result
		d.printWarnings(result)
		d.printUndone(result)
		return nil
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
	case errors.Is(err, journal.ErrDamaged) && d.input.Session != "": // The damage may be in the session, or in any of its runs.
		return fmt.Errorf("%w\nIf there is no backup, go on in another session, and give up a damaged run with belay cancel", err)
	case errors.Is(err, journal.ErrDamaged):
		return fmt.Errorf("%w\nIf there is no backup, to give the run up: %s", err, d.command("cancel", []string{d.input.RunID}))
	case !paused && !failed && !errors.Is(err, belay.ErrCancelled):
		return fmt.Errorf("%w\n%s", err, d.howToContinue())
	}
	if !paused {
		d.printCaveats(result)
	}
	printUndos(d.err, result)
	if d.printStatus(result); failed {
		d.advisePending(d.err, result)
	}
	switch {
	case d.project.where.Volatile:
		d.err.printf("%s\n", d.howToContinue())
	case failed:
		printNext(d.err, d.adviser(result.Agent, d.cluster.given()...).Next(result, advice.Presence{}))
	case paused && d.goal != nil:
		d.advisePending(d.err, result)
		d.adviseWaking(result)
		d.err.printf("\n%s\n", d.howToContinue())
	case paused && d.cluster.address != "":
		d.advisePending(d.err, result)
		d.adviseWaking(result)
		d.err.printf("\nThe workers will continue it. To follow: %s\n", d.resumption(result.RunID, append(d.cluster.given(), "--wait")...))
	default:
		d.adviseNext(d.err, result)
	}
	if failed && !result.Undoing && !d.project.where.Volatile && slices.ContainsFunc(d.project.Agent().Tools, func(t *belay.Tool) bool { return belaytype.UndoTool(t) != nil }) {
		d.err.printf("To see what can be undone instead: %s\n", d.command("undo", []string{result.RunID}, "--dry-run"))
	}
	if paused {
		return exitCode(exitPaused)
	}
	return exitCode(exitFailed)
}

// adviseWaking follows the commands that settle a pause.
func (d *driver) adviseWaking(result *belay.Result) {
	flags := d.cluster.given()
	if len(flags) == 0 || !slices.ContainsFunc(result.Pending, needsCommand) {
		return
	}
	for i, word := range flags {
		flags[i] = shell.Quote(word)
	}
	d.err.printf("  %s %s\n", d.err.paint(dim, "To wake the run at once, add:"), strings.Join(flags, " "))
}

func (d *driver) printCaveats(result *belay.Result) {
	d.err.paragraph("Cost: ", dim, costOf(result.Cost), 0)
	printCaveats(d.err, result)
	d.printWarnings(result)
}

func (d *driver) printWarnings(result *belay.Result) {
	for _, warning := range result.Warnings {
		if !d.progress.noticed[warning] {
			d.warn(warning)
		}
	}
}
