package turn

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A call with no marker, such as a JSON object or an XML element, looks much like data. So it must
// stand by itself, and hold no more than a call would.

var (
	element    = regexp.MustCompile(`(?s)^<([\w-]+)(?:>\s*(<\w+>|\{).*|(\s+\w+=).*)>$`)
	expression = regexp.MustCompile(`(?s)^(?:\[|print\()?` + toolName + `(?:\((?:\{.*|\w+=.*)?\)\]?|\{".*\})$`)
	childName  = regexp.MustCompile(`<(\w+)>`)
)

// bareCall returns the offered tool of which the text is a call, or "".
func (a Answer) bareCall(text string, rules Rules) string {
	name, sign := "", ""
	if found := element.FindStringSubmatch(text); found != nil {
		name, sign = found[1], "<"+found[1]
		// An element whose first child is no argument is a record that has the tool's name.
		if child := childName.FindStringSubmatch(found[2]); child != nil && !rules.mayTake(name, child[1]) {
			return ""
		}
	} else if found := expression.FindStringSubmatch(text); found != nil {
		name, sign = found[1], found[1]+"("
	} else if value, rest := leadingJSON(text); !illustrates.MatchString(rest) {
		name, sign = jsonCall(value, rules)
	}
	if !slices.Contains(a.Tools, name) || a.asksFor(sign) {
		return ""
	}
	return name
}

// leadingJSON returns the value that a text begins with, and the words after it. Since a server
// passes on the calls that it could not parse, the value may lack its end, or have Python's quotes.
func leadingJSON(text string) (value gjson.Result, rest string) {
	if strings.HasPrefix(strings.TrimLeft(text, "[{ \n"), "'") {
		text = strings.ReplaceAll(text, "'", `"`)
	}
	var raw json.RawMessage
	decoder := json.NewDecoder(strings.NewReader(text))
	switch err := decoder.Decode(&raw); {
	case err == nil:
		rest, _, _ = strings.Cut(text[decoder.InputOffset():], "{") // Further calls may follow.
		return gjson.ParseBytes(raw), rest
	case errors.Is(err, io.ErrUnexpectedEOF):
		return gjson.Parse(text), ""
	}
	return gjson.Result{}, ""
}

// jsonCall returns the tool that a value calls, and the key that shows it to be a call, quoted.
func jsonCall(value gjson.Result, rules Rules) (name, key string) {
	for _, path := range []string{"0", "tool_calls", "tool_call", "function_call", "functionCall", "function", "tool_uses"} {
		if inner := value.Get(path); inner.Type == gjson.JSON {
			value = inner
			if value.IsArray() {
				value = value.Get("0")
			}
		}
	}
	fields := value.Map()
	has := func(field string) bool { return fields[field].Exists() }
	// With one of these, it describes a tool or records a call that has been made.
	if slices.ContainsFunc([]string{"description", "result", "output", "status"}, has) || value.Get("parameters.properties").IsObject() {
		return "", ""
	}
	for _, field := range []string{"name", "tool", "tool_name", "function", "action", "recipient_name"} {
		name = cmp.Or(name, strings.TrimPrefix(fields[field].Str, "functions."))
	}
	for _, field := range []string{"arguments", "parameters", "args", "params", "input", "tool_input", "action_input"} {
		if has(field) {
			return name, `"` + field + `"`
		}
	}
	// The arguments may also stand beside the tool's name, or under it.
	if has("tool") {
		if delete(fields, "tool"); rules.takesAll(name, fields) {
			return name, `"tool"`
		}
	} else if len(fields) == 1 {
		for name, arguments := range fields {
			if rules.takesAll(name, arguments.Map()) {
				return name, `"` + name + `"`
			}
		}
	}
	return "", ""
}

// mayTake reports whether a tool has an argument, or lists none.
func (r Rules) mayTake(tool, argument string) bool {
	listed := r.argumentsOf(tool)
	return len(listed) == 0 || listed[argument].Exists()
}

// takesAll reports whether there are some fields, and a tool lists each as an argument.
func (r Rules) takesAll(tool string, fields map[string]gjson.Result) bool {
	listed := r.argumentsOf(tool)
	for field := range fields {
		if !listed[field].Exists() {
			return false
		}
	}
	return len(fields) > 0
}

func (r Rules) argumentsOf(tool string) map[string]gjson.Result {
	return gjson.GetBytes(r.Tool(tool).Parameters, "properties").Map()
}
