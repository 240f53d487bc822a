package openapi_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/route/openapi"
)

func accepts(t *testing.T, tool *belay.Tool, cases map[string]bool) {
	t.Helper()
	compiled, err := schema.Compile(tool.Parameters)
	if err != nil {
		t.Fatal(err)
	}
	for args, want := range cases {
		value, err := schema.Parse(args)
		if err == nil {
			err = compiled.Validate(value)
		}
		if (err == nil) != want {
			t.Errorf("%s: got %v from %.500s", args, err, tool.Parameters)
		}
	}
}

func withProperty(t *testing.T, version, property, schemas string) *belay.Tool {
	t.Helper()
	text := strings.Replace(head, "3.0.3", version, 1) + "paths: " + post("application/json", "{properties: {v: "+property+"}}") + "\ncomponents: {schemas: {" + schemas + "}}"
	return mustOnly(t, openapi.Config{}, strings.ReplaceAll(text, "@", "#/components/schemas/"))
}

func TestSchemasKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	const schemas = `S: {type: string}, Base: {properties: {id: {type: string, readOnly: true}}},
  Pet: {oneOf: [{$ref: "@Cat"}, {$ref: "@Dog"}], discriminator: {propertyName: kind, mapping: {cat: "@Cat", dog: dog.yaml}}},
  Cat: {allOf: [{$ref: "@Pet"}, {required: [lives]}]}, Dog: {allOf: [{$ref: "@Pet"}, {required: [name]}]}`
	for _, test := range []struct{ version, property, good, bad string }{
		{"3.0.3", "{type: string, enum: [a], nullable: true}", `null`, `"b"`},
		{"3.0.3", `{allOf: [{$ref: "@S"}], nullable: true}`, `null`, `1`},
		{"3.0.3", "{type: number, minimum: 0, exclusiveMinimum: true}", `0.1`, `0`},
		{"3.1.0", "{type: [number, 'null'], exclusiveMinimum: 0}", `null`, `0`},
		{"3.1.0", `{$ref: "@S", maxLength: 1}`, `"a"`, `"ab"`},
		{"3.1.0", `{type: array, prefixItems: [{const: a}], items: false}`, `["a"]`, `["a", 1]`},
		{"3.0.3", `{allOf: [{$ref: "@Base"}, {required: [id, name]}]}`, `{"name": 1}`, `{}`},
		{"3.0.3", `{$ref: "@Pet"}`, `{"lives": 9, "name": "Tom"}`, `{}`},
		{"3.0.3", "{type: string, enum: [no, 2024-01-01, 007]}", `"007"`, `"7"`},
		{"3.0.3", "{type: string, enum: [1.10]}", `"1.10"`, `1.1`},
		{"3.0.3", "{type: integer, enum: [9007199254740993], maximum: 9007199254740993}", `9007199254740993`, `"a"`},
		{"3.0.3", `{type: string, pattern: '^\p{Alnum}++(?<n>'}`, `"a"`, `1`},
		{"3.0.3", `{type: string, example: {$ref: elsewhere.yaml}}`, `"a"`, `1`},
		{"3.0.3", `{<<: [{type: string, maxLength: 9}], maxLength: 1}`, `"a"`, `"ab"`},
	} {
		accepts(t, withProperty(t, test.version, test.property, schemas), map[string]bool{`{"v": ` + test.good + `}`: true, `{"v": ` + test.bad + `}`: false, `{"w": 1}`: false})
	}
}

func TestAHugeSchemaLosesItsDeepestLevels(t *testing.T) {
	t.Parallel()
	var schemas strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&schemas, `N%d: {type: object, description: %s, properties: {l: {$ref: "@N%d"}, r: {$ref: "@N%d"}}},`, i, strings.Repeat("x", 500), (2*i+1)%1000, (2*i+2)%1000)
	}
	tool := withProperty(t, "3.0.3", `{$ref: "@N0"}`, schemas.String())
	if len(tool.Parameters) > 64<<10 {
		t.Errorf("the schema has %d bytes", len(tool.Parameters))
	}
	accepts(t, tool, map[string]bool{`{"v": {"l": {"r": 1}}}`: false, `{"v":` + strings.Repeat(`{"l":`, 30) + "{}" + strings.Repeat("}", 31): true})
}

// Each value of a document is replaced in turn by each of several wrong ones.
func TestNoMistakeInADocumentPanics(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(shop)
	if err == nil {
		text, err = yaml.YAMLToJSON(text)
	}
	if err != nil {
		t.Fatal(err)
	}
	file, usable := save(t, "api.json", ""), 0
	var walk func(path string, v gjson.Result)
	walk = func(path string, v gjson.Result) {
		for key, member := range v.ForEach {
			at := path + gjson.Escape(key.String())
			if key.Str == "responses" {
				continue
			}
			for _, wrong := range []string{`null`, `[null]`, `{"$ref": "#/components/schemas/Item"}`, `{"$ref": "#"}`} {
				spoilt, _ := sjson.SetRawBytes(text, at, []byte(wrong))
				if err := os.WriteFile(file, spoilt, 0o600); err != nil {
					t.Fatal(err)
				}
				if names, _ := namesOf(t, openapi.Config{Spec: file, Credentials: map[string]string{"key": shopKey}}); names != "" {
					usable++
				}
			}
			if member.Type == gjson.JSON {
				walk(at+".", member)
			}
		}
	}
	if walk("", gjson.ParseBytes(text)); usable == 0 {
		t.Error("each mistake spoilt the whole document")
	}
}
