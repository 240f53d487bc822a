package config

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/pretty"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/schema"
)

// The limits on a file. Aliases and variables count as what they stand for.
const (
	maxFileBytes     = 1 << 20
	maxExpandedBytes = 4 << 20
	maxValues        = 20_000
	maxDepth         = 64
	maxKeys          = 2_000   // in one mapping
	maxPathBytes     = 1 << 10 // of a key together with those above it
)

type kind int

const (
	null kind = iota
	scalar
	list
	mapping
)

func (k kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping"}[k]
}

// node is a value as it was written, in YAML or in JSON. Aliases share nodes, so
// none may change once it is made.
type node struct {
	kind kind
	line int
	text string
	// quoted marks a scalar that is text whatever it looks like.
	quoted bool
	// children are a list's items, which have no keys, or a mapping's entries.
	children []entry

	// values, bytes and depth measure what lies below, with aliases expanded.
	values, bytes, depth int
}

type entry struct {
	key   string
	line  int
	value *node
}

func (n *node) find(key string) (entry, bool) {
	e := lists.First(n.children, func(e entry) bool { return e.key == key })
	return e, e.value != nil
}

// add appends a child, unless it is a duplicate or takes n past a limit.
func (n *node) add(e entry) *problem {
	at := place{line: e.line}
	if n.kind == mapping {
		if first, ok := n.find(e.key); ok {
			return at.errorf("duplicate key %q, first written on line %d; remove one of them", clip(e.key), first.line)
		}
		if len(n.children) == maxKeys {
			return tooManyKeys(at)
		}
	}
	n.children = append(n.children, e)
	n.values += e.value.values + 1
	n.bytes += e.value.bytes + len(e.value.text) + len(e.key)
	n.depth = max(n.depth, e.value.depth+1)
	switch {
	case n.values > maxValues:
		return tooManyValues(at)
	case n.bytes > maxExpandedBytes:
		return tooMuchText(at)
	case n.depth > maxDepth:
		return tooDeep(at)
	case len(e.key) > maxPathBytes:
		return keyTooLong(at)
	}
	return nil
}

func tooManyKeys(at place) *problem {
	return at.errorf("a mapping has more keys than the limit of %d", maxKeys)
}

func tooManyValues(at place) *problem {
	return at.errorf("the file, with its aliases expanded, holds more values than the limit of %d", maxValues)
}

func tooMuchText(at place) *problem {
	return at.errorf("the file, with its aliases and variables expanded, is larger than the limit of %d MiB", maxExpandedBytes>>20)
}

func tooDeep(at place) *problem {
	return at.errorf("values are nested deeper than the limit of %d levels", maxDepth)
}

func keyTooLong(at place) *problem {
	return at.errorf("a key, with the keys above it, is longer than the limit of %d bytes", maxPathBytes)
}

// parse reads a file's one document.
func parse(data []byte) (*node, *problem) {
	if len(data) > maxFileBytes {
		return nil, place{}.errorf("the file is larger than the limit of %d MiB", maxFileBytes>>20)
	}
	text, p := decodeText(data)
	if p != nil {
		return nil, p
	}
	// JSON is nearly a subset of YAML, but tabs and some escapes differ.
	// Spec blanks the comments and final commas that editors allow in it.
	if strict := pretty.Spec([]byte(text)); json.Valid(strict) {
		reader := jsonReader{text: string(strict), line: 1}
		return reader.convert(gjson.Parse(reader.text), 0)
	}
	return parseYAML(text)
}

// jsonReader turns text that is known to be valid JSON into nodes.
type jsonReader struct {
	text string
	// line is the number of the line that holds the byte at offset.
	line, offset int
}

// lineOf returns the line of a key or a value. It must be given them in the text's order.
func (r *jsonReader) lineOf(token gjson.Result) int {
	r.line += strings.Count(r.text[r.offset:token.Index], "\n")
	r.offset = token.Index
	return r.line
}

func (r *jsonReader) convert(from gjson.Result, depth int) (*node, *problem) {
	line := r.lineOf(from)
	switch {
	case from.Type == gjson.Null:
		return &node{line: line}, nil
	case from.Type == gjson.String:
		return &node{kind: scalar, line: line, text: schema.StringOf(from), quoted: true}, nil
	case from.Type != gjson.JSON:
		return &node{kind: scalar, line: line, text: from.Raw}, nil
	case depth >= maxDepth:
		return nil, tooDeep(place{line: line})
	}
	n := &node{kind: list, line: line}
	if from.IsObject() {
		n.kind = mapping
	}
	for key, member := range from.ForEach {
		var e entry
		if n.kind == mapping {
			e.key, e.line = schema.StringOf(key), r.lineOf(key)
		}
		value, p := r.convert(member, depth+1)
		if p == nil {
			p = n.add(entry{e.key, cmp.Or(e.line, value.line), value})
		}
		if p != nil {
			return nil, p
		}
	}
	return n, nil
}

// clip shortens text from the file for a message.
func clip(text string) string {
	const most = 60
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
