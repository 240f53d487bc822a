package stats

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/model"
)

// UnknownTool stands for every name that a model made up.
const UnknownTool = "(unknown)"

// The ways in which a repeat of a write is prevented.
const (
	Skipped   = "skipped"
	Confirmed = "confirmed"
	Replayed  = "replayed"
)

// Call is what became of a tool call or a model request.
type Call struct {
	// Tool is empty for a model request.
	Tool     string
	Attempts []Attempt
	// At is the time of its latest event.
	At time.Time

	// Failed is when it first failed, and Recovered when that was made good.
	// Recovering is set if it still may be.
	Failed, Recovered             time.Time
	Recovering                    bool
	Corrected, Degraded, Repaired bool
	// Undid is set on an undo that has succeeded, to the tool whose call it has taken back.
	Undid string

	// Prevented is [Skipped], [Confirmed] or empty.
	Prevented string
	// Replayed is when an answer or a write was first taken from the journal.
	Replayed time.Time

	// Usage is that of the answer. Failed attempts have their own.
	Usage model.Usage
	// ForRecovery is set on a request that a failure caused, and Cause is the tool
	// that had it, if one did.
	ForRecovery bool
	Cause       string
}

// Tokens returns the tokens of a model request's answer, in and out.
func (c Call) Tokens() int { return c.Usage.InputTokens + c.Usage.OutputTokens }

// Routes returns the routes that the call was sent on.
func (c Call) Routes() (ids []string) {
	for _, a := range c.Attempts {
		if !slices.Contains(ids, a.Route) {
			ids = append(ids, a.Route)
		}
	}
	return ids
}

// Share returns the part of a model request that went to one model.
func (c Call) Share(route string) Call {
	share := Call{At: c.At}
	if c.Attempts[len(c.Attempts)-1].Route == route { // Its answer, if any, is this model's.
		share = c
	}
	share.Attempts = slices.DeleteFunc(slices.Clone(c.Attempts), func(a Attempt) bool { return a.Route != route })
	share.Failed = firstFailure(share.Attempts)
	if share.Failed.IsZero() && share.Corrected {
		share.Failed = c.At
	}
	share.Recovered, share.Recovering = c.Recovered, c.Recovering
	return share
}

func firstFailure(attempts []Attempt) time.Time {
	return lists.First(attempts, func(a Attempt) bool { return a.Class != failure.OK }).Ended
}

// Calls returns the calls of a run whose events have all been visited.
func (r *Reader) Calls(run *state.Run) []Call {
	steps := slices.DeleteFunc(run.Steps(), func(s state.Step) bool {
		return s.Kind() == "vetting" || s.Result != nil && (run.IsCopied(s.Done) || s.IsUndo() && s.Result.Outcome == event.Skipped)
	})
	slices.SortStableFunc(steps, func(a, b state.Step) int { return a.Asked - b.Asked })
	successes := map[string][]state.Step{}
	for _, step := range steps {
		if succeeded(run, step) {
			successes[purpose(step)] = append(successes[purpose(step)], step)
			if step.Kind() == "tool" {
				successes[UnknownTool] = append(successes[UnknownTool], step)
			}
		}
	}

	over := run.Ended()
	calls := make([]Call, len(steps))
	for i, step := range steps {
		call := r.call(run, step)
		switch {
		case call.Failed.IsZero():
		case succeeded(run, step):
			call.Recovered = call.At
		case step.Result != nil || over && step.Doubt == nil:
			later := successes[purpose(step)]
			n, _ := slices.BinarySearchFunc(later, max(step.Asked, step.Done)+1, func(s state.Step, from int) int { return s.Asked - from })
			if n < len(later) {
				call.Recovered = r.trail(later[n].ID).last
			}
		}
		call.Recovering = call.Recovered.IsZero() && !over
		calls[i] = call
	}
	return calls
}

