package config

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/lists"
)

// undoSpec is a route with these keys beside it, or the word none.
type undoSpec struct {
	written
	Effect    string      `key:"effect" oneof:"idempotent keyed write"`
	Check     *routeSpec  `key:"check"`
	FoundWhen *testSpec   `key:"found_when"`
	ErrorWhen []*ruleSpec `key:"error_when"`
	// route is nil for none.
	route *routeSpec
}

func (d *decoder) undo(n *node, u *undoSpec, at place) {
	if n.kind == scalar && n.text == "none" {
		return
	}
	own, route := &node{kind: mapping}, &node{kind: mapping}
	for _, e := range n.children {
		if slices.Contains(keysOf(reflect.TypeFor[undoSpec]()), e.key) {
			own.children = append(own.children, e)
		} else {
			route.children = append(route.children, e)
		}
	}
	if n.kind != mapping || len(route.children) == 0 {
		d.problems.add(at, "write the one route that takes the call back, as in {http: {url: …}}, or none if there is nothing to take back")
		return
	}
	d.fields(own, reflect.ValueOf(u).Elem(), at, d.rejectKey)
	u.route = new(routeSpec)
	d.route(route, u.route, at)
	u.route.service().AllPlaceholders, u.Check.service().AllPlaceholders = true, true
}

// undo builds a tool's undo, which is nil if it has none.
func (b *builder) undo(spec *undoSpec, parameters json.RawMessage) *belay.Undo {
	switch {
	case spec == nil:
		return nil
	case spec.route == nil:
		return belay.NothingToUndo()
	}
	b.checkPlaceholders(spec.route, parameters, true)
	b.checkPlaceholders(spec.Check, parameters, true)
	b.checkOperation(spec.route, parameters, false)
	b.checkOperation(spec.Check, parameters, false)
	effect := cmp.Or(belay.Effect(spec.Effect), b.operationEffect(spec.route))
	undo := &belay.Undo{Route: b.route(spec.route, ""), Effect: effect, FoundWhen: spec.FoundWhen.finder()}
	if spec.Check != nil {
		undo.Check = b.route(spec.Check, "")
	}
	if spec.has("error_when") {
		undo.ErrorWhen = lists.Map(spec.ErrorWhen, (*ruleSpec).build)
	}
	return undo
}

// undoSources returns the MCP tools that an undo calls.
func (b *builder) undoSources(spec *undoSpec) (sources []source) {
	if spec == nil {
		return nil
	}
	for _, r := range []*routeSpec{spec.route, spec.Check} {
		if r != nil && r.MCP != nil {
			sources = append(sources, source{b.servers[r.MCP.Server], r.MCP.Tool, r.MCP})
		}
	}
	return sources
}
