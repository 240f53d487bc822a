package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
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
// in the journal, a write could not be guarded, an approval could not be given, and a wait could not last.
func needsSlot(tool *belaytype.Tool) bool {
	_, waits := turn.WaitOf(tool)
	return waits || tool.Effect != belaytype.Read && tool.Effect != belaytype.Idempotent || tool.NeedsApproval != nil
}

// MayBePrefixed reports whether a slot may be for a wrapped function, before whose name a framework has
// put a prefix. It is not if its tool is known to be a plain one, or another wrapped function.
func (r *HostedRun) MayBePrefixed(slot state.Step, function string) bool {
	return AnswersTo(function, slot.Tool) && View(r, func(run *state.Run) bool {
		known := run.Gateway.Wrapped[slot.Tool]
		return !run.Gateway.Unclaimed[slot.Tool] && (known == nil || known.Name == function)
	}) && r.OwnTool(slot.Tool) == nil
}
