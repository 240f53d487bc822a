package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/openapi"
)

// operationSpec is a route to an operation of an OpenAPI document.
type operationSpec struct {
	API       string `key:"api"`
	Operation string `key:"operation,required"`
	serviceSpec
}

// operation finds the operation that a route leads to. It returns neither for a route of another kind,
// or for one whose document could not be read.
func (b *builder) operation(r *routeSpec) (*openapi.Operation, *problem) {
	if r == nil || r.OpenAPI == nil {
		return nil, nil
	}
	spec, names := r.OpenAPI, sortedKeys(b.apis)
	a := b.apis[spec.API]
	if spec.API == "" && len(names) == 1 {
		a = b.apis[names[0]]
	}
	switch {
	case a == nil && spec.API == "":
		return nil, spec.errorf(`"api" is missing; name the entry of openapi that has this operation`)
	case a == nil:
		return nil, spec.at("api").errorf("there is no API %q; %s", clip(spec.API), adviseOnName(spec.API, names, "add it under openapi"))
	case a.API == nil:
		return nil, nil
	}
	o := a.Operation(spec.Operation)
	if o == nil {
		return nil, spec.at("operation").errorf("%s has no operation %q, or several; %s", a.name, clip(spec.Operation),
			adviseOnName(spec.Operation, a.operationNames(), `write its operationId, or its method and path, as in "GET /orders/{id}"`))
	}
	return o, nil
}

// operationTool returns nil for a route that is no usable operation. Building the route reports why.
func (b *builder) operationTool(r *routeSpec) *belay.Tool {
	o, _ := b.operation(r)
	if o == nil {
		return nil
	}
	tool, _ := o.Tool()
	return tool
}

func (b *builder) operationRoute(r *routeSpec) route.Route {
	o, p := b.operation(r)
	if b.problems.addAny(p); o == nil {
		return nil
	}
	tool, err := o.Tool()
	if err != nil {
		b.problems.add(r.OpenAPI.place, "%s can't be called: %v", o.Name, err)
		return nil
	}
	return b.service(&r.OpenAPI.serviceSpec, paced{tool.Routes[0], r.OpenAPI.limits()}, nil)
}

// operationEffect returns the effect that the document gives a route, or "" for a route of another kind.
func (b *builder) operationEffect(r *routeSpec) belay.Effect {
	return cmp.Or(b.operationTool(r), new(belay.Tool)).Effect
}

// describedByOperations returns an entry with what it leaves out taken from the first operation among its
// routes. It takes the effect only if all its routes agree on it.
func (b *builder) describedByOperations(stated *toolSpec) *toolSpec {
	first := slices.IndexFunc(stated.Routes, func(r *routeSpec) bool { return b.operationTool(r) != nil })
	if first < 0 {
		return stated
	}
	entry, r := *stated, stated.Routes[first]
	tool := b.operationTool(r)
	if entry.Description = cmp.Or(entry.Description, tool.Description); !entry.has("parameters") {
		entry.Parameters = unmapped(tool.Parameters, r.OpenAPI.mapping())
	}
	differs := func(r *routeSpec) bool { return b.operationEffect(r) != tool.Effect && r.Static == nil }
	if o, _ := b.operation(r); entry.Effect == "" && !slices.ContainsFunc(entry.Routes, differs) {
		entry.Effect, entry.effectOrigin = string(tool.Effect), "its operation is a "+o.Method+map[belay.Effect]string{
			belay.Keyed: " that takes a key", belay.Write: " that takes no key"}[tool.Effect]
	}
	return &entry
}

// signature is what a schema says of the names of its arguments.
type signature struct {
	Properties           map[string]json.RawMessage
	Required             []string
	AdditionalProperties any
}

func signatureOf(parameters json.RawMessage) (s signature) {
	_ = json.Unmarshal(parameters, &s) // A schema that is not of this form names nothing.
	return s
}

// checkOperation catches what would keep a route to an operation from getting its arguments. For a check
// or an undo that would show only once it is needed. Those may ignore some, but a tool's own route may not.
func (b *builder) checkOperation(r *routeSpec, parameters json.RawMessage, own bool) {
	tool := b.operationTool(r)
	if tool == nil {
		return
	}
	spec, takes, has := r.OpenAPI, signatureOf(tool.Parameters), signatureOf(parameters)
	// given holds the service's names for what it gets, each with whether the file says so expressly.
	given := map[string]bool{}
	for name := range has.Properties {
		if spec.Args.Rename[name] == "" && (!spec.Args.has("only") || slices.Contains(spec.Args.Only, name)) {
			given[name] = own
		}
	}
	for _, name := range slices.Concat(slices.Collect(maps.Values(spec.Args.Rename)), sortedKeys(spec.Args.Set), []string{spec.KeyArg}) {
		given[name] = name != ""
	}
	for _, name := range sortedKeys(spec.Args.Rename) {
		b.problems.addAny(unknownArgument(name, parameters, spec.Args.at("rename")))
	}
	for _, name := range sortedKeys(given) {
		if given[name] && takes.Properties[name] == nil && takes.AdditionalProperties == false {
			b.problems.add(spec.place, "%s takes no argument %q; %s", tool.Name, clip(name), adviseOnName(name, sortedKeys(takes.Properties), "rename it or leave it out under args"))
		}
	}
	if len(has.Properties) == 0 {
		return
	}
	gets := func(name string) bool { _, ok := given[name]; return ok }
	for _, name := range takes.Required {
		if !gets(name) {
			b.problems.add(spec.place, "%s needs the argument %q, which the tool lacks; supply it under args with rename or set, or as key_arg", tool.Name, name)
		}
	}
	// A search with no terms finds something, and a check would take that for the write.
	if !own && len(takes.Required) == 0 && len(takes.Properties) > 0 && !slices.ContainsFunc(sortedKeys(takes.Properties), gets) {
		b.problems.add(spec.place, "%s would get none of the tool's arguments; supply one under args with rename or set, or as key_arg", tool.Name)
	}
}
