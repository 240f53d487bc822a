package route

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/belay/belay/internal/placeholder"
)

// Mapping adapts a tool's arguments to one service. Its fields apply in order,
// so a later one wins. Values pass through as they were written.
type Mapping struct {
	// Only names the arguments to pass on. If it is nil, all are.
	Only []string
	// Rename maps the tool's name for an argument to the service's. An argument
	// that the model passes under the service's name is dropped, because the
	// tool's schema has not vetted it for that role.
	Rename map[string]string
	// Set fixes arguments, by the service's names, whatever the model passes.
	Set map[string]json.RawMessage
	// AllPlaceholders lets a string in Set hold {$run}, {$session}, {$scope}, {$metadata.KEY} and
	// {$state.a.b}. An undo always may, and also has {$result} and {$result.a.b}. A part of
	// the result that stands alone keeps its JSON type.
	AllPlaceholders bool
	// KeyArg names an argument that receives [Call.Key]. With it, any route can
	// serve a keyed tool.
	KeyArg string
	// SetState sets members of the session's state once a call has succeeded. Its values take all
	// placeholders: {$result} is this call's, and {name} is one of the tool's arguments. A member is
	// removed if its value is null or cannot be filled in.
	SetState map[string]json.RawMessage
}

func (m Mapping) validate() error {
	sources := map[string]string{}
	for _, from := range slices.Sorted(maps.Keys(m.Rename)) {
		to := m.Rename[from]
		if to == "" {
			return fmt.Errorf("the argument %q is renamed to nothing; give the service's name for it", from)
		}
		if other, taken := sources[to]; taken {
			return fmt.Errorf("the arguments %q and %q are both renamed to %q; give each its own name", other, from, to)
		}
		sources[to] = from
	}
	for name, value := range m.Set {
		if !json.Valid(value) {
			return fmt.Errorf("the fixed value of %q is not JSON; a string needs quotes", name)
		}
	}
	for name, value := range m.SetState {
		if !json.Valid(value) {
			return fmt.Errorf("the value for the state's %q is not JSON; a string needs quotes", name)
		}
	}
	return nil
}

// Map returns r with its arguments adapted by m. The result is a [Pinger] if r is.
func Map(r Route, m Mapping) (Route, error) {
	if err := m.validate(); err != nil {
		return nil, err
	}
	if m.Only == nil && len(m.Rename) == 0 && len(m.Set) == 0 && m.KeyArg == "" && len(m.SetState) == 0 {
		return r, nil
	}
	m.Only, m.Rename, m.Set = slices.Clone(m.Only), maps.Clone(m.Rename), maps.Clone(m.Set)
	m.SetState = maps.Clone(m.SetState)
	// Printing sorts the keys, so the digest is the same in every process.
	digest := placeholder.Digest(fmt.Sprintf("%q %q %q", m.Rename, m.Set, m.KeyArg))
	if m.Only != nil {
		digest = placeholder.Digest(append([]string{digest}, m.Only...)...)
	}
	adapted := &mapped{next: r, mapping: m, digest: digest}
	if p, ok := r.(Pinger); ok {
		return struct {
			Route
			Pinger
		}{adapted, p}, nil
	}
	return adapted, nil
}

type mapped struct {
	next    Route
	mapping Mapping
	digest  string
}

func (m *mapped) Info() Info {
	info := m.next.Info()
	info.ID += " (args " + m.digest + ")"
	info.CarriesKey = info.CarriesKey || m.mapping.KeyArg != ""
	return info
}

func (m *mapped) Call(ctx context.Context, call Call) (Result, error) {
	given, err := placeholder.Decode(call.Arguments)
	if err != nil {
		return Result{}, err
	}
	mapping := m.mapping
	mapping.AllPlaceholders = mapping.AllPlaceholders || call.IsUndo
	args, err := mapping.apply(given, placeholder.Facts{Key: call.Key, Result: call.Undone, Found: call.UndoneFound, Run: call.Run, State: call.State})
	if err != nil {
		return Result{}, err
	}
	original := call.Arguments
	if call.Arguments = args.Encode(); len(m.mapping.SetState) > 0 {
		return m.callAndSetState(ctx, call, original)
	}
	return m.next.Call(ctx, call)
}

func (m Mapping) apply(given placeholder.Arguments, facts placeholder.Facts) (args placeholder.Arguments, err error) {
	if m.Only != nil {
		maps.DeleteFunc(given, func(name string, _ json.RawMessage) bool { return !slices.Contains(m.Only, name) })
	}
	args = maps.Clone(given)
	for from, to := range m.Rename {
		delete(args, from)
		args.Drop(to)
	}
	for from, to := range m.Rename {
		if value, ok := given[from]; ok {
			args[to] = value
		}
	}
	for name := range m.Set {
		args.Drop(name)
	}
	for name, value := range m.Set {
		if !m.AllPlaceholders {
			args[name] = value
		} else if args[name], err = facts.Fill(value); err != nil {
			return nil, err
		}
	}
	if m.KeyArg != "" {
		args.Drop(m.KeyArg)
		args[m.KeyArg] = placeholder.String(facts.Key)
	}
	return args, nil
}
