// Package placeholder puts a call's arguments, and [Facts] about it, into the {name}
// placeholders of a URL or a command line. Escaping is the caller's work.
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

// In each syntax, the group "name" is a placeholder's, and the other groups are literal text.
const (
	argumentForms = `\{(\{` + identifier + `\})\}|\{(?P<name>` + identifier + `)\}`
	// {{$run}} stays as it is, since Go's templates write a variable so.
	factForms = `(\{\{` + fact + `\}\})|(\{)\$(` + fact + `\})|\{(?P<name>` + fact + `)\}`
)

var (
	argumentSyntax = regexp.MustCompile(argumentForms)
	factSyntax     = regexp.MustCompile(factForms)
	fullSyntax     = regexp.MustCompile(argumentForms + `|` + factForms)
	keySyntax      = regexp.MustCompile(`\{(?P<name>\$key)\}`)
	settingSyntax  = regexp.MustCompile(`\{(?P<name>\$key)\}|` + factForms)
)

// Syntax says which placeholders a route takes.
type Syntax bool

const (
	// Basic is arguments and [Key]. A route gets no more unless it asks, since its text may hold
	// {$run}, or a header {name}, and mean those very characters.
	Basic Syntax = false
	// All adds the other facts, and arguments in headers.
	All Syntax = true
)

func (s Syntax) choose(basic, all *regexp.Regexp) *regexp.Regexp {
	if s == All {
		return all
	}
	return basic
}

// Parse finds the placeholders in text. {{name}} stands for a literal {name}, with [All]
// {$$run} stands for a literal {$run}, and all other braces stand for themselves.
func (s Syntax) Parse(text string) Template { return parse(text, s.choose(argumentSyntax, fullSyntax)) }

// ParseSetting is [Syntax.Parse] for a header or a variable, which takes no arguments.
func (s Syntax) ParseSetting(text string) Template {
	return parse(text, s.choose(keySyntax, settingSyntax))
}

var (
	codeFlag = regexp.MustCompile(`^-([a-zA-Z]{0,4}[ceEr]|(?i:command))$`)
	// dollarLanguage matches those that write a variable of their own as {$name}.
	dollarLanguage = regexp.MustCompile(`(?i)(^|[\s/\\;|&(])(php|perl|pwsh|powershell)[\d.]*(\.exe)?(\s|$)`)
)

// ParseCommand is [Syntax.Parse] for each element of a command. Code that is written out for PHP,
// Perl or PowerShell takes no facts but the key.
func (s Syntax) ParseCommand(command []string) []Template {
	templates, named := make([]Template, len(command)), false
	for i, element := range command {
		syntax := s.choose(argumentSyntax, fullSyntax)
		if named = named || dollarLanguage.MatchString(element); named && i > 0 && codeFlag.MatchString(command[i-1]) {
			syntax = argumentSyntax
		}
		templates[i] = parse(element, syntax)
	}
	return templates
}

func parse(text string, syntax *regexp.Regexp) Template {
	var t Template
	end := 0
	for _, m := range syntax.FindAllStringSubmatchIndex(text, -1) {
		t = append(t, Part{Text: text[end:m[0]]})
		for i, group := range syntax.SubexpNames() {
			switch from, to := m[2*i], m[2*i+1]; {
			case i == 0 || from < 0:
			case group == "name":
				t = append(t, Part{Name: text[from:to]})
			default:
				t = append(t, Part{Text: text[from:to]})
			}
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

// TakesValues reports whether any placeholder is other than [Key], whose text is Belay's own.
func (t Template) TakesValues() bool {
	return slices.ContainsFunc(t.Names(), func(name string) bool { return name != Key })
}

// IsFact reports whether a placeholder names one of the [Facts], and not an argument.
func IsFact(name string) bool { return strings.HasPrefix(name, "$") }

// Expand replaces each placeholder with its argument or its fact, as escape
// returns it.
func (t Template) Expand(args Arguments, facts Facts, escape func(name, value string) (string, error)) (string, error) {
	var out strings.Builder
	for _, part := range t {
		if part.Name == "" {
			out.WriteString(part.Text)
			continue
		}
		given, err := args[part.Name], error(nil)
		if IsFact(part.Name) {
			if given, err = facts.Value(part.Name); err != nil {
				return "", err
			}
		}
		value, ok := Text(given)
		if !ok {
			return "", Reject("the argument %q is required", part.Name)
		}
		if value, err = escape(part.Name, value); err != nil {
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
func (a Arguments) Encode() json.RawMessage { return schema.JSON(a) }

// String returns text as a JSON string.
func String(text string) json.RawMessage { return schema.JSON(text) }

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

// Unfit returns the failure of a call in which a placeholder's value cannot stand where it
// should go. The rule goes on from the value's name, as in "must not be empty".
func Unfit(name, rule string) error {
	if IsFact(name) {
		return unfilled(name, "its value "+rule)
	}
	return Reject("the argument %q %s", name, rule)
}
