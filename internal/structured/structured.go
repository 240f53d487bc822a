// Package structured finds what the data of a tool's result says beyond its text.
package structured

import (
	"encoding/json"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// word matches a number with its sign and fraction, or else a run of letters.
var word = regexp.MustCompile(`-?\d+(\.\d+)?|\pL+`)

// Beyond returns, as JSON, the members of data that hold a value which text does not mention. It returns
// "" if there are none. Most servers repeat their data in the text, in some layout of their own, and a model
// should not read it twice.
func Beyond(text string, data json.RawMessage) string {
	if len(data) == 0 || text == string(data) {
		return ""
	}
	said := map[string]bool{}
	// The text may be JSON too, or several values, in which a string is spelled with escapes.
	for _, source := range []iter.Seq[string]{slices.Values([]string{text}), scalars(text, true)} {
		for scalar := range source {
			maps.Insert(said, words(scalar))
		}
	}
	isSaid := func(value string) bool {
		for scalar := range scalars(value, false) {
			for w := range words(scalar) {
				if !said[w] {
					return false
				}
			}
		}
		return true
	}
	whole := gjson.ParseBytes(data)
	if !whole.IsObject() {
		if isSaid(whole.Raw) {
			return ""
		}
		return whole.Raw
	}
	var members []string
	for name, value := range whole.ForEach {
		if !isSaid(value.Raw) {
			members = append(members, name.Raw+":"+value.Raw)
		}
	}
	if members == nil {
		return ""
	}
	return "{" + strings.Join(members, ",") + "}"
}

func words(text string) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		for rest := text; ; {
			at := word.FindStringIndex(rest)
			if at == nil || !yield(strings.TrimSuffix(strings.ToLower(rest[at[0]:at[1]]), ".0"), true) {
				return
			}
			rest = rest[at[1]:]
		}
	}
}

// token matches a string, with the colon that makes it a name, or else a number or a boolean.
var token = regexp.MustCompile(`"(?:[^"\\]|\\.)*"(\s*:)?|-?\d[\d.eE+-]*|true|false`)

// scalars yields the strings, numbers and booleans in JSON text, and the names of members if withNames is set.
func scalars(text string, withNames bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := text; ; {
			at := token.FindStringIndex(rest)
			if at == nil {
				return
			}
			scalar := rest[at[0]:at[1]]
			if rest = rest[at[1]:]; strings.HasSuffix(scalar, ":") && !withNames {
				continue
			}
			if scalar[0] == '"' {
				scalar = gjson.Parse(scalar).Str
			}
			if !yield(scalar) {
				return
			}
		}
	}
}
