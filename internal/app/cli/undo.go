package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	core "github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/lists"
)

func (a *app) undoCommand() *cobra.Command {
	var dryRun bool
	var options runOptions
	cmd := &cobra.Command{
		Use:   "undo ID",
		Short: "Take back a run's writes, the last one first",
		Long: `Take back a run's writes, the last one first, whether the run has succeeded, has
failed or is still going. It then starts no other step, and ends as cancelled.

Exit codes: 0 all is undone, 1 something is left standing, 2 bad usage or
configuration, 3 paused, 130 interrupted.`,
		Example: `  belay undo order-17 --dry-run`,
		Args:    operands("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if dryRun {
				return a.planUndo(cmd.Context(), args[0])
			}
			return a.undo(cmd.Context(), args[0], options)
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only list what would be taken back, and what cannot be")
	options.registerQuietly(cmd)
	return cmd
}

// undoGoal is what a command wants undone.
type undoGoal struct {
	runID string
	// from and newID are set ahead of a rewind: the first step to take back, and the run that is to follow.
	from, newID string
	// again is the command that goes on after a pause.
	again string
	// reached is set to the run's result once the undoing has come to its end.
	reached *belay.Result
}

func (g *undoGoal) ask(ctx context.Context, e *engine) error {
	if g.from == "" {
		return e.Undo(asUser(ctx), g.runID)
	}
	return (*core.Engine)(e.Runtime).UndoForRewind(asUser(ctx), g.runID, g.from, g.newID)
}

// isReached reports whether a run has dealt with every write that the goal covers.
func (g *undoGoal) isReached(ctx context.Context, e *engine, agent *belay.Agent, result *belay.Result) bool {
	if result == nil || result.Status != belay.StatusCancelled || !result.Undoing {
		return false
	}
	left, err := e.PlanUndo(ctx, agent, g.runID, g.from)
	return err == nil && len(left) == 0
}

func (a *app) undo(ctx context.Context, runID string, options runOptions) error {
	goal := &undoGoal{runID: runID, again: a.command("undo", []string{runID}, options.cluster.given()...)}
	if err := a.pursue(ctx, goal, options); err != nil {
		return err
	}
	if a.json {
		if err := a.out.printJSON(goal.reached); err != nil {
			return err
		}
	}
	if len(goal.reached.Standing) > 0 {
		return exitCode(exitFailed)
	}
	return nil
}

// pursue has a run undone. It returns nil only if the goal is reached.
func (a *app) pursue(ctx context.Context, goal *undoGoal, options runOptions) error {
	run, err := a.lookUp(ctx, goal.runID)
	if err != nil {
		return err
	}
	if goal.from != "" && run.RewoundTo != "" {
		return nil // The rewind itself says why it is refused, or finishes one that was cut short.
	}
	switch run.Door {
	case belay.DoorGateway:
		return a.pursueAtGateway(ctx, goal)
	case belay.DoorFlow:
		return a.leaveToProgram(ctx, goal, options)
	default:
		options.goal = goal
		return a.drive(ctx, belay.Input{RunID: goal.runID}, options)
	}
}

// leaveToProgram marks a flow's run for undoing. Its undos are code in another program.
func (a *app) leaveToProgram(ctx context.Context, goal *undoGoal, options runOptions) error {
	r := &recorder{app: a, cluster: options.cluster}
	if err := r.cluster.complete(a); err != nil {
		return err
	}
	return a.withStore(ctx, func(e *engine) error {
		if err := goal.ask(ctx, e); err != nil {
			return err
		}
		run, err := e.Show(ctx, goal.runID)
		if err != nil {
			return err
		}
		if goal.isReached(ctx, e, nil, &run.Result) {
			goal.reached = &run.Result
			a.printUndone(goal.reached)
			return nil
		}
		if err := r.report(ctx, e, goal.runID, "Run "+goal.runID+" is marked for undoing, which only its own program can carry out."); err != nil {
			return err
		}
		if !a.json {
			a.err.printf("After that: %s\n", goal.again)
		}
		return exitCode(exitPaused)
	})
}

// lookUp returns a run as it is now.
func (a *app) lookUp(ctx context.Context, runID string) (run *belay.Timeline, err error) {
	err = a.withStore(ctx, func(e *engine) (err error) {
		run, err = e.Show(ctx, runID)
		return err
	})
	return run, err
}

// printUndone says how the undoing of a run has ended.
func (a *app) printUndone(result *belay.Result) {
	printUndos(a.err, result)
	switch undone := plural(len(result.Undone), "call"); {
	case len(result.Standing) > 0:
		a.err.printf("%s\n", a.err.paint(yellow, "The run is over, with "+undone+" undone and "+plural(len(result.Standing), "call")+" left standing."))
	case len(result.Undone) == 0:
		a.err.printf("The run is over. No call was found to take back.\n")
	default:
		a.err.printf("%s\n", a.err.paint(green, "The run is over, with "+undone+" undone."))
	}
}

// planFor lists what undoing a run would do, going by the tools of its door.
func (a *app) planFor(ctx context.Context, run *belay.Timeline) (plan []belay.PlannedUndo, err error) {
	switch run.Door {
	case belay.DoorGateway:
		return a.planGatewayUndo(ctx, run.RunID)
	case belay.DoorFlow:
		err = a.withStore(ctx, func(e *engine) (err error) {
			plan, err = e.PlanUndo(ctx, nil, run.RunID, "")
			return err
		})
		return plan, err
	default:
	}
	p, err := a.project()
	if err != nil {
		return nil, err
	}
	defer p.Close()
	e, err := openEngine(ctx, p.where, p.settings, false)
	if err != nil {
		return nil, err
	}
	defer e.close()
	p.Names = unrecorded{e.store}
	return e.PlanUndo(ctx, p.Agent(), run.RunID, "")
}

func (a *app) planUndo(ctx context.Context, runID string) error {
	run, err := a.lookUp(ctx, runID)
	if err != nil {
		return err
	}
	plan, err := a.planFor(ctx, run)
	if err != nil {
		return err
	}
	if a.json {
		return a.out.printJSON(plan)
	}
	printUndos(a.err, &run.Result)
	if len(plan) == 0 {
		a.err.printf("There is no call to take back. Nothing was changed.\n")
		return nil
	}
	would := map[belay.UndoAction]string{
		belay.UndoSend: "undo it through", belay.UndoNothing: "pass it:", belay.UndoLeave: "leave it standing:",
		belay.UndoEscalate: "pause for you:", belay.UndoSettle: "first find out whether it ran:",
	}
	a.out.table([]string{"STEP", "TOOL", "ARGUMENTS", "BELAY WOULD"}, lists.Map(plan, func(s belay.PlannedUndo) []string {
		return []string{s.Step, s.Tool, shorten(s.Arguments, 60), would[s.Action] + " " + s.Reason}
	}))
	a.err.printf("\nNothing was changed. To go ahead: %s\n", a.command("undo", []string{run.RunID}))
	return nil
}
