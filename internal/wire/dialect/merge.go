package dialect

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// merged is a JSON object that arrives in fragments.
type merged map[string]any

// text is a string that grows.
type text struct{ strings.Builder }

func (t *text) MarshalJSON() ([]byte, error) { return []byte(encode(t.String())), nil }

// replace takes the fields of a fragment over those before, except that a null
// replaces nothing.
func (m merged) replace(fragment gjson.Result, except ...string) {
	fragment.ForEach(func(key, value gjson.Result) bool {
		_, known := m[key.Str]
		if !slices.Contains(except, key.Str) && (!known || value.Type != gjson.Null) {
			m[strings.Clone(key.Str)] = raw(value.Raw)
		}
		return true
	})
}

// extend is replace, except that strings and lists add to those before.
func (m merged) extend(fragment gjson.Result, except ...string) {
	fragment.ForEach(func(key, value gjson.Result) bool {
		switch _, known := m[key.Str]; {
		case slices.Contains(except, key.Str):
		case value.Type == gjson.String:
			m.extendText(key.Str, value.Str)
		case value.IsArray():
			m.extendList(key.Str, value.Array()...)
		case !known || value.Type != gjson.Null:
			m[strings.Clone(key.Str)] = raw(value.Raw)
		}
		return true
	})
}

func (m merged) extendText(key, piece string) {
	t, ok := m[key].(*text)
	if !ok {
		t = new(text)
		m[strings.Clone(key)] = t
	}
	t.WriteString(piece)
}

func (m merged) extendList(key string, elements ...gjson.Result) {
	list, ok := m[key].([]json.RawMessage)
	if !ok {
		list = []json.RawMessage{}
	}
	for _, element := range elements {
		list = append(list, raw(element.Raw))
	}
	m[strings.Clone(key)] = list
}
