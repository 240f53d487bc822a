package wire

import (
	"encoding/base64"
	"encoding/json"
	"iter"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// Object is a JSON object being written.
type Object map[string]any

// SetText sets a field unless the text is empty.
func (o Object) SetText(key, text string) Object {
	if text != "" {
		o[key] = text
	}
	return o
}

// SetCount sets a field unless the count is zero.
func (o Object) SetCount(key string, count int) Object {
	if count != 0 {
		o[key] = count
	}
	return o
}

// Merge copies the fields of an opaque JSON object.
func (o Object) Merge(opaque json.RawMessage) Object {
	for key, value := range gjson.ParseBytes(opaque).Map() {
		o[key] = json.RawMessage(value.Raw)
	}
	return o
}

// WithOptions applies the target's options over the defaults in o, and adds the
// tools among them, which the provider runs, to the request's own.
func (o Object) WithOptions(to Target, tools []any) Object {
	for key, value := range to.Options {
		o[key] = value
		if string(value) == "null" {
			delete(o, key)
		}
	}
	for tool := range Elements(gjson.ParseBytes(to.Options["tools"])) {
		tools = append(tools, json.RawMessage(tool.Raw))
	}
	o["tools"] = tools
	if len(tools) == 0 {
		delete(o, "tools")
	}
	if !o.HasTools() {
		// Providers reject settings for tools that aren't there.
		delete(o, "tool_choice")
		delete(o, "parallel_tool_calls")
	}
	return o
}

// HasTools reports whether a request offers the model any tool. Anthropic's MCP
// servers count, though they are not listed among the tools.
func (o Object) HasTools() bool { return o["tools"] != nil || o["mcp_servers"] != nil }

// Opaque encodes an object of strings and well-formed JSON, or returns nil for
// an empty one.
func (o Object) Opaque() json.RawMessage {
	if len(o) == 0 {
		return nil
	}
	return schema.JSON(o)
}

// Pick returns those of the named fields that have a value.
func Pick(from gjson.Result, keys ...string) Object {
	picked := Object{}
	for _, key := range keys {
		if value := from.Get(key); Present(value) {
			picked[key] = json.RawMessage(value.Raw)
		}
	}
	return picked
}

// Mentions reports whether a word may be a name or a string in some JSON. Most events of a stream lack
// most fields, and this test is many times faster than a look-up.
func Mentions(data, word string) bool {
	return strings.Contains(data, word) || strings.Contains(data, `\u00`) // Any letter can be escaped.
}

// Rare returns a field that an object seldom has.
func Rare(object gjson.Result, name string) gjson.Result {
	if !Mentions(object.Raw, name) {
		return gjson.Result{}
	}
	return object.Get(name)
}

// Present reports whether a field has a value. Servers send null, false, "", {} or []
// for a field that they don't use, so those count as absent.
func Present(value gjson.Result) bool {
	switch value.Raw {
	case "", "null", "false", `""`, "{}", "[]":
		return false
	}
	return true
}

// Elements yields the elements of an array, and nothing for any other value.
func Elements(array gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		if array.IsArray() {
			array.ForEach(func(_, element gjson.Result) bool { return yield(element) })
		}
	}
}

// ArgumentText returns arguments as the model wrote them, whether the server
// sent them as a string or as JSON.
func ArgumentText(arguments gjson.Result) string {
	if arguments.Type == gjson.String || arguments.Type == gjson.Null {
		return arguments.Str
	}
	return arguments.Raw
}

// DataURL returns media as a "data:" URL.
func DataURL(media model.Media) string {
	return "data:" + media.Type + ";base64," + base64.StdEncoding.EncodeToString(media.Data)
}

// Tokens adds up counts of tokens. No count is negative, or so large that a sum
// overflows.
func Tokens(usage gjson.Result, keys ...string) int {
	sum := 0
	for _, key := range keys {
		sum += int(min(max(usage.Get(key).Int(), 0), 1<<28))
	}
	return sum
}

// FirstTokens returns the first count that is not zero, of one that goes by several names.
func FirstTokens(usage gjson.Result, keys ...string) int {
	for _, key := range keys {
		if n := Tokens(usage, key); n > 0 {
			return n
		}
	}
	return 0
}

// StringList returns the strings in an array.
func StringList(list gjson.Result) []string {
	var texts []string
	for element := range Elements(list) {
		texts = append(texts, element.Str)
	}
	return texts
}
