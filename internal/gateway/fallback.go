package gateway

import (
	"maps"
	"slices"

	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/endpoint"
	"github.com/belay/belay/model"
)

// anyOtherName is the key of the fallbacks of a model that has none of its own.
const anyOtherName = "*"

// fallbacks holds the models to try after the one that a client has named, by that name.
type fallbacks map[string][]*endpoint.Endpoint

func newFallbacks(models map[string][]model.Model) (fallbacks, error) {
	lists := fallbacks{}
	for _, name := range slices.Sorted(maps.Keys(models)) {
		if lists[name] = endpointsOf(models[name]); len(lists[name]) < len(models[name]) {
			return nil, refuse.Usagef("a fallback of %q is not a provider's model; make each with package openai, anthropic or gemini", name)
		}
	}
	return lists, nil
}

// extend returns a destination with the fallbacks of the requested model, which may go by several names.
// If some of the configured models are that model, its fallbacks take the place of the others.
func (f fallbacks) extend(to destination, d wire.Dialect, names ...string) destination {
	for _, name := range append(names, anyOtherName) {
		list, ok := f[name]
		if !ok {
			continue
		}
		if named := slices.DeleteFunc(slices.Clone(to), func(t target) bool { return !t.clients && !slices.Contains(names, t.Target.Model) }); len(named) > 0 {
			to = named
		}
		return to.with(d, list)
	}
	return to
}

// with returns a destination that ends with some further models.
func (to destination) with(d wire.Dialect, standIns []*endpoint.Endpoint) destination {
	to = slices.Clone(to)
	for _, e := range standIns {
		to = append(to, target{Endpoint: e, standIn: true, translated: e.Format != d.Format()})
	}
	return to
}

// distinct drops each stand-in that is an earlier model over again. The fallbacks under "*" may well
// include the very model that a client has named.
func (to destination) distinct(requested string) destination {
	seen := map[string]bool{}
	return slices.DeleteFunc(to, func(t target) bool {
		_, id := t.named(requested)
		again := seen[id]
		seen[id] = true
		return again && t.standIn
	})
}
