package schema

import (
	"encoding/json"
	"iter"
	"slices"

	"github.com/tidwall/gjson"
)

// object is a JSON object that can be edited. It keeps the order of its members, which models
// follow. A value is an *object, a []any, or a literal.
type object struct {
	// order may hold keys that have since been removed.
	order   []string
	members map[string]any
}

// literal is a string, number, boolean or null, as it was written.
type literal string

func quote(text string) literal { return literal(JSON(text)) }

// parseObject returns nil unless text is a JSON object within the limits of [Parse].
func parseObject(text []byte) *object {
	if _, err := Parse(string(text)); err != nil {
		return nil
	}
	root, _ := tree(gjson.ParseBytes(text)).(*object)
	return root
}

func tree(value gjson.Result) any {
	switch {
	case value.IsObject():
		o := new(object)
		for key, member := range value.ForEach {
			o.set(StringOf(key), tree(member))
		}
		return o
	case value.IsArray():
		list := []any{}
		for _, element := range value.ForEach {
			list = append(list, tree(element))
		}
		return list
	}
	return literal(value.Raw)
}

// get returns nil for a missing member. Like the other readers, it takes a nil object for an empty one.
func (o *object) get(key string) any {
	if o == nil {
		return nil
	}
	return o.members[key]
}

func (o *object) has(key string) bool { return o.get(key) != nil }

func (o *object) text(key string) string { return textOf(o.get(key)) }

func (o *object) object(key string) *object {
	member, _ := o.get(key).(*object)
	return member
}

func (o *object) list(key string) []any {
	member, _ := o.get(key).([]any)
	return member
}

// all yields the members in order. The loop may change them.
func (o *object) all() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		if o == nil {
			return
		}
		for _, key := range o.order {
			if value := o.members[key]; value != nil && !yield(key, value) {
				return
			}
		}
	}
}

func (o *object) set(key string, value any) *object {
	if o.members == nil {
		o.members = map[string]any{}
	}
	if _, known := o.members[key]; !known {
		o.order = append(o.order, key)
	}
	o.members[key] = value
	return o
}

// take removes a member and returns it.
func (o *object) take(key string) any {
	value := o.get(key)
	if value != nil {
		o.members[key] = nil
	}
	return value
}

// ensure returns a member that is an object, and makes it if need be.
func (o *object) ensure(key string) *object {
	if o.object(key) == nil {
		o.set(key, new(object))
	}
	return o.object(key)
}

// textOf returns "" for anything but a string.
func textOf(value any) string {
	if text, ok := value.(literal); ok && text[0] == '"' {
		return StringOf(gjson.Parse(string(text)))
	}
	return ""
}

func encode(value any) string { return string(appendJSON(nil, value)) }

func appendJSON(out json.RawMessage, value any) json.RawMessage {
	switch value := value.(type) {
	case *object:
		out = append(out, '{')
		separator := ""
		for key, member := range value.all() {
			out = appendJSON(append(out, separator+string(quote(key))+":"...), member)
			separator = ","
		}
		return append(out, '}')
	case []any:
		out = append(out, '[')
		for i, element := range value {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(out, element)
		}
		return append(out, ']')
	case literal:
		return append(out, value...)
	}
	return out
}

// The keywords that hold schemas: one or a list of them, or one for each name.
var (
	holdsSchemas = []string{"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties",
		"unevaluatedProperties", "propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
	namesSchemas = []string{"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
)

// subschemas returns a schema and all the schemas in it, each once and before those that it holds.
// Data, such as a default or an example, is left out however much it looks like a schema.
func subschemas(root *object) []*object {
	var found []*object
	seen := map[*object]bool{}
	var visit func(value any)
	visit = func(value any) {
		list, _ := value.([]any)
		for _, element := range list {
			visit(element)
		}
		schema, ok := value.(*object)
		if !ok || seen[schema] {
			return
		}
		found, seen[schema] = append(found, schema), true
		for keyword, member := range schema.all() {
			var named *object
			switch {
			case slices.Contains(holdsSchemas, keyword):
				visit(member)
			case slices.Contains(namesSchemas, keyword):
				named = schema.object(keyword)
			case keyword == "components": // A schema that was made from OpenAPI may keep its definitions there.
				named = schema.object(keyword).object("schemas")
			}
			for _, inner := range named.all() {
				visit(inner)
			}
		}
	}
	visit(root)
	return found
}
