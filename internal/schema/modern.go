package schema

import (
	"encoding/json"
	"slices"
)

const (
	yes  literal = "true"
	no   literal = "false"
	null literal = "null"
)

// Mend returns a schema that does not compile in the spelling of the current draft, if that
// makes it compile. Servers often write an older draft without saying so. Any other schema is
// returned as it is.
func Mend(text json.RawMessage) json.RawMessage {
	if _, err := Compile(text); err == nil {
		return text
	}
	root := parseObject(text)
	if root == nil {
		return text
	}
	refs := referencesIn(root)
	modernize(root)
	refs.repoint(root, false)
	mended := appendJSON(nil, root)
	if _, err := Compile(mended); err != nil {
		return text
	}
	return mended
}

// modernize respells what JSON Schema 2020-12 no longer allows, and keeps its meaning.
func modernize(root *object) {
	before := encode(root)
	for _, schema := range subschemas(root) {
		dropUnset(schema)
		respellTuple(schema)
		respellBound(schema, "exclusiveMinimum", "minimum")
		respellBound(schema, "exclusiveMaximum", "maximum")
		respellRequired(schema)
	}
	if encode(root) != before {
		root.take("$schema") // It may name the older draft.
	}
}

// dropUnset removes what a server's encoder has written for a keyword with no value:
// null, or PHP's [] for an empty object.
func dropUnset(schema *object) {
	for keyword, value := range schema.all() {
		structural := slices.Contains(holdsSchemas, keyword) || slices.Contains(namesSchemas, keyword)
		if value == null && (structural || slices.Contains([]string{"type", "required", "enum", "description", "title", "format", "pattern"}, keyword)) {
			schema.take(keyword)
		} else if list, ok := value.([]any); ok && len(list) == 0 && structural {
			schema.take(keyword)
		}
	}
}

func respellTuple(schema *object) {
	if schema.list("items") == nil {
		return
	}
	schema.set("prefixItems", schema.take("items"))
	if rest := schema.take("additionalItems"); rest != nil {
		schema.set("items", rest)
	}
}

// respellBound handles draft 4, in which a flag makes a bound exclusive.
func respellBound(schema *object, exclusive, bound string) {
	switch flag := schema.get(exclusive); {
	case flag == yes && schema.has(bound):
		schema.set(exclusive, schema.take(bound))
	case flag == yes, flag == no:
		schema.take(exclusive)
	}
}

// respellRequired handles draft 3, in which a property says itself that it is required.
func respellRequired(schema *object) {
	if flag := schema.get("required"); flag == yes || flag == no {
		schema.take("required") // If it is a property, its object has been dealt with.
	}
	var names []any
	for name, property := range schema.object("properties").all() {
		if property, ok := property.(*object); ok && property.get("required") == yes {
			names = append(names, quote(name))
		}
	}
	if names = append(schema.list("required"), names...); len(names) > 0 {
		schema.set("required", distinct(names))
	}
}

// distinct returns the first of each group of values that are written alike.
func distinct(values []any) []any {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(values), func(value any) bool {
		text := encode(value)
		repeated := seen[text]
		seen[text] = true
		return repeated
	})
}
