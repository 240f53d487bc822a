package wire

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/schema"
)

// Encode writes a value as JSON. It must hold only what can be written, such as
// strings, numbers and JSON that has been checked.
func Encode(value any) string {
	data, err := schema.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("wire: %v", err))
	}
	return string(data)
}

// Raw returns JSON text as a value to be written. An empty text becomes null.
func Raw(text string) json.RawMessage { return json.RawMessage(cmp.Or(text, "null")) }

// Set returns a document with a value at a path. The path must be a constant, so that
// sjson cannot fail on it.
func Set(document, path string, value any) string {
	edited, _ := sjson.SetRaw(document, path, Encode(value))
	return edited
}

// Remove returns a document without the values at some constant paths.
func Remove(document string, paths ...string) string {
	for _, path := range paths {
		document, _ = sjson.Delete(document, path)
	}
	return document
}

// EditEach replaces each element of an array, and drops those that become "".
func EditEach(document, path string, edit func(element gjson.Result) string) string {
	array := gjson.Get(document, path)
	if !array.IsArray() {
		return document
	}
	kept := []json.RawMessage{}
	for _, element := range array.Array() {
		if edited := edit(element); edited != "" {
			kept = append(kept, Raw(edited))
		}
	}
	return Set(document, path, kept)
}

// DropEach removes the elements of an array that drop picks.
func DropEach(document, path string, drop func(element gjson.Result) bool) string {
	return EditEach(document, path, func(element gjson.Result) string {
		if drop(element) {
			return ""
		}
		return element.Raw
	})
}

// RawItems returns the JSON of each item.
func RawItems(items []Item) []json.RawMessage {
	return lists.Map(items, func(item Item) json.RawMessage { return Raw(item.Raw) })
}

// Renamed returns an object with the id in one of its fields passed through rename.
func Renamed(element gjson.Result, field string, rename func(string) string) string {
	if id := rename(element.Get(field).Str); id != element.Get(field).Str {
		return Set(element.Raw, field, id)
	}
	return element.Raw
}
