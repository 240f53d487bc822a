package openapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/schema"
)

// A tool's schema may be looser than the document's, since the service has the last word. It is never
// stricter, or a call that the service would take could not be made.
const (
	// maxSchemaBytes is the size past which a tool's schema loses its deepest levels.
	maxSchemaBytes = 64 << 10
	maxSchemaDepth = 16
)

// schema returns the JSON Schema of the operation's arguments.
func (l *layout) schema() (json.RawMessage, error) {
	roots := lists.Map(l.arguments, func(a *argument) *openapi3.Schema { return a.schema })
	if l.body != nil && l.body.others != nil {
		roots = append(roots, l.body.others)
	}
	w := survey(roots)
	text := l.write(w)
	for len(text) > maxSchemaBytes && w.limit > 0 {
		w.limit--
		text = l.write(w)
	}
	_, err := schema.Compile(text)
	if err != nil {
		// A pattern may be in a dialect that only the service's own language has.
		w.noPatterns = true
		text = l.write(w)
		_, err = schema.Compile(text)
	}
	if err != nil {
		return nil, fmt.Errorf("its schema is not valid: %w", err)
	}
	return text, nil
}

func (l *layout) write(w *schemaWriter) json.RawMessage {
	w.names, w.defs = map[*openapi3.Schema]string{}, map[string]any{}
	properties, required := map[string]any{}, []string{}
	for _, a := range l.arguments {
		if a.hidden {
			continue
		}
		property := w.use(a.schema)
		if a.description != "" {
			property["description"] = clip(a.description, maxDescription)
		}
		if properties[a.name] = property; a.required {
			required = append(required, a.name)
		}
	}
	// A misspelt argument would not be sent, so the model must hear of it.
	root := map[string]any{"type": "object", "properties": properties, "additionalProperties": false}
	if l.body != nil && l.body.others != nil {
		root["additionalProperties"] = w.use(l.body.others)
	}
	if len(required) > 0 {
		root["required"] = required
	}
	if len(w.defs) > 0 {
		root["$defs"] = w.defs
	}
	return schema.JSON(root)
}

// schemaWriter turns OpenAPI's schemas into JSON Schema 2020-12.
type schemaWriter struct {
	// depths holds each schema's least distance from an argument. One at limit is written without what it holds.
	depths, uses map[*openapi3.Schema]int
	limit        int
	noPatterns   bool
	// A large schema that is used twice, as a recursive one is, stands once under $defs.
	names map[*openapi3.Schema]string
	defs  map[string]any
}

func survey(roots []*openapi3.Schema) *schemaWriter {
	w := &schemaWriter{depths: map[*openapi3.Schema]int{}, uses: map[*openapi3.Schema]int{}}
	var queue []*openapi3.Schema
	reach := func(s *openapi3.Schema, depth int) {
		if w.uses[s]++; w.uses[s] == 1 {
			w.depths[s], w.limit, queue = depth, min(depth+1, maxSchemaDepth), append(queue, s)
		}
	}
	for _, root := range roots {
		reach(root, 0)
	}
	entered := map[*openapi3.Schema]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		dropReadOnly(s)
		cutCircles(s, entered)
		for _, inner := range innerSchemas(s) {
			reach(inner.Value, w.depths[s]+1)
		}
	}
	return w
}

func innerSchemas(s *openapi3.Schema) openapi3.SchemaRefs {
	inner := slices.Concat(s.AllOf, s.OneOf, s.AnyOf, s.PrefixItems, openapi3.SchemaRefs{s.Items, s.AdditionalProperties.Schema},
		slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.PatternProperties)))
	return slices.DeleteFunc(inner, func(ref *openapi3.SchemaRef) bool { return ref == nil || ref.Value == nil })
}

// cutCircles loosens a schema that includes itself for one and the same value, as a pet does that is
// one of a cat and a dog, which are each all of a pet. No validator would get to the end of it.
// Entered is true for the schemas on the way here, and false for those that are done.
func cutCircles(s *openapi3.Schema, entered map[*openapi3.Schema]bool) {
	if _, known := entered[s]; known {
		return
	}
	entered[s] = true
	for _, branches := range []openapi3.SchemaRefs{s.AllOf, s.OneOf, s.AnyOf} {
		for i, branch := range branches {
			if entered[valueOf(branch)] {
				branches[i] = openapi3.NewSchema().NewRef()
			}
			cutCircles(valueOf(branches[i]), entered)
		}
	}
	entered[s] = false
}

// use returns a schema, or a reference to it.
func (w *schemaWriter) use(s *openapi3.Schema) map[string]any {
	if w.uses[s] < 2 || len(s.Enum) <= 8 && (w.depths[s] >= w.limit || len(innerSchemas(s)) == 0) {
		return w.write(s)
	}
	if w.names[s] == "" {
		name := fmt.Sprintf("shared%d", len(w.names)+1)
		w.names[s] = name
		w.defs[name] = w.write(s)
	}
	return map[string]any{"$ref": "#/$defs/" + w.names[s]}
}

