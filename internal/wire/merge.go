package wire

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A stream sends an object in fragments. The methods in this file merge them into
// an [Object], whatever their fields are called, and count what they keep.

// fieldCost is what a field or an element counts for beside its own bytes.
const fieldCost = 64

// Text is a string that arrives in pieces.
type Text struct{ strings.Builder }

// MarshalText writes the pieces as one string.
func (t *Text) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// Get returns a field as JSON, which is null if the object lacks the field.
func (o Object) Get(key string) gjson.Result { return gjson.Parse(Encode(o[key])) }

// Replace copies the fields of a fragment into an object, but for the named ones. An
// empty value replaces nothing, because servers send one for a field that has not changed.
func (t *Tally) Replace(into Object, fragment gjson.Result, except ...string) {
	t.merge(into, fragment, except, t.replace)
}

// Extend is like [Tally.Replace], except that strings and lists are appended to
// those that came before.
func (t *Tally) Extend(into Object, fragment gjson.Result, except ...string) {
	t.merge(into, fragment, except, t.ExtendField)
}

func (t *Tally) merge(into Object, fragment gjson.Result, except []string, add func(Object, string, gjson.Result)) {
	for name, value := range fragment.ForEach {
		if !fragment.IsObject() || t.overhead > MaxSize {
			return
		}
		if !slices.Contains(except, name.Str) {
			add(into, name.Str, value)
		}
	}
}

// ExtendField is [Tally.Extend] for one field.
func (t *Tally) ExtendField(into Object, key string, value gjson.Result) {
	switch {
	case value.Type == gjson.String:
		text, ok := into[key].(*Text)
		if !ok {
			text = new(Text)
			t.put(into, key, text)
		}
		text.WriteString(t.Keep(value.Str))
	case value.IsArray() && Present(value):
		for element := range Elements(value) {
			t.Append(into, key, element)
		}
	case value.Exists():
		t.replace(into, key, value)
	}
}

// Append adds an element to the list in a field, unless the answer is too large.
func (t *Tally) Append(into Object, key string, element gjson.Result) {
	if t.Size += fieldCost; t.Size <= MaxSize && element.Exists() {
		list, _ := into[key].([]json.RawMessage)
		t.put(into, key, append(list, Raw(t.Keep(element.Raw))))
	}
}

func (t *Tally) replace(into Object, key string, value gjson.Result) {
	old, _ := into[key].(json.RawMessage)
	if into[key] == nil || (Present(value) || value.IsBool()) && value.Raw != string(old) {
		t.overhead += len(value.Raw) - len(old)
		t.put(into, key, Raw(value.Raw))
	}
}

func (t *Tally) put(into Object, key string, value any) {
	if into[key] == nil {
		t.overhead += fieldCost + len(key)
	}
	into[strings.Clone(key)] = value
}
