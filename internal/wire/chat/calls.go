package chat

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// callAssembler puts tool calls together from deltas. Servers omit the index, omit
// the id, or give several calls one of either, so no one field tells where a
// delta belongs. A delta that could go either way joins an existing call. That can
// spoil the arguments, and the model is then asked to correct them, but it never
// splits one call into two.
type callAssembler struct {
	*wire.Tally
	list []*partialCall
}

type partialCall struct {
	// index is -1 if the server gave none.
	index     int64
	id, name  string
	arguments strings.Builder
	// kind is "custom" for the call of a custom tool, whose input is free text, and otherwise "function".
	kind string
	// fields holds the rest of the entry, and inner the rest of the object that kind names.
	fields, inner wire.Object
	// doubtful is set if the call began with only an id, or with the previous call's
	// name. The server may just have repeated itself, so the call is dropped unless
	// arguments follow.
	doubtful bool
}

// callDelta is one entry of tool_calls.
type callDelta struct {
	index               int64
	id, name, arguments string
	entry               gjson.Result
}

// argumentFields names the field that holds the arguments in each kind of call.
var argumentFields = map[string]string{"function": "arguments", "custom": "input"}

// kindOf returns the name of the object that holds a call's name and arguments. Some servers send
// both objects, and leave one empty.
func kindOf(entry gjson.Result) string {
	if entry.Get("function.name").Str == "" && (entry.Get("custom.name").Str != "" || entry.Get("custom.input").Str != "") {
		return "custom"
	}
	return "function"
}

func parseCallDelta(entry gjson.Result) callDelta {
	kind := kindOf(entry)
	delta := callDelta{
		index:     -1,
		id:        entry.Get("id").String(),
		name:      entry.Get(kind).Get("name").Str,
		arguments: wire.ArgumentText(entry.Get(kind).Get(argumentFields[kind])),
		entry:     entry,
	}
	if index := entry.Get("index"); index.Type == gjson.Number {
		delta.index = index.Int()
	}
	if delta.id == "null" { // Mistral sends this text when there is no id.
		delta.id = ""
	}
	return delta
}

// addWhole takes an entry that is known to be a whole call.
func (c *callAssembler) addWhole(entry gjson.Result) {
	c.extend(nil, parseCallDelta(entry))
}

func (c *callAssembler) addDelta(entry gjson.Result) {
	delta := parseCallDelta(entry)
	call := c.find(delta)
	if call == nil && delta.id == "" && delta.name == "" && delta.arguments == "" && !wire.Present(entry.Get("extra_content")) {
		return
	}
	if call == nil || !call.precedes(delta) {
		c.extend(call, delta)
	} else if next := c.extend(nil, delta); next != nil {
		next.doubtful = delta.name == "" || delta.id == "" && delta.name == call.name
	}
}

// find returns the call that a delta would continue, if there is one.
func (c *callAssembler) find(delta callDelta) *partialCall {
	var byID, byIndex *partialCall
	for _, call := range slices.Backward(c.list) {
		sameID := delta.id != "" && call.id == delta.id
		sameIndex := delta.index < 0 || call.index == delta.index
		if sameID && sameIndex {
			return call
		}
		if sameID && byID == nil {
			byID = call
		}
		if sameIndex && byIndex == nil {
			byIndex = call
		}
	}
	switch last := len(c.list) - 1; {
	case delta.name != "":
		return byIndex
	case byID != nil:
		return byID
	case byIndex == nil && last >= 0 && c.list[last].index < 0 && delta.id == "":
		return c.list[last]
	}
	return byIndex
}

// precedes reports whether a delta that points at c begins the next call.
func (c *partialCall) precedes(delta callDelta) bool {
	switch {
	case delta.id != "" && c.id != "" && delta.id != c.id:
		// Without a name, this may be a server that gives each fragment an id.
		return delta.name != "" || c.closed()
	case delta.name == "" || c.name == "":
		return false
	case delta.name != c.name:
		// Before any arguments, this may be the rest of the name.
		return c.id == "" || c.arguments.Len() > 0
	}
	return delta.id == "" && (delta.arguments == "" || delta.arguments[0] == '{') && c.closed()
}

// closed reports whether the arguments so far are a whole object.
func (c *partialCall) closed() bool {
	arguments := strings.TrimSpace(c.arguments.String())
	return strings.HasSuffix(arguments, "}") && !wire.TooDeep(arguments) && gjson.Valid(arguments)
}

// extend adds a delta to a call, or to a new one if that is nil. It returns nil
// if there is no room.
func (c *callAssembler) extend(call *partialCall, delta callDelta) *partialCall {
	if call == nil {
		if !c.AddPart() {
			return nil
		}
		call = &partialCall{index: delta.index, fields: wire.Object{}, inner: wire.Object{}}
		c.list = append(c.list, call)
	}
	if call.id == "" {
		call.id = c.Keep(delta.id)
	}
	if delta.name != call.name {
		call.name += c.Keep(delta.name)
		call.doubtful = call.doubtful && delta.name == ""
	}
	call.arguments.WriteString(c.Keep(c.Draft(delta.arguments)))
	if call.kind != "custom" {
		call.kind = kindOf(delta.entry)
	}
	c.Replace(call.fields, delta.entry, "index", "id", call.kind)
	c.Replace(call.inner, delta.entry.Get(call.kind), "name", argumentFields[call.kind])
	return call
}

// whole returns the calls, less those that the server only seemed to begin.
func (c *callAssembler) whole() []*partialCall {
	return slices.DeleteFunc(slices.Clone(c.list), func(call *partialCall) bool { return call.doubtful && call.arguments.Len() == 0 })
}

func (c *callAssembler) toParts() []model.Part {
	var parts []model.Part
	for _, call := range c.whole() {
		parts = append(parts, model.Part{
			Call:   &model.Call{ID: call.id, Name: call.name, Arguments: call.arguments.String()},
			Opaque: wire.Pick(gjson.Parse(wire.Encode(call.fields)), "extra_content").Opaque(),
		})
	}
	return parts
}

// toEntries returns the calls as a reply that is not streamed has them, unknown fields included.
func (c *callAssembler) toEntries() []wire.Object {
	var entries []wire.Object
	for _, call := range c.whole() {
		call.inner["name"], call.inner[argumentFields[call.kind]] = call.name, call.arguments.String()
		call.fields["id"], call.fields["type"], call.fields[call.kind] = call.id, cmp.Or(call.fields.Get("type").Str, call.kind), call.inner
		entries = append(entries, call.fields)
	}
	return entries
}
