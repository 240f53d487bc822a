package schema

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Demand is a set of things that a provider asks of a tool's schema, beyond the two that all do:
// the current draft's spelling, and an object with no alternatives at the top.
type Demand uint

// The demands.
const (
	// PlainTop forbids enum, const and not at the top too.
	PlainTop Demand = 1 << iota
	// Items asks every array for the schema of its items.
	Items
	// NoBooleans forbids true and false in place of a property's schema.
	NoBooleans
	// PlainNames limits the names of the top's properties to 64 letters, digits and "_.-".
	PlainNames
	// PlainPatterns forbids look-arounds and Unicode classes in a pattern.
	PlainPatterns
	// PlainRefs asks that a $ref stands alone, points into $defs, and closes no loop of required values.
	PlainRefs
	// KnownRequired asks that each required property is described.
	KnownRequired
	// PlainEnums forbids a slash in an enum's values.
	PlainEnums
)

type adaptation struct {
	text    string
	demands Demand
}

// adapted spares each request the reading of its tools' schemas.
var adapted, _ = lru.New[adaptation, string](1024)

// Adapt rewrites a tool's schema so that it meets a provider's demands. What can't be respelled
// moves into a description, where the model still reads it. A schema that meets them already,
// or that [Parse] rejects, is returned as it is.
//
// The result is only for the provider. Arguments are checked against the original.
func Adapt(text json.RawMessage, demands Demand) json.RawMessage {
	key := adaptation{string(text), demands}
	if known, ok := adapted.Get(key); ok {
		return json.RawMessage(known)
	}
	result := key.text
	if root := parseObject(text); root != nil {
		before := encode(root)
		demands.apply(root)
		if after := encode(root); after != before {
			result = after
		}
	}
	adapted.Add(key, result)
	return json.RawMessage(result)
}

func (d Demand) apply(root *object) {
	// The rules go through the schemas as they were written. That takes in those that are only referred to
	// from now on, and each comes before those in it, so no description is ever quoted in another.
	refs, schemas := referencesIn(root), subschemas(root)
	modernize(root)
	flatten(root, refs)
	if d&PlainTop != 0 {
		explainAside(root, "enum", "const", "not")
	}
	if d&PlainNames != 0 {
		matchOddNames(root)
	}
	if d&PlainRefs != 0 {
		refs.cutLoops(root)
	}
	for _, schema := range append(schemas, subschemas(root)...) {
		for _, rule := range rules {
			if d&rule.demand != 0 {
				rule.meet(schema)
			}
		}
	}
	refs.repoint(root, d&PlainRefs != 0)
}

// rules meet the demands that hold at every level of a schema.
var rules = []struct {
	demand Demand
	meet   func(schema *object)
}{
	{PlainRefs, isolateRef},
	{Items, describeItems},
	{NoBooleans, spellOutBooleans},
	{KnownRequired, describeRequired},
	{PlainPatterns, func(schema *object) {
		if fancyPattern.MatchString(schema.text("pattern")) {
			explainAside(schema, "pattern")
		}
	}},
	{PlainEnums, func(schema *object) {
		if slices.ContainsFunc(schema.list("enum"), func(value any) bool { return strings.Contains(textOf(value), "/") }) {
			explainAside(schema, "enum")
		}
	}},
}

var (
	fancyPattern = regexp.MustCompile(`\\[pP]\{|\(\?<?[=!]`)
	plainName    = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
)

// explainAside moves keywords from a schema into its description.
func explainAside(schema *object, keywords ...string) {
	aside := new(object)
	for _, keyword := range keywords {
		if value := schema.take(keyword); value != nil {
			aside.set(keyword, value)
		}
	}
	if aside.members != nil {
		addNote(schema, "It must also match this JSON Schema: "+encode(aside))
	}
}

func addNote(schema *object, note string) {
	schema.set("description", quote(strings.TrimSpace(schema.text("description")+"\n\n"+note)))
}

// matchOddNames describes a property such as "filter[id]" by a pattern that matches only its name.
// Unlike a new name, that needs no undoing in the model's calls.
func matchOddNames(root *object) {
	var names []any
	properties := root.object("properties")
	for name := range properties.all() {
		if !plainName.MatchString(name) {
			root.ensure("patternProperties").set("^"+regexp.QuoteMeta(name)+"$", properties.take(name))
			names = append(names, quote(name))
		}
	}
	if names != nil {
		addNote(root, "patternProperties describes these further properties: "+encode(names))
	}
}

func isolateRef(schema *object) {
	if !schema.has("$ref") {
		return
	}
	var others []string
	for keyword := range schema.all() {
		if keyword != "description" && keyword != "default" && !strings.HasPrefix(keyword, "$") {
			others = append(others, keyword)
		}
	}
	explainAside(schema, others...)
}

func describeItems(schema *object) {
	isArray := schema.text("type") == "array" || slices.ContainsFunc(schema.list("type"), func(kind any) bool { return textOf(kind) == "array" })
	if !isArray || schema.object("items") != nil {
		return
	}
	tuple := schema.list("prefixItems")
	length := literal(strconv.Itoa(len(tuple)))
	if schema.get("items") == no && !schema.has("maxItems") {
		schema.set("maxItems", length)
	}
	items := new(object)
	// Some servers read only items, so it tells the type of a tuple's values if they have one.
	var kinds []any
	for _, element := range tuple {
		element, _ := element.(*object)
		kinds = append(kinds, quote(element.text("type")))
	}
	if kinds = distinct(kinds); len(kinds) == 1 && schema.get("maxItems") == length && !slices.Contains([]string{"", "array"}, textOf(kinds[0])) {
		items.set("type", kinds[0])
	}
	schema.set("items", items)
}

func spellOutBooleans(schema *object) {
	properties := schema.object("properties")
	for name, property := range properties.all() {
		switch property {
		case yes:
			properties.set(name, new(object))
		case no:
			properties.take(name)
		}
	}
	for _, keyword := range []string{"allOf", "anyOf", "oneOf", "prefixItems"} {
		for i, branch := range schema.list(keyword) {
			if branch == yes {
				schema.list(keyword)[i] = new(object)
			}
		}
	}
}

func describeRequired(schema *object) {
	if schema.text("type") != "object" && !schema.has("properties") {
		return // It is a branch that only requires what its parent describes.
	}
	for _, name := range schema.list("required") {
		if name := textOf(name); !schema.object("properties").has(name) {
			schema.ensure("properties").set(name, new(object))
		}
	}
}
