package schema

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// references gives, for each schema with a $ref into its own document, the schema that is meant.
// It is made before the document is edited, since an edit may move either.
type references map[*object]*object

func referencesIn(root *object) references {
	schemas := subschemas(root)
	isSchema := map[*object]bool{}
	for _, schema := range schemas {
		isSchema[schema] = true
	}
	refs := references{}
	for _, schema := range schemas {
		if target := resolve(root, schema.text("$ref")); isSchema[target] {
			refs[schema] = target
		}
	}
	return refs
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// resolve follows a JSON pointer. It returns nil if that leads to no object in root.
func resolve(root *object, ref string) *object {
	pointer, _ := url.PathUnescape(ref)
	steps := strings.Split(pointer, "/")
	if steps[0] != "#" {
		return nil
	}
	var at any = root
	for _, step := range steps[1:] {
		switch from := at.(type) {
		case *object:
			at = from.get(pointerEscapes.Replace(step))
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(from) {
				return nil
			}
			at = from[i]
		default:
			return nil
		}
	}
	target, _ := at.(*object)
	return target
}

var intoDefs = regexp.MustCompile(`^#/\$defs/[^/]+$`)

// repoint puts into $defs each schema that an edit has taken from under its references.
// With all, it does so for every schema that is referred to.
func (refs references) repoint(root *object, all bool) {
	if all && !root.has("$defs") && root.object("definitions") != nil {
		root.set("$defs", root.take("definitions"))
	}
	names := map[*object]string{}
	for name, definition := range root.object("$defs").all() {
		if definition, ok := definition.(*object); ok {
			names[definition] = name
		}
	}
	last, done := 0, map[*object]bool{}
	for queue := subschemas(root); len(queue) > 0; queue = queue[1:] {
		schema := queue[0]
		ref, target := schema.text("$ref"), refs[schema]
		if done[schema] || ref == "" || target == nil || target == root || resolve(root, ref) == target && (!all || intoDefs.MatchString(ref)) {
			continue
		}
		done[schema] = true
		for defs := root.ensure("$defs"); names[target] == ""; {
			last++
			if name := "shared" + strconv.Itoa(last); !defs.has(name) {
				defs.set(name, target)
				names[target], queue = name, append(queue, subschemas(target)...)
			}
		}
		step := strings.NewReplacer("~", "~0", "/", "~1").Replace(names[target])
		schema.set("$ref", quote("#/$defs/"+url.PathEscape(step)))
	}
}

// cutLoops replaces by a note each reference through which a schema requires a value of its own kind.
// A loop through an optional property, or a list that may be empty, stays.
func (refs references) cutLoops(root *object) {
	// inLoop is set for a schema while it is being entered. It stays set if the schema holds one that is.
	inLoop := map[*object]bool{}
	var enter func(value any) bool
	enter = func(value any) bool {
		schema, _ := value.(*object)
		if loops, entered := inLoop[schema]; entered || schema == nil {
			return loops
		}
		inLoop[schema] = true
		if enter(refs[schema]) {
			explainAside(schema, "$ref")
		}
		loops := false
		for _, part := range requiredParts(schema) {
			loops = enter(part) || loops
		}
		inLoop[schema] = loops
		return loops
	}
	for _, schema := range subschemas(root) {
		enter(schema)
	}
}

// requiredParts returns the schemas in a schema that a value can't avoid by leaving something out.
func requiredParts(schema *object) []any {
	parts := slices.Concat(schema.list("allOf"), schema.list("anyOf"), schema.list("oneOf"))
	for _, name := range schema.list("required") {
		parts = append(parts, schema.object("properties").get(textOf(name)))
	}
	if schema.has("minItems") && schema.get("minItems") != literal("0") {
		parts = append(parts, schema.get("items"))
	}
	return parts
}
