package gateway

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/state"
)

// A slot is a call that has been served, seen from the side of the client that comes
// to make it. That client sends only a name and arguments.

// claimSlot returns the slot that a call is for, or a step that has not begun. It
// prefers the turns that their exchanges stand at, and in them a slot that nobody has
// come for. Behind those turns a slot can only be replayed.
func (r *run) claimSlot(fits func(state.Step) bool) state.Step {
	current, past := r.slots()
	current = slices.DeleteFunc(current, func(s state.Step) bool { return !fits(s) })
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(current) == 0 {
		for _, slot := range past() {
			if fits(slot) {
				return slot
			}
		}
		return state.Step{}
	}
	rank := func(s state.Step) int {
		switch {
		case s.Result != nil:
			return 3
		case r.claimed[s.ID] > 0 || s.InFlight:
			return 2
		case s.Doubt != nil || s.Hold != nil:
			return 1
		}
		return 0
	}
	slot := slices.MinFunc(current, func(a, b state.Step) int {
		return cmp.Or(rank(a)-rank(b), r.claimed[a.ID]-r.claimed[b.ID], b.Served-a.Served)
	})
	r.claimed[slot.ID]++
	return slot
}

func (r *run) slots() (current []state.Step, past func() []state.Step) {
	unserved := func(s state.Step) bool { return s.Served == 0 || s.Tool == "" }
	current = view(r, func(run *state.Run) (calls []state.Step) {
		for _, id := range slices.Sorted(maps.Values(run.Relay.Current)) {
			calls = append(calls, run.Turn(id).Calls...)
		}
		return slices.DeleteFunc(calls, unserved)
	})
	return current, func() []state.Step {
		steps := slices.DeleteFunc(view(r, (*state.Run).Steps), func(s state.Step) bool { return unserved(s) || s.Result == nil })
		slices.Reverse(steps)
		return steps
	}
}

// matching returns the test for a slot with this tool and these arguments. Those in
// optional are ignored where the model left them out.
func (r *run) matching(tool string, arguments json.RawMessage, optional []string) (func(state.Step) bool, error) {
	value, err := schema.Parse(cmp.Or(string(arguments), "{}"))
	if err != nil {
		return nil, refusef("the arguments are not valid JSON: %v", err)
	}
	sent, _ := value.(map[string]any)
	return func(slot state.Step) bool {
		if !answersTo(tool, slot.Tool) {
			return false
		}
		text, _ := r.host.Executor().Unseal(slot.Arguments)
		value, err := schema.Parse(cmp.Or(strings.TrimSpace(text), "{}"))
		asked, _ := value.(map[string]any)
		given := maps.Clone(sent)
		for _, name := range optional {
			if _, ok := asked[name]; !ok {
				delete(given, name)
			}
		}
		return err == nil && sameArguments(asked, given)
	}, nil
}

// sameArguments allows for what clients do to arguments on their way. The tool is
// sent the model's own in any case.
func sameArguments(asked, sent any) bool {
	switch asked := asked.(type) {
	case map[string]any:
		object, ok := sent.(map[string]any)
		for _, fields := range []map[string]any{asked, object} {
			for name := range fields {
				ok = ok && sameArguments(asked[name], object[name])
			}
		}
		return ok
	case []any:
		list, ok := sent.([]any)
		return ok && slices.EqualFunc(asked, list, sameArguments)
	case json.Number: // JavaScript rounds.
		number, ok := sent.(json.Number)
		a, _ := asked.Float64()
		b, _ := number.Float64()
		return ok && a == b
	case string: // agno reads these as values.
		word := strings.ToLower(strings.TrimSpace(asked))
		return sent == asked || sent == nil && (word == "none" || word == "null") || sent == true && word == "true" || sent == false && word == "false"
	}
	return asked == sent
}
