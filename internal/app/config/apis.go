package config

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/route/openapi"
)

// apiSpec is an entry of openapi.
type apiSpec struct {
	written
	Spec        string            `key:"spec,required" secret:"url"`
	AllowRefs   []string          `key:"allow_refs"`
	BaseURL     string            `key:"base_url" secret:"url"`
	Variables   map[string]string `key:"variables"`
	Include     []string          `key:"include"`
	Exclude     []string          `key:"exclude"`
	Prefix      string            `key:"prefix"`
	MaxTools    positive          `key:"max_tools"`
	Headers     map[string]string `key:"headers" secret:"variables"`
	Credentials map[string]string `key:"credentials" secret:"value"`
	Auth        *authSpec         `key:"auth"`
	KeyHeader   string            `key:"key_header"`
	NotRun      []positive        `key:"not_run"`
	paceSpec
}

// api is a document that the file names.
type api struct {
	// API is nil if the document could not be read, which has been reported.
	*openapi.API
	name string
	spec *apiSpec
}

func (b *builder) addAPI(name string, spec *apiSpec) {
	if first := b.apis[name]; first != nil {
		b.problems.add(spec.place, "an API of this name is on line %d; choose another name", first.spec.line)
		return
	}
	locate := func(place string) string {
		if place == "" || strings.Contains(place, "://") {
			return place
		}
		return b.beside(place)
	}
	config := openapi.Config{
		Spec: locate(spec.Spec), AllowRefs: lists.Map(spec.AllowRefs, locate), BaseURL: spec.BaseURL, Variables: spec.Variables,
		Exclude: spec.Exclude, Prefix: spec.Prefix, MaxTools: int(spec.MaxTools), Headers: spec.Headers, Credentials: spec.Credentials,
		OAuth2: b.oauth2(spec.Auth), KeyHeader: spec.KeyHeader, NotRun: ints(spec.NotRun), Limits: spec.limits(),
	}
	if spec.has("include") {
		config.Include = append([]string{}, spec.Include...)
	}
	loaded, err := openapi.Load(context.Background(), config)
	if b.apis[name] = (&api{loaded, name, spec}); err != nil {
		b.problems.add(spec.place, "%v", err)
	}
}

func (a *api) operationNames() []string {
	return lists.Map(a.Operations(), func(o *openapi.Operation) string { return o.Name })
}

// withOperations returns an agent's entries under tools, with one for each operation that it is
// offered. From here on an operation is a tool with one route, like any other.
func (b *builder) withOperations(agent *belay.Agent, spec *agentSpec) map[string]*toolSpec {
	entries, from := map[string]*toolSpec{}, map[string]*api{}
	routed := b.routedOperations()
	for _, apiName := range sortedKeys(spec.APIs) {
		a := b.apis[apiName]
		if a.API == nil {
			return nil // Each entry for one of its operations would seem a mistake too.
		}
		var leftOut problems
		before := len(from)
		for _, o := range a.Operations() {
			entry := spec.Tools[o.Name]
			if !o.Included || entry == nil && routed[o] || entry != nil && len(entry.Routes) > 0 {
				continue
			}
			if other := from[o.Name]; other != nil {
				b.problems.add(a.spec.place, "%s also has an operation %s; give one of them a prefix, as in prefix: %s_", other.name, o.Name, a.name)
			} else if _, err := o.Tool(); err == nil || entry != nil {
				entries[o.Name], from[o.Name] = a.entryFor(o, entry), a
			} else {
				leftOut.add(a.spec.place, "%s is left out: %v", o.Name, err)
			}
		}
		// If none is left, the cause is likely a setting that they all share.
		if len(leftOut) > 0 && len(from) == before {
			b.problems = append(b.problems, leftOut[0])
		}
		for _, p := range leftOut {
			b.setup.LeftOut = append(b.setup.LeftOut, p.in(b.name))
		}
	}
	for _, name := range sortedKeys(spec.Tools) {
		if entries[name] != nil {
			continue
		}
		if p := b.strayEntry(agent, spec, name, sortedKeys(from)); p != nil {
			b.problems.addAny(p)
		} else {
			entries[name] = spec.Tools[name]
		}
	}
	for name, entry := range entries {
		entries[name] = b.describedByOperations(entry)
	}
	return entries
}

// routedOperations returns those that an entry has as a route. They are not offered by themselves as
// well, or the model could go round that entry's policy.
func (b *builder) routedOperations() map[*openapi.Operation]bool {
	routed := map[*openapi.Operation]bool{}
	for _, agent := range b.File.agents() {
		for _, entry := range agent.Tools {
			for _, r := range entry.Routes {
				if o, _ := b.operation(r); o != nil {
					routed[o] = true
				}
			}
		}
	}
	return routed
}

// entryFor gives an entry without routes, which may be nil, the route to an operation.
func (a *api) entryFor(o *openapi.Operation, stated *toolSpec) *toolSpec {
	entry := *cmp.Or(stated, &toolSpec{written: written{place: a.spec.child(o.Name, a.spec.line)}})
	route := &operationSpec{API: a.name, Operation: o.Name, serviceSpec: serviceSpec{written: entry.written, KeyArg: entry.KeyArg}}
	entry.Routes, entry.KeyArg = []*routeSpec{{written: entry.written, OpenAPI: route}}, ""
	return &entry
}

// strayEntry reports an entry without routes that was probably meant for an operation, which would go without its policy.
func (b *builder) strayEntry(agent *belay.Agent, spec *agentSpec, name string, offered []string) *problem {
	entry := spec.Tools[name]
	if len(spec.APIs) == 0 || len(entry.Routes) > 0 || isHosted(agent, name) {
		return nil
	}
	mayBeAnother := len(spec.Servers) > 0 || b.servesClients(agent)
	for _, apiName := range sortedKeys(spec.APIs) {
		a := b.apis[apiName]
		switch o := cmp.Or(a.Operation(name), a.Operation(a.spec.Prefix+name)); {
		case o == nil:
		case o.Included && spec.Tools[o.Name] == nil:
			return entry.errorf("the tool for this operation is named %s; write that name here", o.Name)
		case !o.Included && !mayBeAnother:
			return entry.errorf("this operation is not offered; add it to the include of openapi.%s and take it out of its exclude, or remove this entry", apiName)
		}
	}
	bare := slices.DeleteFunc(offered, func(other string) bool { return spec.Tools[other] != nil })
	switch near, isNear := nearest(name, bare); {
	case !mayBeAnother:
		return entry.errorf("no operation has this name; %s", adviseOnName(name, bare, "give the entry routes"))
	case isNear:
		return entry.errorf("no operation has this name; did you mean %q? If this is another tool, give that operation an entry too, such as %[1]s: {}", near)
	}
	return nil
}
