package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
)

// This file records the starts and exits of a run's program, as belay exec sees them. The end of
// a scope is recorded in the same way.

// Start is one life of a run's program.
type Start struct {
	// Name begins the [Request.Start] of each of its requests.
	Name string
	// From is the length of the run's log when it began.
	From int
	// scope is set if it is a [Scope], and not the whole life of a process.
	scope bool
}

// Exit is how a start has ended.
type Exit struct {
	// Failure says why it has failed, and is empty if it has not.
	Failure string
	// Interrupted is set if it was stopped from outside.
	Interrupted bool
	// Stopped is set if the program has said that no other start would help.
	Stopped bool
	// Delegated is set if the program has worked in other runs, and Unfinished names those among its
	// scopes that have not succeeded.
	Delegated  bool
	Unfinished []string
}

// Findings is what a person should hear about a start that has ended, besides the run's result.
type Findings struct {
	// Unprotected names the tools that wrote inside the program without claiming their calls.
	Unprotected []string
	// Silent is set if no model request or standalone step of this start has reached the journal.
	Silent bool
	// TextReplayed is set if this start was served a recorded answer, and no answer of the run calls
	// a tool. If the program reads its calls from the text of answers, it has made them again.
	TextReplayed bool
	// CutShort is set if this start was served only recorded answers, and never came back to the request
	// at which an earlier one stopped. It may have waited for work that died with that start.
	CutShort bool
	// Awaiting is set if the run is paused only because the program has left calls without results.
	Awaiting bool
	// OutOfTries is set if the next start needs force.
	OutOfTries bool
}

// Bypassed reports whether a run has succeeded by a start that sent it no model request. That is the
// only success that has a reason.
func Bypassed(result *belaytype.Result) bool {
	return result.Door == belaytype.DoorGateway && result.Status == belaytype.StatusSucceeded && result.Reason != ""
}

// BeginProgram readies the run for its program. If there is no use in starting that, it
// returns the run's result: the program has succeeded before, or the run is cancelled, out of
// tries or still paused. Force grants a try, and also starts a program that has [Bypassed] its run.
// Began is shown the run before the program is started.
//
// A run that is being undone has a use for its program only if that has an undo or a check to make.
func (h *Host) BeginProgram(ctx context.Context, force bool, began func(*HostedRun)) (*belaytype.Result, error) {
	enter := func() (*HostedRun, error) { return h.Enter(ctx, h.Program) }
	r, err := enter()
	if err != nil {
		return nil, err
	}
	result, err := r.beginProgram(force)
	undoing := r.Forward() != nil
	if result == nil && err == nil || undoing {
		began(r)
	}
	if r.Leave(); !undoing {
		return result, err
	}
	result, needsProgram, err := unwindAlone(ctx, enter, true)
	if needsProgram || err != nil {
		return nil, err
	}
	return result, nil
}

func (r *HostedRun) beginProgram(force bool) (*belaytype.Result, error) {
	if View(r, func(run *state.Run) bool { return run.Status == event.StatusSucceeded && run.Exited }) {
		if result := r.result(); !force || !Bypassed(result) {
			return result, nil
		}
	}
	return r.begin(force)
}

// begin has the run go on for a new start, or returns the result that keeps it from that.
func (r *HostedRun) begin(force bool) (*belaytype.Result, error) {
	err := r.reviewPause()
	if err == nil {
		err = r.reopen(true, force)
	}
	if err = r.Halt(err); !IsOutcome(err) {
		return nil, err
	}
	result := r.result()
	if failed, ok := errors.AsType[*belaytype.FailedError](err); ok {
		result.Reason = failed.Reason
	}
	return result, nil
}

// EndProgram shuts the host down, and records that the program of a run has exited.
func (h *Host) EndProgram(ctx context.Context, runID string, start Start, exit Exit) (*belaytype.Result, Findings, error) {
	h.Shutdown()
	enter := func() (*HostedRun, error) { return h.enterLast(ctx, runID) }
	r, err := enter()
	if err != nil {
		return nil, Findings{}, err
	}
	result, found, err := r.endStart(start, exit)
	if r.Leave(); err == nil && result.Undoing {
		result, _, err = unwindAlone(ctx, enter, true)
	}
	return result, found, err
}

// enterLast is [Host.Enter] for the work that must still be done once the host has been shut down.
func (h *Host) enterLast(ctx context.Context, runID string) (*HostedRun, error) {
	last := &Host{HostConfig: h.HostConfig, engine: h.engine, runs: map[string]*ownership{}, folds: h.folds, clients: h.clients, ctx: ctx}
	return last.Enter(ctx, runID)
}

// endStart records the end of a start. If the run is then being undone, that is for the caller to carry on.
func (r *HostedRun) endStart(start Start, exit Exit) (*belaytype.Result, Findings, error) {
	found := View(r, start.findings)
	found.Silent = found.Silent && !exit.Delegated
	err := r.Forward()
	if err == nil {
		err = r.Halt(r.recordExit(start, exit, found))
	}
	if r.Forward() != nil {
		return r.result(), Findings{}, nil
	}
	if err != nil && !IsOutcome(err) {
		return nil, Findings{}, err
	}
	run := View(r, (*state.Run).Copy)
	found.Awaiting, found.OutOfTries = run.Status == event.StatusPaused && run.Exited, turn.OutOfTries(run, r.limits) != ""
	return r.result(), found, nil
}

