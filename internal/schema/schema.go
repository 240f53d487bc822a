// Package schema reads JSON strictly and validates it, keeping every digit.
package schema

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Schema is a compiled JSON Schema.
type Schema struct{ compiled *jsonschema.Schema }

// cache spares each run the compiling of its tools' schemas.
var cache, _ = lru.New[string, *Schema](1024)

// Compile checks and compiles a schema. It reads no file and no URL.
func Compile(text []byte) (*Schema, error) {
	if s, ok := cache.Get(string(text)); ok {
		return s, nil
	}
	document, err := Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("not valid JSON: %w", err)
	}
	const location = "belay:///schema"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	compiler.UseRegexpEngine(compilePattern)
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(location)
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return nil, explain(invalid.Err)
	}
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), location, ""))
	}
	s := &Schema{compiled}
	cache.Add(string(text), s)
	return s, nil
}

// Validate checks a value from [Parse]. Its error names each field at fault.
func (s *Schema) Validate(value any) error {
	return explain(s.compiled.Validate(value))
}

// AllowsObject reports whether the schema's type leaves room for an object.
func (s *Schema) AllowsObject() bool {
	return s.compiled.Types == nil || slices.Contains(s.compiled.Types.ToStrings(), "object")
}

// Outline sums up an object's properties, as in "{id: string, limit?: integer}".
// It is empty if the schema lists none.
func (s *Schema) Outline() string {
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(s.compiled.Properties)) {
		field, property := name, s.compiled.Properties[name]
		if !slices.Contains(s.compiled.Required, name) {
			field += "?"
		}
		if property.Types != nil {
			field += ": " + strings.Join(property.Types.ToStrings(), "|")
		}
		fields = append(fields, field)
	}
	if len(fields) == 0 {
		return ""
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

// explain flattens the validator's tree to its leaves, in a stable order. Any other
// error, or nil, is returned as it is.
func explain(err error) error {
	root, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	var faults []string
	var walk func(*jsonschema.ValidationError)
	walk = func(e *jsonschema.ValidationError) {
		if len(e.Causes) == 0 {
			faults = append(faults, strings.TrimPrefix(e.Error(), "at '': "))
		}
		for _, cause := range e.Causes {
			walk(cause)
		}
	}
	walk(root)
	slices.Sort(faults)
	return errors.New(strings.Join(slices.Compact(faults), "; "))
}

type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema cannot refer to other documents; copy the definition into $defs")
}

// compilePattern falls back on a backtracking engine for the look-arounds that
// JavaScript servers put in their schemas.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if re, err := regexp.Compile(pattern); err == nil {
		return re, nil
	}
	re, err := regexp2.Compile(pattern, regexp2.ECMAScript)
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = time.Second
	return backtracking{re}, nil
}

type backtracking struct{ *regexp2.Regexp }

func (b backtracking) MatchString(text string) bool {
	matched, _ := b.Regexp.MatchString(text)
	return matched
}

// OrAnyObject returns a tool's parameters, or the schema that accepts any object if the
// tool states none.
func OrAnyObject(parameters []byte) []byte {
	if len(parameters) == 0 {
		return []byte(`{"type":"object","properties":{}}`)
	}
	return parameters
}
