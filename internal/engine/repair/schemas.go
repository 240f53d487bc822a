package repair

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/engine/event"
)

func schemaChoices(tools []Piece, c Case) []event.Edits {
	if strings.Contains(c.Rejection.Message, ".description'") {
		return []event.Edits{each(only(tools, func(p Piece) bool { return p.Wordy }), event.CutDescription)}
	}
	blamed, suspects := blamedTools(tools, c.Rejection.Message), tools
	// A provider names one tool at a time, and a server that has several odd ones may have dozens.
	if len(blamed) > 0 && len(c.Tried) < maxSuspects {
		suspects = blamed
	}
	respell := each(only(suspects, func(p Piece) bool { return adapted(p.Text) != p.Text }), event.AdaptSchema)
	if len(blamed) > 0 && len(c.Tried) < 2*maxSuspects {
		return []event.Edits{respell, each(blamed, event.LoosenSchema)}
	}
	// Otherwise the suspects are the tools with a keyword that the provider mentions, and then with any that is rare.
	using := func(suspect func(keyword string) bool) event.Edits {
		return each(only(tools, func(p Piece) bool { return usesRare(gjson.Parse(p.Text), suspect, 0) }), event.LoosenSchema)
	}
	return []event.Edits{respell, using(func(keyword string) bool { return strings.Contains(c.Rejection.Message, keyword) }),
		using(func(string) bool { return true }), each(blamed, event.LoosenSchema)}
}

// common are the keywords that every provider accepts.
var common = []string{"type", "properties", "items", "required", "description", "title", "enum", "default", "additionalProperties", "$schema"}

// usesRare reports whether a schema has a suspect keyword that is not common. A list of types, and
// nesting that is deeper than some providers allow, count as such.
func usesRare(schema gjson.Result, suspect func(string) bool, depth int) bool {
	const deepest = 5
	if depth > deepest {
		return suspect("nest")
	}
	for key, value := range schema.ForEach {
		var inner []gjson.Result
		switch key.Str {
		case "items", "anyOf", "oneOf", "allOf":
			inner = value.Array()
		case "properties", "$defs", "definitions":
			inner = value.Get("@values").Array()
		}
		rare := key.Str != "" && !slices.Contains(common, key.Str) || key.Str == "type" && value.IsArray()
		if rare && suspect(key.Str) || slices.ContainsFunc(inner, func(s gjson.Result) bool { return usesRare(s, suspect, depth+1) }) {
			return true
		}
	}
	return false
}

var (
	// Gemini lists the functions within one tool.
	functionIndex = regexp.MustCompile(`function_?[dD]eclarations[.\[](\d+)`)
	toolIndex     = regexp.MustCompile(`tools[.\[](\d+)`)
	toolName      = regexp.MustCompile("(?:function|tool) ['\"`]?([\\w-]+)|`([\\w-]+)` function")
)

// blamedTools returns the tools that a message names, by their place in the request or else by name.
func blamedTools(tools []Piece, message string) (blamed []Piece) {
	indexes := functionIndex.FindAllStringSubmatch(message, -1)
	if indexes == nil {
		indexes = toolIndex.FindAllStringSubmatch(message, -1)
	}
	for _, found := range indexes {
		if i, err := strconv.Atoi(found[1]); err == nil && i < len(tools) {
			blamed = append(blamed, tools[i])
		}
	}
	for _, found := range toolName.FindAllStringSubmatch(message, -1) {
		blamed = append(blamed, only(tools, func(p Piece) bool { return p.Name == cmp.Or(found[1], found[2]) })...)
	}
	return blamed
}
