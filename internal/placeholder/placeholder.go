// Package placeholder puts a call's arguments into the {name} placeholders of a URL or
// a command line. Escaping is the caller's work.
package placeholder

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/schema"
)

// Key is the name of the placeholder for the step's key.
const Key = "$key"

// Part is literal Text or, if Name is set, a placeholder.
type Part struct{ Text, Name string }

// Template is text with placeholders.
type Template []Part

const identifier = `(?:\$key|[\pL_][\pL\pN_-]*)`

var placeholder = regexp.MustCompile(`\{(\{` + identifier + `\})\}|\{(` + identifier + `)\}`)

// Parse finds the placeholders in text. {{name}} stands for a literal {name},
// and all other braces stand for themselves.
func Parse(text string) Template {
	var t Template
	end := 0
	for _, m := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		t = append(t, Part{Text: text[end:m[0]]})
		if m[2] >= 0 {
			t = append(t, Part{Text: text[m[2]:m[3]]})
		} else {
			t = append(t, Part{Name: text[m[4]:m[5]]})
		}
		end = m[1]
	}
	return append(t, Part{Text: text[end:]})
}

// Names lists the placeholders, [Key] included.
func (t Template) Names() []string {
	var names []string
	for _, part := range t {
		if part.Name != "" {
			names = append(names, part.Name)
		}
	}
	return names
}

// TakesArguments reports whether any placeholder is other than [Key].
func (t Template) TakesArguments() bool {
	return slices.ContainsFunc(t.Names(), func(name string) bool { return name != Key })
}

// Expand replaces each placeholder with its argument or the key, as escape
// returns it.
func (t Template) Expand(args Arguments, key string, escape func(name, value string) (string, error)) (string, error) {
	var out strings.Builder
	for _, part := range t {
		if part.Name == "" {
			out.WriteString(part.Text)
			continue
		}
		value, ok := key, true
		if part.Name != Key {
			value, ok = Text(args[part.Name])
		}
		if !ok {
			return "", Reject("the argument %q is required", part.Name)
		}
		value, err := escape(part.Name, value)
		if err != nil {
			return "", err
		}
		out.WriteString(value)
	}
	return out.String(), nil
}

// Arguments are the members of a call's JSON object, each as it was written.
type Arguments map[string]json.RawMessage

// Decode splits a JSON object into its members. No text at all is an empty
// object.
func Decode(object json.RawMessage) (Arguments, error) {
	args := Arguments{}
	if len(object) > 0 && (json.Unmarshal(object, &args) != nil || args == nil) {
		return nil, Reject("the arguments must be a JSON object")
	}
	return args, nil
}

// Drop removes an argument, and those that a service which ignores case would
// take for it.
func (a Arguments) Drop(name string) {
	maps.DeleteFunc(a, func(other string, _ json.RawMessage) bool { return strings.EqualFold(other, name) })
}

// Encode returns the arguments as a JSON object. Each must be valid JSON.
func (a Arguments) Encode() json.RawMessage { return encode(a) }

// String returns text as a JSON string.
func String(text string) json.RawMessage { return encode(text) }

func encode(value any) json.RawMessage {
	data, _ := schema.Marshal(value) // Strings and valid JSON always encode.
	return data
}

// Text returns a string's content, or any other value as it was written. It
// reports false for null and for no value.
func Text(value json.RawMessage) (string, bool) {
	if len(value) == 0 || string(value) == "null" {
		return "", false
	}
	var text string
	if value[0] != '"' || json.Unmarshal(value, &text) != nil {
		return string(value), true
	}
	return text, true
}

// Reject returns the failure of a call whose arguments could not be sent.
func Reject(format string, a ...any) error {
	return &failure.Error{Class: failure.InvalidRequest, Rule: "arguments", NotRun: true, Message: fmt.Sprintf(format, a...)}
}