func (r *Reader) call(run *state.Run, step state.Step) Call {
	t := r.trail(step.ID)
	call := Call{Tool: toolOf(step), Attempts: t.attempts, At: t.last, Failed: firstFailure(t.attempts)}
	turn := run.Step(state.TurnOf(step.ID))
	if call.At.IsZero() { // It has only been asked for.
		call.At = r.trail(turn.ID).last
	}
	result := step.Result
	if result == nil {
		return call
	}

	switch {
	case isRepeat(step):
		call.Prevented = Skipped
	case t.confirmed:
		call.Prevented = Confirmed
	case corrected(step), corrected(vettingOf(run, step)):
		call.Corrected, call.Failed = true, cmp.Or(call.Failed, call.At)
	// The other calls of a withheld answer have done nothing wrong.
	case step.Failed() && !turn.Withheld, vettingOf(run, step).Failed():
		call.Failed = cmp.Or(call.Failed, call.At)
	}
	call.Degraded, call.Repaired = result.Outcome == event.Degraded, result.Answer != nil && len(step.RepairsFor(result.Route)) > 0
	if step.IsUndo() && result.Outcome == event.Succeeded {
		call.Undid = step.Tool
	}
	if wrote := step.Intent != nil && !step.Intent.Repeatable && result.Outcome == event.Succeeded; wrote || result.Answer != nil {
		call.Replayed = t.replayed
	}
	if result.Answer != nil {
		call.Usage = result.Answer.Usage
		call.Cause, call.ForRecovery = causeOf(run, step)
	}
	return call
}

// purpose groups steps, so that a later success in a group counts as the recovery from an earlier failure.
func purpose(step state.Step) string {
	switch step.Kind() {
	case "tool":
		return toolOf(step)
	case "model":
		return "\x00" + state.Parent(step.ID)
	}
	return "\x00" + step.ID
}

func toolOf(step state.Step) string {
	if step.Result != nil && step.Result.Invented && !isRepeat(step) {
		return UnknownTool
	}
	if step.IsUndo() {
		return state.UndoID(step.Tool)
	}
	return step.Tool
}

// IsRepeat reports whether a step that ended so was a write that was not made again.
// The gateway words that as a correction if the earlier result may be an error.
func IsRepeat(outcome event.Outcome, text string) bool {
	return outcome == event.Skipped || outcome == event.Correction && strings.HasPrefix(text, event.NotRunAgain)
}

func isRepeat(step state.Step) bool {
	return step.Result != nil && IsRepeat(step.Result.Outcome, step.Result.Text)
}

func corrected(step state.Step) bool {
	return step.Result != nil && step.Result.Outcome == event.Correction
}

// vettingOf returns the step that has a result if this one is a rejected final answer.
func vettingOf(run *state.Run, step state.Step) state.Step { return run.Step(state.VettingID(step.ID)) }

func succeeded(run *state.Run, step state.Step) bool {
	return step.Result != nil && (step.Result.Outcome == event.Succeeded || step.Result.Outcome == event.Skipped) &&
		vettingOf(run, step).Result == nil
}

// causeOf reports whether a failure caused a model request, and which tool had it.
func causeOf(run *state.Run, request state.Step) (tool string, ok bool) {
	first := func(turn state.Turn, match func(state.Step) bool) (string, bool) {
		call := lists.First(turn.Calls, match)
		return toolOf(call), call.Begun()
	}
	switch request.Kind() {
	case "interpreter":
		numbered := request.ID[:strings.LastIndexByte(request.ID, '.')]
		return run.Step(numbered[:max(0, strings.LastIndexByte(numbered, '.'))]).Tool, true
	case "reflection":
		tool, _ = first(run.Turn(state.TurnOf(request.ID)), state.Step.Failed)
		return tool, true
	}
	before := run.Turn(run.TurnBefore(request.ID))
	tool, ok = first(before, func(call state.Step) bool { return corrected(call) || before.Answer.Withheld && isRepeat(call) })
	return tool, ok || corrected(before.Answer) || corrected(before.Vetting)
}
