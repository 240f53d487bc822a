package engine

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/refuse"
)

// A slot is a call that has been served to a client, seen from the side of the client that comes
// back to make it. Such a client sends only a tool's name and arguments, and so claims a slot.

// ClaimSlot returns the slot that a call is for, or a step that has not begun if none fits. It
// prefers the latest turn of each exchange, and there a slot that nobody has claimed yet. A slot
// in an earlier turn can only be replayed.
func (r *HostedRun) ClaimSlot(fits func(state.Step) bool) state.Step {
	unfit := func(s state.Step) bool { return s.Served == 0 || s.Tool == "" || !fits(s) }
	current := slices.DeleteFunc(View(r, func(run *state.Run) (calls []state.Step) {
		for _, id := range slices.Sorted(maps.Values(run.Gateway.Current)) {
			calls = append(calls, run.Turn(id).Calls...)
		}
		return calls
	}), unfit)
	if len(current) == 0 {
		for _, slot := range slices.Backward(View(r, (*state.Run).Steps)) {
			if slot.Result != nil && !unfit(slot) {
				return slot
			}
		}
		return state.Step{}
	}

	// A finished call that has been served again is claimed for its result. An equal slot from before
	// that is one whose answer never arrived, and to run it would repeat the call.
	replayed := 0
	for _, s := range current {
		if s.Result != nil && s.Served > s.Done {
			replayed = max(replayed, s.Served)
		}
	}
	current = slices.DeleteFunc(current, func(s state.Step) bool { return s.Served < replayed })

	r.mu.Lock()
	defer r.mu.Unlock()
	rank := func(s state.Step) int {
		switch {
		case s.Result != nil:
			return 3
		case r.claims[s.ID] > 0 || s.InFlight:
			return 2
		case s.Doubt != nil || s.Hold != nil:
			return 1
		}
		return 0
	}
	slot := slices.MinFunc(current, func(a, b state.Step) int {
		return cmp.Or(rank(a)-rank(b), r.claims[a.ID]-r.claims[b.ID], b.Served-a.Served)
	})
	r.claims[slot.ID]++
	return slot
}

// needsSlot reports whether a tool may run only for a call of the model. Without a step of its own
// in the journal, a write could not be guarded, and an approval could not be given.
func needsSlot(tool *belaytype.Tool) bool {
	return tool.Effect != belaytype.Read && tool.Effect != belaytype.Idempotent || tool.NeedsApproval != nil
}

// Claim is a wrapped tool's request to run.
type Claim struct {
	Tool      string
	Effect    belaytype.Effect
	Arguments string
	// Nonce is the same when the request is repeated because its reply was lost.
	Nonce string
}

// Claim commits the intent of a wrapped tool's next attempt at a slot, unless the slot has a
// result. It returns the slot as it then stands. If no slot fitted, slot has not begun, and the
// tool may run only if it needs no slot and passes its guardrails.
func (r *HostedRun) Claim(claim Claim, slot state.Step) (state.Step, error) {
	if !slot.Begun() {
		tool := r.clientTool(state.Step{Tool: claim.Tool}, claim.Effect)
		if needsSlot(tool) {
			return slot, refuse.Usagef("%s was not run: the model has not asked for it with these arguments in run %q; "+
				"wrap it under the name that the model calls, and send the model's requests through this gateway", claim.Tool, r.ID)
		}
		r.host.ranSlotless(r.ID, claim.Tool)
		rejection, err := turn.Guard(r.ctx, tool.Guardrails, claim.Arguments)
		if rejection != nil {
			err = refuse.Usagef("%s was not run: %s", claim.Tool, r.x.ErrorText(rejection.Text))
		}
		return slot, err
	}
	defer r.Lock(slot.ID)()
	var err error
	if slot = r.Step(slot.ID); slot.Result == nil && (!slot.InFlight || slot.Intent.Claim != claim.Nonce) {
		err = r.follow(slot, r.clientTool(slot, claim.Effect), &step.Client{Claim: claim.Nonce})
	}
	return r.Step(slot.ID), firstStop([]error{err})
}

// Report records how an attempt of a wrapped tool has ended: with a result, which is JSON, or
// with an error. It reports whether the tool should claim the call again.
func (r *HostedRun) Report(id string, attempt int, result string, failed error) (again bool, err error) {
	if !r.Step(id).Claimed() {
		return false, refuse.Usagef("step %q of run %q has not been claimed", id, r.ID)
	}
	defer r.Lock(id)()
	slot := r.Step(id)
	// A success settles the step whenever it comes. A failure says something only of
	// the attempt that is out.
	if failed != nil && (!slot.InFlight || attempt != slot.Attempts+1) {
		return slot.Result == nil && slot.Hold == nil && !slot.InFlight, nil
	}
	err = r.follow(slot, r.clientTool(slot, ""), &step.Client{Report: &step.Report{Text: result, Err: failed}})
	if errors.Is(err, step.ErrPaused) {
		_ = r.Halt(err) // The tool's own error stands, and the run refuses its next request.
		return false, nil
	}
	// A check may have found the write, and then the next claim gets its result.
	done := r.Step(id).Result
	if errors.Is(err, step.ErrReady) || failed != nil && done != nil && done.Outcome == event.Succeeded {
		return true, nil
	}
	return false, err
}