func (w *schemaWriter) write(s *openapi3.Schema) map[string]any {
	if s.Always != nil && !*s.Always {
		return map[string]any{"not": map[string]any{}}
	}
	out := ownKeywords(s)
	if w.noPatterns {
		delete(out, "pattern")
	}
	if w.depths[s] < w.limit {
		w.addInner(out, s)
	}
	if s.Nullable && (out["allOf"] != nil || out["anyOf"] != nil) {
		return map[string]any{"anyOf": []any{out, map[string]any{"type": "null"}}}
	}
	return out
}

func (w *schemaWriter) addInner(out map[string]any, s *openapi3.Schema) {
	list := func(refs openapi3.SchemaRefs) (written []any) {
		for _, ref := range refs {
			written = append(written, w.use(valueOf(ref)))
		}
		return written
	}
	// The branches of a real oneOf often overlap, and only a discriminator tells them apart.
	all, some := list(s.AllOf), list(s.AnyOf)
	if one := list(s.OneOf); some == nil {
		some = one
	} else if one != nil {
		all = append(all, map[string]any{"anyOf": one})
	}
	for keyword, schemas := range map[string][]any{"allOf": all, "anyOf": some, "prefixItems": list(s.PrefixItems)} {
		if schemas != nil {
			out[keyword] = schemas
		}
	}
	if s.Items != nil {
		out["items"] = w.use(valueOf(s.Items))
	}
	properties := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if property := valueOf(s.Properties[name]); !property.ReadOnly {
			properties[name] = w.use(property)
			out["properties"] = properties
		}
	}
	if len(s.Required) > 0 {
		out["required"] = slices.Compact(slices.Sorted(slices.Values(s.Required)))
	}
	switch extra := s.AdditionalProperties; {
	case len(s.PatternProperties) > 0:
	case extra.Schema != nil:
		out["additionalProperties"] = w.use(valueOf(extra.Schema))
	case extra.Has != nil:
		out["additionalProperties"] = *extra.Has
	}
}

var (
	jsonTypes = []string{"string", "number", "integer", "boolean", "array", "object", "null"}
	// plainKeywords mean the same in both languages, and hold no schema.
	plainKeywords = []string{"format", "default", "const", "minimum", "maximum", "multipleOf", "minLength", "maxLength", "pattern",
		"minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties", "deprecated"}
)

// ownKeywords returns what a schema says of a value itself, and not of those in it.
func ownKeywords(s *openapi3.Schema) map[string]any {
	out := map[string]any{}
	marshalled, _ := s.MarshalYAML()
	stated, _ := marshalled.(map[string]any)
	for _, keyword := range plainKeywords {
		if value := stated[keyword]; value != nil && !rounded(value) {
			out[keyword] = value
		}
	}
	if text := strings.TrimSpace(s.Description); text != "" {
		out["description"] = clip(text, maxDescription)
	}
	for keyword, exclusive := range map[string]openapi3.ExclusiveBound{"Minimum": s.ExclusiveMin, "Maximum": s.ExclusiveMax} {
		if bound := strings.ToLower(keyword); exclusive.IsTrue() && out[bound] != nil {
			out["exclusive"+keyword] = out[bound]
			delete(out, bound)
		} else if exclusive.Value != nil && !rounded(exclusive.Value) {
			out["exclusive"+keyword] = exclusive.Value
		}
	}
	types := slices.Clone(s.Type.Slice())
	if s.Nullable && len(types) > 0 && !slices.Contains(types, "null") {
		types = append(types, "null")
	}
	switch {
	case len(types) == 0 || slices.ContainsFunc(types, func(name string) bool { return !slices.Contains(jsonTypes, name) }):
	case len(types) == 1:
		out["type"] = types[0]
	default:
		out["type"] = types
	}
	if choices := enumOf(s); len(choices) > 0 {
		out["enum"] = choices
	}
	return out
}

// enumOf returns nil for choices that can't be what was meant, such as the number 1.10 for a string.
func enumOf(s *openapi3.Schema) []any {
	if len(s.Enum) == 0 || slices.ContainsFunc(s.Enum, func(choice any) bool {
		_, isText := choice.(string)
		return rounded(choice) || choice != nil && len(s.Type.Slice()) == 1 && isText != s.Type.Is(openapi3.TypeString)
	}) {
		return nil
	}
	if s.Nullable && !slices.ContainsFunc(s.Enum, func(choice any) bool { return choice == nil }) {
		return append(slices.Clone(s.Enum), nil)
	}
	return s.Enum
}

// rounded reports a number so large that the parser may have lost some of its digits.
func rounded(value any) bool {
	if pointer, ok := value.(*float64); ok {
		value = *pointer
	}
	number, ok := value.(float64)
	return ok && math.Abs(number) >= 1<<53
}
