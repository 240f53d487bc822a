package gateway

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/schema"
)

// matching returns a test of whether a served call has the arguments that a client has come with.
func matching(r *engine.HostedRun, arguments json.RawMessage, leeway leeway) (func(state.Step) bool, error) {
	sent, err := schema.Parse(cmp.Or(string(arguments), "{}"))
	if err != nil {
		return nil, refusef("the arguments are not valid JSON: %v", err)
	}
	object, _ := sent.(map[string]any)
	return func(slot state.Step) bool {
		text, _ := r.Unseal(*cmp.Or(slot.Original, &slot.Arguments)) // The client knows only the model's.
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
