package config

import (
	"encoding/json"
	"slices"

	"github.com/belay/belay/internal/placeholder"
)

// usesState reports whether a route, which may be nil, reads or sets the state.
func (r *routeSpec) usesState() bool {
	service := r.service()
	templates := r.templates(service.syntax())
	return len(service.SetState) > 0 || slices.ContainsFunc(slices.Concat(templates...), func(p placeholder.Part) bool { return placeholder.IsState(p.Name) })
}

// checkSetState catches what would otherwise show only after a call has run.
func (b *builder) checkSetState(service *serviceSpec, parameters json.RawMessage) {
	if len(service.SetState) > 0 && stated(b.spec.State) && b.spec.State[0] != '{' {
		b.problems.add(service.at("set_state"), "this sets members of the state, so state must be a mapping")
	}
	for _, name := range sortedKeys(service.SetState) {
		for _, part := range placeholder.All.Parse(string(service.SetState[name])) {
			if stray := likeFact.FindString(part.Text); isMisspelt(stray) {
				b.problems.add(service.at("set_state"), "%s is no placeholder; write {$result.FIELD}, {$state.FIELD} or {ARGUMENT}", clip(stray))
			} else if part.Name != "" && !placeholder.IsFact(part.Name) {
				b.problems.addAny(unknownArgument(part.Name, parameters, service.at("set_state")))
			}
		}
	}
}
