package openapi

import (
	"encoding/json"
	"slices"
	"strings"
)

// Outline is what a document says of one value in a result. It is empty if the document says nothing.
type Outline struct {
	// List is set for an array.
	List bool
	// Fields names an object's properties.
	Fields []string
	// Fixed is the JSON of the only value that it can have, if there is one.
	Fixed json.RawMessage
}

// Result outlines the operation's JSON response when it succeeds, or the value at a path in it, in
// which "0" stands for an array's item. It is for programs that propose a check or an undo,
// as belay doctor does.
func (o *Operation) Result(path ...string) (outline Outline) {
	o.api.mu.Lock()
	defer o.api.mu.Unlock()
	success := o.fields.get("responses").member(func(status string) bool { return strings.HasPrefix(status, "2") })
	parts := success.field("content").member(isJSON).field("schema").parts()
	for _, step := range path {
		var next []*object
		for _, part := range parts {
			if step == "0" {
				next = append(next, part.get("items").parts()...)
			} else {
				next = append(next, part.get("properties").field(step).parts()...)
			}
		}
		parts = next
	}
	for _, part := range parts {
		outline.List = outline.List || part.get("items").Exists() || part.get("type").Str == "array"
		if properties, err := part.get("properties").split(); err == nil {
			outline.Fields = append(outline.Fields, properties.order...)
		}
		if choices := append(part.get("enum").Array(), part.get("const").Array()...); len(choices) == 1 {
			outline.Fixed = json.RawMessage(choices[0].Raw)
		}
	}
	return outline
}

// member returns the first member whose key fits, or nothing if the document is at fault.
func (v value) member(fits func(key string) bool) value {
	if members, err := v.object(); err == nil {
		if i := slices.IndexFunc(members.order, fits); i >= 0 {
			return members.get(members.order[i])
		}
	}
	return value{}
}

func (v value) field(key string) value {
	return v.member(func(other string) bool { return other == key })
}

// parts returns a schema and those that it includes through allOf.
func (v value) parts() (parts []*object) {
	for queue := []value{v}; len(queue) > 0 && len(parts) < maxParts; queue = queue[1:] {
		if part, err := queue[0].object(); err == nil {
			parts = append(parts, part)
			for _, included := range part.get("allOf").Array() {
				queue = append(queue, value{included, part.get("allOf").in})
			}
		}
	}
	return parts
}
