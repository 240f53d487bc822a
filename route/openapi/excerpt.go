package openapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"github.com/belay/belay/internal/schema"
)

// maxCopied is the size past which an excerpt lets anything stand for the schemas that are still
// further away. A tool's schema has no room for them, and in some documents each operation reaches all.
const maxCopied = 2 * maxSchemaBytes

// excerpt is a document that holds one operation's request and the schemas that it refers to. The
// parser is given that in place of the whole: responses and other operations are most of a large
// document, and would cost seconds at each start. It also never has a reference to follow elsewhere.
type excerpt struct {
	schemas map[string]json.RawMessage
	// names holds the name under schemas for each target of a reference, and waiting those not yet copied.
	names   map[string]string
	waiting []named
	size    int
	// broken is the first reference that led nowhere. It may stand in an example, where it does no harm.
	broken error
}

func newExcerpt() *excerpt {
	return &excerpt{schemas: map[string]json.RawMessage{}, names: map[string]string{}}
}

type named struct {
	name string
	value
}

// parse returns the operation's parameters, its path's first, and its body.
func (o *Operation) parse() (parsed *openapi3.Operation, err error) {
	x := newExcerpt()
	operation := map[string]any{}
	var parameters []any
	for _, list := range []value{o.item.get("parameters"), o.fields.get("parameters")} {
		for _, item := range list.Array() {
			parameter, err := x.take(value{item, list.in}, "name", "in", "description", "required", "style", "explode", "schema", "content")
			if err != nil {
				return nil, fmt.Errorf("a parameter: %w", err)
			}
			parameters = append(parameters, parameter)
		}
	}
	operation["parameters"] = parameters
	if body := o.fields.get("requestBody"); body.Type != gjson.Null && !o.reads() {
		taken, err := x.take(body, "description", "required", "content")
		if err != nil {
			return nil, fmt.Errorf("its body: %w", err)
		}
		// Few documents mark a body as required, although the service can't do without it.
		if taken["required"] == nil && o.Method != http.MethodDelete {
			taken["required"] = json.RawMessage("true")
		}
		operation["requestBody"] = taken
	}
	for x.size = 0; len(x.waiting) > 0; x.waiting = x.waiting[1:] {
		if next := x.waiting[0]; x.size <= maxCopied {
			x.schemas[next.name] = x.copy(next.value)
		} else {
			x.schemas[next.name] = json.RawMessage(`{"additionalProperties":true}`)
		}
	}
	return x.load(o.api.root, operation)
}

// take copies some members of an object, which may be given by a reference.
func (x *excerpt) take(v value, keys ...string) (map[string]json.RawMessage, error) {
	members, err := v.object()
	if err != nil {
		return nil, err
	}
	taken := map[string]json.RawMessage{}
	for _, key := range keys {
		if member := members.get(key); member.Type != gjson.Null {
			taken[key] = x.copy(member)
		}
	}
	return taken, nil
}

var reference = regexp.MustCompile(`"\$ref":"(?:[^"\\]|\\.)*"`)

// copy returns a value with its references pointed into the excerpt.
func (x *excerpt) copy(v value) json.RawMessage {
	text := pretty.Ugly([]byte(v.Raw))
	x.size += len(text)
	return reference.ReplaceAllFunc(text, func(member []byte) []byte {
		target, id, err := v.in.resolve(schema.StringOf(gjson.ParseBytes(member[len(`"$ref":`):])))
		switch {
		case err != nil:
			x.broken = cmp.Or(x.broken, err)
			return []byte(`"$ref":"#/components/schemas/missing"`)
		case isExample(id, target):
			return []byte(`"summary":""`)
		case x.names[id] == "":
			x.names[id] = fmt.Sprintf("%.40s_%d", unfitForName.ReplaceAllString(path.Base(id), ""), len(x.names))
			x.waiting = append(x.waiting, named{x.names[id], target})
		}
		return fmt.Appendf(nil, `"$ref":"#/components/schemas/%s"`, x.names[id])
	})
}

// isExample tells the one other kind of thing that a request refers to from a schema.
func isExample(id string, target value) bool {
	return strings.Contains(id, "#/components/examples/") || !strings.Contains(id, "#/components/schemas/") &&
		slices.ContainsFunc([]string{"value", "externalValue"}, func(key string) bool { return target.Get(key).Exists() })
}

func (x *excerpt) load(root *document, operation map[string]any) (*openapi3.Operation, error) {
	version, _ := root.at("/openapi")
	text := schema.JSON(map[string]any{
		"openapi":    version.String()[:3] + ".0",
		"paths":      map[string]any{"/": map[string]any{"post": operation}},
		"components": map[string]any{"schemas": x.schemas},
	})
	// The parser would take the last of two equal keys in silence.
	if _, err := schema.Parse(string(text)); err != nil {
		return nil, fmt.Errorf("its request, with the schemas that it refers to: %w", err)
	}
	var doc openapi3.T
	if err := json.Unmarshal(text, &doc); err != nil {
		return nil, fmt.Errorf("its request is not valid OpenAPI (%w); correct the document, or exclude it", err)
	}
	post := doc.Paths.Value("/").Post
	dropExamples(post)
	if err := openapi3.NewLoader().ResolveRefsIn(&doc, nil); err != nil {
		return nil, cmp.Or(x.broken, fmt.Errorf("its request is not valid OpenAPI: %w", err))
	}
	return post, nil
}

// dropExamples spares the parser the references among them.
func dropExamples(operation *openapi3.Operation) {
	var contents []openapi3.Content
	for _, parameter := range operation.Parameters {
		contents = append(contents, parameter.Value.Content)
	}
	if body := operation.RequestBody; body != nil {
		contents = append(contents, body.Value.Content)
	}
	for _, content := range contents {
		for _, media := range content {
			if media != nil {
				media.Examples = nil
			}
		}
	}
}