// owns reports whether this start sent the last request to the exchange of a turn.
func (s Start) owns(run *state.Run, turnID string) bool {
	exchange := run.Gateway.Exchanges[run.Step(turnID).Exchange]
	return exchange.Requested && strings.HasPrefix(exchange.Start, s.Name)
}

func (s Start) findings(run *state.Run) Findings {
	index := run.Gateway
	found := Findings{Silent: true}
	found.Unprotected = slices.DeleteFunc(slices.Sorted(maps.Keys(index.Wrote)), func(tool string) bool { return index.Claimed[tool] && !index.Unclaimed[tool] })
	var replayed, asked, native, leftBehind bool
	for n := 1; n <= index.Turns; n++ {
		id := strconv.Itoa(n)
		t := run.Turn(id)
		if t.Answer.Standalone() {
			found.Silent = found.Silent && !strings.HasPrefix(t.Answer.Claim.Start, s.Name)
			native, asked = true, asked || t.Answer.Done >= s.From
			continue
		}
		found.Silent = found.Silent && !s.owns(run, id)
		replayed = replayed || t.Answer.Served >= s.From && t.Answer.Result != nil && t.Answer.Done < s.From
		asked = asked || t.Answer.Done >= s.From
		leftBehind = leftBehind || index.Unanswered[id] && !s.owns(run, id)
		// A forced call only carries typed output, so it does not show how the program calls its tools.
		native = native || slices.ContainsFunc(t.Calls, func(call state.Step) bool { return !call.Forced })
	}
	found.TextReplayed, found.CutShort = replayed && !native, replayed && !asked && leftBehind
	return found
}

func (r *HostedRun) recordExit(start Start, exit Exit, found Findings) error {
	awaited, err := r.reviewOpenCalls(start, exit.Failure == "" && !exit.Interrupted && r.status() == event.StatusRunning)
	run, err := View(r, (*state.Run).Copy), cmp.Or(err, r.heedTripwire())
	end := &event.Event{Type: event.Ended, Status: event.StatusFailed, Exited: true, Tries: r.limits.Tries}
	if start.scope {
		end.Scope = start.Name
	}
	switch failed, isFailure := errors.AsType[*step.Failure](err); {
	case err != nil && !isFailure && !IsOutcome(err) && !errors.Is(err, step.ErrPaused):
		return err
	case run.Status == event.StatusFailed && !exit.Interrupted: // Some frameworks print the error that stopped them, and exit 0.
		end.Reason = run.Reason
	case run.Status != event.StatusRunning:
		return nil
	case isFailure:
		end.Step, end.Reason = failed.Step, r.masker.All(failed.Reason)
	case err != nil:
		return err
	case exit.Interrupted:
		end = &event.Event{Type: event.Interrupted}
	case exit.Failure != "":
		end.Reason = r.x.ErrorText(exit.Failure)
	case len(awaited) > 0:
		end = &event.Event{Type: event.Paused, Exited: true,
			Reason: fmt.Sprintf("the program exited without a result for %s; start it again to go on", strings.Join(awaited, ", "))}
	case len(exit.Unfinished) > 0: // If this run succeeded, the program would never be started to finish them.
		end = &event.Event{Type: event.Paused, Exited: true, Reason: r.x.ErrorText(fmt.Sprintf(
			"the program exited, but some of its runs have not succeeded; start it again to go on with %q", exit.Unfinished))}
	case found.CutShort:
		end.Reason = "the program was served only recorded answers, and exited without coming back to the request at which an earlier " +
			"start had stopped, so its work may be half done; under this run id, have it continue its own conversation or give it a new prompt"
	default:
		// A program that went around the gateway has done its work all the same, and nothing would keep
		// it from doing that again. So its run is over, and no scheduler's retry starts it.
		if found.Silent && start.scope {
			end.Reason = "its scope ended without an error, but no model request or step went through Belay"
		} else if found.Silent {
			end.Reason = "the program exited with status 0, but no model request of it went through Belay"
		}
		if err := r.warnOfUnreplayed(start); err != nil {
			return err
		}
		return r.succeed(end, step.NotCancelled)
	}
	if end.Status == event.StatusFailed && r.undoesFailures() && r.failsForGood(start, exit) {
		return r.undoAfter(end.Reason)
	}
	return r.log.CommitIf(step.NotCancelled, end)
}

// reviewOpenCalls deals with the calls that have no result when the program exits, and names those
// that keep the run from succeeding.
//
// A program that exits cleanly with a call out may only have stopped for an approval of its own, and
// bring the result at any later start. For any other call that is out, no result will come.
func (r *HostedRun) reviewOpenCalls(start Start, clean bool) (awaited []string, err error) {
	var errs []error
	for _, call := range View(r, (*state.Run).Open) {
		held := call.Tool != "" && call.Served > 0 &&
			(call.Parked || View(r, func(run *state.Run) bool { return start.owns(run, state.TurnOf(call.ID)) }))
		switch {
		case clean && call.Forced: // It only carries typed output.
		case call.InFlight && call.Claimed(), call.Exposed && (!clean || !held) && !r.madeByGateway(call):
			errs = append(errs, r.presumeLost(call.ID))
		}
		if now := r.Step(call.ID); now.Result == nil && !call.Forced && (now.MayHaveRun() || now.Suspended && now.Standalone() || held && r.toolOf(call).Effect != belaytype.Read) {
			awaited = append(awaited, fmt.Sprintf("step %s (%s)", call.ID, call.Tool))
		}
	}
	return awaited, firstStop(errs)
}
