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
	return stray != "" && len(placeholder.All.ParseSetting(stray).Names()) == 0
}

// checkPlaceholders catches a misspelt {name}, which in a check would show only once
// a write is in doubt, and in an undo only once a run has failed.
func (b *builder) checkPlaceholders(spec *routeSpec, parameters json.RawMessage, inUndo bool) {
	b.noteHeaderArgs(spec, parameters)
	service := spec.service()
	for _, part := range slices.Concat(spec.templates(placeholder.All)...) {
		if placeholder.IsFact(part.Name) && part.Name != placeholder.Key && !service.AllPlaceholders {
			b.remarkOnText(service, part.Name)
		}
	}
	if b.checkSetState(service, parameters); inUndo && spec.usesState() {
		b.problems.add(service.place, "an undo can't use the state, which may have changed since its call; use {$result.FIELD} or the call's arguments")
	}
	supplied := slices.Concat([]string{service.KeyArg}, slices.Collect(maps.Values(service.Args.Rename)), sortedKeys(service.Args.Set))
	for _, name := range service.Args.Only {
		b.problems.addAny(unknownArgument(name, parameters, service.Args.at("only")))
	}
	for _, part := range slices.Concat(spec.templates(service.syntax())...) {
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

// remarkOnText points out what would be a placeholder if its route took all of them.
func (b *builder) remarkOnText(service *serviceSpec, name string) {
	if !service.has("all_placeholders") {
		b.remarks.add(service.place, "{%s} is sent as it is written; to fill it in, add all_placeholders: true to the route, or false if the text is meant", clip(name))
	}
}

func (s *serviceSpec) syntax() placeholder.Syntax { return placeholder.Syntax(s.AllPlaceholders) }

// service returns the settings that routes to a service have in common. They are empty for any other route, and for nil.
func (r *routeSpec) service() *serviceSpec {
	switch {
	case r == nil:
	case r.HTTP != nil:
		return &r.HTTP.serviceSpec
	case r.Command != nil:
		return &r.Command.serviceSpec
	case r.MCP != nil:
		return &r.MCP.serviceSpec
	case r.OpenAPI != nil:
		return &r.OpenAPI.serviceSpec
	case r.GRPC != nil:
		return &r.GRPC.serviceSpec
	case r.A2A != nil:
		return &r.A2A.serviceSpec
	}
	return new(serviceSpec)
}

// templates returns the texts of a route that take placeholders. The route may be nil.
func (r *routeSpec) templates(syntax placeholder.Syntax) (templates []placeholder.Template) {
	var settings map[string]string
	switch {
	case r == nil:
	case r.HTTP != nil:
		settings, templates = r.HTTP.Headers, []placeholder.Template{syntax.Parse(r.HTTP.URL)}
	case r.Command != nil:
		settings, templates = r.Command.Env, syntax.ParseCommand(r.Command.Command)
	}
	for _, name := range sortedKeys(settings) {
		templates = append(templates, syntax.ParseSetting(settings[name]))
	}
	set := r.service().Args.Set
	for _, name := range sortedKeys(set) {
		templates = append(templates, syntax.ParseSetting(string(set[name])))
	}
	return templates
}
