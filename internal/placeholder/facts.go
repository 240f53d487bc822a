package placeholder

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/mask"
)

// Result is the name of the placeholder for the result that an undo takes back.
const Result = "$result"

const state = "$state"

// fact matches the names that [Facts] has values for, other than [Key].
const fact = `\$(?:run|scope|session|metadata\.[^{}\s]+|(?:result|state)(?:\.[^{}.\[\]\s]+|\[\d+\])*)`

// cutMark matches what [mask.Cut] leaves in the middle of a text.
var cutMark = regexp.MustCompile(` \[… cut from \d+ bytes …\] `)

// Facts are the values that come from Belay, and not from the model.
type Facts struct {
	Key string
	// Result is that of the call which an undo takes back.
	Result string
	// Found is set if the result is what that call's check answered.
	Found bool
	Run   struct {
		ID, Session, Scope string
		Metadata           map[string]string
	}
	// State is called only for a placeholder that names it, since calls that use it take turns. It may be nil.
	State func() (json.RawMessage, error)
}

// IsResult reports whether a placeholder names the result or a part of it.
func IsResult(name string) bool { return strings.HasPrefix(name, Result) }

// IsState reports whether a placeholder names the state or a part of it.
func IsState(name string) bool { return strings.HasPrefix(name, state) }

// Value returns what a placeholder stands for, as JSON. The state, and a part of it or of the
// result, keeps its type, and all else is a string.
func (f Facts) Value(name string) (json.RawMessage, error) {
	var value json.RawMessage
	lack := "this run has no " + strings.TrimPrefix(name, "$")
	switch {
	case name == Key:
		return String(f.Key), nil
	case name == "$run":
		value = String(f.Run.ID)
	case name == "$session":
		value = String(f.Run.Session)
	case name == "$scope":
		value = String(f.Run.Scope)
	case IsResult(name):
		value, lack = pick(f.Result, name[len(Result):]), "the result that is to be undone has no such value"
		if f.Found {
			value, lack = pickFound(f.Result, name[len(Result):]), "the check that found the call did not answer with exactly one such value"
		}
	case IsState(name):
		if lack = "the state has no such value"; f.State == nil {
			break
		}
		var err error
		if value, err = f.State(); err != nil {
			return nil, err
		} else if name != state {
			value = pick(string(value), name[len(state):])
		}
	default:
		value = String(f.Run.Metadata[strings.TrimPrefix(name, "$metadata.")])
	}
	// An empty id could address a whole collection.
	switch text, _ := Text(value); {
	case text == "":
	case mask.HasPlaceholder(text):
		lack = "its value was masked as a secret"
	case cutMark.MatchString(text):
		lack = "its value was too long to be kept whole"
	default:
		return value, nil
	}
	return nil, unfilled(name, lack)
}

// unfilled is permanent, since the model could not mend it with other arguments.
func unfilled(name, why string) error {
	return &failure.Error{Class: failure.Permanent, Rule: "placeholder", NotRun: true, Message: fmt.Sprintf("{%s} cannot be filled in: %s", name, why)}
}

// Unusable returns the failure of an undo whose route is not valid with [All] placeholders.
func Unusable(why error) error {
	return &failure.Error{Class: failure.Permanent, Rule: "placeholder", NotRun: true, Message: why.Error()}
}

// pick returns the part of a result that a path such as .items[0].id names, or nil.
func pick(result, path string) json.RawMessage {
	result = strings.TrimSpace(strings.TrimPrefix(result, "\ufeff"))
	value := json.RawMessage(result)
	if path == "" && (!json.Valid(value) || value[0] != '"' && result != "null") {
		return String(result)
	}
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
		var members map[string]json.RawMessage
		var items []json.RawMessage
		if json.Unmarshal(value, &members) == nil {
			value = members[step]
		} else if i, err := strconv.Atoi(step); err == nil && json.Unmarshal(value, &items) == nil && i >= 0 && i < len(items) {
			value = items[i]
		} else {
			return nil
		}
	}
	return value
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// Fill fills in the facts, other than the key, that the strings in a JSON value name. A string
// that is one placeholder and nothing else is replaced by that value, whatever its type.
func (f Facts) Fill(value json.RawMessage) (json.RawMessage, error) {
	return f.fill(value, nil, factSyntax)
}

// FillWith is [Facts.Fill] for a value that may also name the key and arguments.
func (f Facts) FillWith(value json.RawMessage, args Arguments) (json.RawMessage, error) {
	return f.fill(value, args, fullSyntax)
}

func (f Facts) fill(value json.RawMessage, args Arguments, syntax *regexp.Regexp) (filled json.RawMessage, err error) {
	end := 0
	for _, at := range jsonString.FindAllIndex(value, -1) {
		text, _ := Text(value[at[0]:at[1]])
		template := parse(text, syntax)
		isName := strings.HasPrefix(strings.TrimSpace(string(value[at[1]:min(len(value), at[1]+64)])), ":")
		if len(template) == 1 || isName {
			continue
		}
		var replacement json.RawMessage
		if names := template.Names(); len(names) == 1 && text == "{"+names[0]+"}" {
			if replacement = args[names[0]]; IsFact(names[0]) {
				replacement, err = f.Value(names[0])
			} else if replacement == nil {
				replacement = json.RawMessage("null")
			}
		} else {
			text, err = template.Expand(args, f, func(_, value string) (string, error) { return value, nil })
			replacement = String(text)
		}
		if err != nil {
			return nil, err
		}
		filled, end = append(append(filled, value[end:at[0]]...), replacement...), at[1]
	}
	return append(filled, value[end:]...), nil
}
