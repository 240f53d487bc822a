// Package lesson describes an error, and the change of arguments that fixed it,
// without any of the arguments' values.
package lesson

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/schema"
)

const (
	maxText = 300
	blank   = "…"
)

var (
	word   = regexp.MustCompile(`\\[nrt]|[\pL\pM\pN_]+`)
	blanks = regexp.MustCompile(blank + `([^\s\pL]*` + blank + `| ` + blank + `)+`)
	code   = regexp.MustCompile(`^(?i:code|error|errno|status|sqlstate) \w{1,8}$| [A-Z]{1,4}_?\d{3,5}$`)
	status = regexp.MustCompile(`^(HTTP )?[1-5]\d\d\b`)
)

// Signature is what stays the same when an error comes again: its text without
// the words that are in a value of the call's arguments, or that have a digit and
// are no error code.
// Going by words also catches a value that was escaped, cut or changed in case.
func Signature(message, arguments string) string {
	private := map[string]bool{}
	value, err := schema.Parse(arguments)
	if err != nil {
		value = arguments
	}
	collectWords(value, private, true)

	prefix, previous := status.FindString(message), ""
	signature := word.ReplaceAllStringFunc(message[len(prefix):], func(w string) string {
		isCode := code.MatchString(previous + " " + w)
		if previous = w; private[strings.ToLower(w)] || strings.ContainsFunc(w, unicode.IsDigit) && !isCode {
			return blank
		}
		return w
	})
	signature = blanks.ReplaceAllString(strings.Join(strings.Fields(prefix+signature), " "), blank)
	return mask.Cut(signature, maxText)
}

// collectWords takes keys below the top for values, since a map's are data.
func collectWords(value any, words map[string]bool, top bool) {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			if !top {
				collectWords(key, words, false)
			}
			collectWords(item, words, false)
		}
	case []any:
		for _, item := range value {
			collectWords(item, words, false)
		}
	case string:
		for _, w := range word.FindAllString(strings.ToLower(value), -1) {
			words[w] = true
		}
	}
}

// Change says how the accepted arguments differ from the rejected ones. It is
// empty if they do not, or if there is no telling.
func Change(rejected, accepted string) string {
	before, after := schema.Object(rejected), schema.Object(accepted)
	if before == nil || after == nil {
		return ""
	}
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(after)) {
		old, had := before[name]
		switch now := shape(after[name]); {
		case !had:
			changes = append(changes, fmt.Sprintf("add %q, as %s", name, now))
		case schema.Digest(old) == schema.Digest(after[name]):
		case shape(old) != now:
			changes = append(changes, fmt.Sprintf("give %q as %s, not as %s", name, now, shape(old)))
		default:
			changes = append(changes, fmt.Sprintf("give %q another value", name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, kept := after[name]; !kept {
			changes = append(changes, fmt.Sprintf("leave out %q", name))
		}
	}
	return mask.Cut(strings.Join(changes, "; "), maxText)
}

// shape describes a value's type and form.
func shape(value any) string {
	switch value := value.(type) {
	case map[string]any:
		return "an object"
	case []any:
		return "a list"
	case bool:
		return "a boolean"
	case json.Number:
		if strings.ContainsAny(value.String(), ".eE") {
			return "a decimal number"
		}
		return "an integer"
	case string:
		return textShape(value)
	}
	return "null"
}

func textShape(text string) string {
	switch {
	case text != "" && strings.Trim(text, "0123456789") == "":
		return "digits in a string"
	case len(text) <= 32 && strings.ContainsFunc(text, unicode.IsDigit):
		return "text of the form " + strings.Map(func(r rune) rune {
			switch {
			case unicode.IsDigit(r):
				return '9'
			case unicode.IsUpper(r):
				return 'A'
			case unicode.IsLetter(r):
				return 'a'
			}
			return r
		}, text)
	case text != strings.ToLower(text) && text == strings.ToUpper(text):
		return "upper-case text"
	case text == strings.ToLower(text) && text != strings.ToUpper(text):
		return "lower-case text"
	}
	return "text"
}
