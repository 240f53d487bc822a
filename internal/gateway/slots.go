package gateway

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/schema"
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

// matching returns the test for a slot whose arguments are these.
func (r *run) matching(arguments json.RawMessage, leeway leeway) (func(state.Step) bool, error) {
	sent, err := schema.Parse(cmp.Or(string(arguments), "{}"))
	if err != nil {
		return nil, refusef("the arguments are not valid JSON: %v", err)
	}
	object, _ := sent.(map[string]any)
	return func(slot state.Step) bool {
		text, _ := r.host.Executor().Unseal(slot.Arguments)
		asked, err := schema.Parse(cmp.Or(strings.TrimSpace(text), "{}"))
		same := err == nil && leeway.same("", asked, object)
		// A framework may show the model the fields of a function's only parameter.
		for name, only := range object {
			same = same || err == nil && leeway.parsed && len(object) == 1 && leeway.same(name+".", asked, only)
		}
		return same
	}, nil
}

// leeway is how the arguments that a client sends may differ from the model's.
type leeway struct {
	// parsed is set if they have been through the types of a function, and optional
	// then holds the dotted paths of those that hold their default.
	parsed   bool
	optional []string
}

// same allows for what clients do to arguments on their way. The path ends in a dot.
func (l leeway) same(path string, asked, sent any) bool {
	switch asked := asked.(type) {
	case map[string]any:
		object, ok := sent.(map[string]any)
		for _, fields := range []map[string]any{asked, object} {
			for name := range fields {
				_, given := asked[name]
				ok = ok && (!given && slices.Contains(l.optional, path+name) || l.same(path+name+".", asked[name], object[name]))
			}
		}
		return ok
	case []any:
		list, ok := sent.([]any)
		ok = ok && len(list) == len(asked)
		for i := range asked {
			ok = ok && l.same(path+strconv.Itoa(i)+".", asked[i], list[i])
		}
		return ok
	case json.Number:
		if number, ok := sent.(json.Number); ok { // JavaScript rounds, and then writes the shortest text for that.
			a, _ := asked.Float64()
			b, _ := number.Float64()
			return a == b && (exact(asked) == exact(number) || exact(number) == exact(strconv.FormatFloat(a, 'g', -1, 64)))
		}
	case string: // agno reads these as values.
		word := strings.ToLower(strings.TrimSpace(asked))
		if sent == nil && (word == "none" || word == "null") || sent == true && word == "true" || sent == false && word == "false" {
			return true
		}
	}
	return asked == sent || l.parsed && exact(asked) != "" && exact(asked) == exact(sent)
}

// exact spells a number, or text that is one, in one way. It is "" for anything else.
func exact(value any) string {
	if text, ok := value.(string); ok {
		value, _ = schema.Parse(text)
	}
	if number, ok := value.(json.Number); ok {
		return schema.Exact(number)
	}
	return ""
}
