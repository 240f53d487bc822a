package wire

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Merged is a JSON object that arrives in fragments.
type Merged map[string]any

// Text is a string that grows.
type Text struct{ strings.Builder }

func (t *Text) MarshalJSON() ([]byte, error) { return []byte(Encode(t.String())), nil }

// Replace takes the fields of a fragment over those before, except that a null
// replaces nothing.
func (m Merged) Replace(fragment gjson.Result, except ...string) {
	fragment.ForEach(func(key, value gjson.Result) bool {
		_, known := m[key.Str]
		if !slices.Contains(except, key.Str) && (!known || value.Type != gjson.Null) {
			m[strings.Clone(key.Str)] = Raw(value.Raw)
		}
		return true
	})
}

// Extend is replace, except that strings and lists add to those before.
func (m Merged) Extend(fragment gjson.Result, except ...string) {
	fragment.ForEach(func(key, value gjson.Result) bool {
		switch _, known := m[key.Str]; {
		case slices.Contains(except, key.Str):
		case value.Type == gjson.String:
			m.ExtendText(key.Str, value.Str)
		case value.IsArray():
			m.ExtendList(key.Str, value.Array()...)
		case !known || value.Type != gjson.Null:
			m[strings.Clone(key.Str)] = Raw(value.Raw)
		}
		return true
	})
}

func (m Merged) ExtendText(key, piece string) {
	t, ok := m[key].(*Text)
	if !ok {
		t = new(Text)
		m[strings.Clone(key)] = t
	}
	t.WriteString(piece)
}

func (m Merged) ExtendList(key string, elements ...gjson.Result) {
	list, ok := m[key].([]json.RawMessage)
	if !ok {
		list = []json.RawMessage{}
	}
	for _, element := range elements {
		list = append(list, Raw(element.Raw))
	}
	m[strings.Clone(key)] = list
}
