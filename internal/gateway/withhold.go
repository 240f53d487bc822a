package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// withhold keeps back an answer that a client must not act on, and gives its calls
// results that correct the model. It reports whether the answer is withheld.
func (t *turnRequest) withhold(turn state.Turn) (bool, error) {
	if !turn.Answer.Withheld && slices.ContainsFunc(turn.Calls, t.hasBegun) {
		return false, nil
	}
	objections, reason := make([]*event.Result, len(turn.Calls)), ""
	calls := t.dialect.Calls(turn.Answer.Result.Relayed.Body.Text)
	for i, call := range turn.Calls {
		if call.Result != nil {
			continue
		}
		if objections[i] = t.object(turn, call, i < len(calls) && calls[i].Builtin); objections[i] == nil {
			continue
		}
		if reason = cmp.Or(reason, objections[i].Text); objections[i].Outcome == event.Skipped {
			reason = "it repeats a call of " + call.Tool + " that has succeeded"
		}
	}
	if !turn.Answer.Withheld {
		if reason == "" {
			return false, nil
		}
		if err := t.log.Commit(&event.Event{Type: event.Withheld, Step: turn.Answer.ID, Reason: reason}); err != nil {
			return false, err
		}
	}
	t.out.withdraw()

	x := t.host.Executor()
	for i, call := range turn.Calls {
		if call.Result != nil {
			continue
		}
		bystander := x.Reject(event.Failed, "not run, because of another call in the same answer; ask for it again if it is still needed")
		if err := x.Finish(t.ctx, call.ID, cmp.Or(objections[i], bystander)); err != nil {
			return false, err
		}
	}
	return true, t.countCorrections(t.log.Turn(turn.Answer.ID))
}

// hasBegun reports whether anything may have come of a call.
func (r *run) hasBegun(call state.Step) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return call.Exposed || call.Intent != nil || call.Attempts > 0 || call.Result != nil || call.Hold != nil || call.Approved || r.claimed[call.ID] > 0
}

// object returns the result that a call is to get in place of being served, or nil.
func (t *turnRequest) object(turn state.Turn, call state.Step, builtin bool) *event.Result {
	x := t.host.Executor()
	correct := func(format string, args ...any) *event.Result {
		return x.Reject(event.Correction, fmt.Sprintf(format, args...))
	}
	arguments, _ := x.Unseal(call.Arguments)
	value, err := schema.Parse(cmp.Or(strings.TrimSpace(arguments), "{}"))
	_, isObject := value.(map[string]any)
	switch {
	case turn.Answer.Result.Answer.Finish == model.Truncated:
		return correct("the answer was cut off at the output limit, so none of its calls was run; send less at once")
	case !builtin && !slices.Contains(t.req.Tools, call.Tool):
		result := correct(event.NoSuchTool+"%q; the tools are: %s", call.Tool, strings.Join(t.req.Tools, ", "))
		result.Invented = true
		return result
	// Some clients would repair them, and run what the model never asked for.
	case err != nil:
		return correct("the arguments are not valid JSON: %v", err)
	case !isObject:
		return correct("the arguments must be a JSON object")
	case turn.Answer.Served > 0:
		return nil
	}

	// Most tools that nobody has declared are reads, which may well be repeated. A
	// repeat is suspect only if the model may have lost track of what it did.
	tool := t.policyOf(call, "")
	declared := t.g.Declared[call.Tool] != nil
	if own := t.ownTool(call.Tool); own != nil && t.comesBack(call) {
		if t.out.position().Started {
			return nil // The executor skips it too, and that breaks no stream.
		}
		tool, declared = own, true
	}
	declared = declared || t.comesBack(call)
	if !declared && turn.Answer.Attempts == 0 && !t.unsure || tool.OnRepeat == belay.RepeatAsk {
		return nil
	}
	earlier := t.host.Repeated(t.ctx, call.ID, tool)
	if earlier == nil {
		return nil
	}
	if earlier.Route == event.InClient && !t.comesBack(call) { // What the agent reported may be an error.
		result := correct(event.NotRunAgain+" was already made, and may have had its effect. The agent reported: %s", earlier.Text)
		result.Invented = true
		return result
	}
	return &event.Result{Outcome: event.Skipped, Sealed: mask.Sealed{Text: mask.Cut(earlier.Text, step.MaxResult)}, Media: earlier.Media, Changed: true}
}

// countCorrections fails the try if too many answers in a row could not be served.
// A later try asks once more.
func (t *turnRequest) countCorrections(turn state.Turn) error {
	if t.next(turn.Answer.ID) != "" || view(t.run, func(run *state.Run) bool {
		return turn.Done() < run.TryBegan || turn.Done() < run.Stopped && run.Stopped < t.seen
	}) {
		return nil
	}
	inARow := 0
	for s := turn.Answer; s.Withheld || s.Failed(); s = t.log.Step(s.Place.After) {
		inARow++
	}
	if inARow <= t.host.Corrections() {
		return nil
	}
	return &step.Failure{Step: turn.Answer.ID, Reason: fmt.Sprintf("the model gave %d answers in a row that repeat a write or make a call that "+
		"cannot be run; `belay show` has them. Make the instructions clearer, or raise limits.corrections", inARow)}
}
