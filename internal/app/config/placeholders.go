package config

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"

	"github.com/belay/belay/internal/placeholder"
)

// likeFact matches what was probably meant as a placeholder such as {$result.id}.
var likeFact = regexp.MustCompile(`\{ *\$[A-Za-z][\w.\[\]-]* *\}`)

// isMisspelt tells a slip from a real placeholder that has been left as text on purpose.
func isMisspelt(stray string) bool {
	return stray != "" && len(placeholder.ParseSetting(stray).Names()) == 0
}

// checkPlaceholders catches a misspelt {name}, which in a check would show only once
// a write is in doubt, and in an undo only once a run has failed.
func (b *builder) checkPlaceholders(spec *routeSpec, parameters json.RawMessage, inUndo bool) {
	b.noteHeaderArgs(spec, parameters)
	service, templates := spec.templates()
	if b.checkSetState(service, parameters); inUndo && spec.usesState() {
		b.problems.add(service.place, "an undo can't use the state, which may have changed since its call; use {$result.FIELD} or the call's arguments")
	}
	supplied := slices.Concat([]string{service.KeyArg}, slices.Collect(maps.Values(service.Args.Rename)), sortedKeys(service.Args.Set))
	for _, name := range service.Args.Only {
		b.problems.addAny(unknownArgument(name, parameters, service.Args.at("only")))
	}
	for _, part := range slices.Concat(templates...) {
		switch name := part.Name; {
		case name == "":
			if stray := likeFact.FindString(part.Text); inUndo && isMisspelt(stray) {
				b.problems.add(service.place, "%s is no placeholder; write {$result}, {$result.FIELD}, {$key}, {$run}, {$session}, {$scope} or {$metadata.KEY}", clip(stray))
			}
		case placeholder.IsResult(name) && !inUndo:
			b.problems.add(service.place, "{%s} has a value only in an undo and in its check; for the characters themselves, write {$%[1]s}", clip(name))
		case placeholder.IsFact(name) || slices.Contains(supplied, name):
		case service.Args.has("only") && !slices.Contains(service.Args.Only, name):
			b.problems.add(service.Args.at("only"), "the route needs the argument %q; add it here", clip(name))
		default:
			b.problems.addAny(unknownArgument(name, parameters, service.place))
		}
	}
}

// templates returns the texts of a route that take placeholders. The route may be nil.
func (r *routeSpec) templates() (service serviceSpec, templates []placeholder.Template) {
	var settings map[string]string
	switch {
	case r == nil:
	case r.HTTP != nil:
		service, settings, templates = r.HTTP.serviceSpec, r.HTTP.Headers, []placeholder.Template{placeholder.Parse(r.HTTP.URL)}
	case r.Command != nil:
		service, settings, templates = r.Command.serviceSpec, r.Command.Env, placeholder.ParseCommand(r.Command.Command)
	case r.MCP != nil:
		service = r.MCP.serviceSpec
	case r.OpenAPI != nil:
		service = r.OpenAPI.serviceSpec
	case r.GRPC != nil:
		service = r.GRPC.serviceSpec
	case r.A2A != nil:
		service = r.A2A.serviceSpec
	}
	for _, name := range sortedKeys(settings) {
		templates = append(templates, placeholder.ParseSetting(settings[name]))
	}
	for _, name := range sortedKeys(service.Args.Set) {
		templates = append(templates, placeholder.ParseSetting(string(service.Args.Set[name])))
	}
	return service, templates
}
