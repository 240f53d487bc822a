package schema

import (
	"slices"

	"github.com/belay/belay/internal/lists"
)

var combinators = []string{"allOf", "anyOf", "oneOf"}

// flatten makes the top of a schema a plain object, as every provider demands. It gets the
// properties of all its branches, and its description says how they go together.
func flatten(root *object, refs references) {
	if root.has("type") && root.text("type") != "object" {
		root.set("type", quote("object"))
	}
	if !slices.ContainsFunc(combinators, root.has) && refs[root] == nil {
		return
	}
	m := merger{refs: refs, variants: new(object), required: map[*object][]any{}}
	required := m.gather(root)
	properties := root.ensure("properties")
	for name := range m.variants.all() {
		switch variants := distinct(m.variants.list(name)); {
		case properties.has(name): // It holds in every branch.
		case len(variants) == 1:
			properties.set(name, variants[0])
		default:
			properties.set(name, new(object).set("anyOf", variants))
		}
	}
	if len(required) > 0 {
		root.set("required", required)
	}
	for _, keyword := range combinators {
		if root.has(keyword) {
			root.set(keyword, lists.Map(root.list(keyword), func(branch any) any { return outline(branch, properties) }))
		}
	}
	explainAside(root, "allOf", "anyOf", "oneOf", "$ref")
}

// merger collects the properties of a schema's branches.
type merger struct {
	refs references
	// variants lists, for each name, the schemas that branches give it.
	variants *object
	// required holds the result for each branch that has been entered.
	required map[*object][]any
	// carried counts the names that branches have passed up.
	carried int
}

// maxCarried keeps the work linear where many branches share one. Past it, fewer names are said to be required.
const maxCarried = 100_000

// pass returns the result for a branch.
func (m *merger) pass(schema *object) []any {
	if m.carried += len(m.required[schema]); m.carried > maxCarried {
		return nil
	}
	return m.required[schema]
}

// gather returns the names that a schema requires whichever branch is taken.
func (m *merger) gather(value any) []any {
	schema, _ := value.(*object)
	if _, entered := m.required[schema]; entered || schema == nil {
		return m.pass(schema)
	}
	m.required[schema] = nil
	for name, property := range schema.object("properties").all() {
		if property != no {
			m.variants.set(name, append(m.variants.list(name), property))
		}
	}
	required := slices.Concat(schema.list("required"), m.gather(m.refs[schema]))
	for _, branch := range schema.list("allOf") {
		required = append(required, m.gather(branch)...)
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		branches, counts := schema.list(keyword), map[string]int{}
		for _, branch := range branches {
			for _, name := range m.gather(branch) {
				if counts[encode(name)]++; counts[encode(name)] == len(branches) {
					required = append(required, name)
				}
			}
		}
	}
	m.required[schema] = distinct(required)
	return m.pass(schema)
}

// outline copies a branch, and only names those of its properties that the merged ones spell out.
func outline(value any, merged *object) any {
	branch, _ := value.(*object)
	if branch.object("properties") == nil {
		return value
	}
	short, properties := new(object), new(object)
	for keyword, member := range branch.all() {
		short.set(keyword, member)
	}
	for name, property := range branch.object("properties").all() {
		if own, ok := property.(*object); ok && own == merged.object(name) {
			property = new(object)
		}
		properties.set(name, property)
	}
	return short.set("properties", properties)
}
