package failure

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

// A large body is scanned a fixed number of times, to check it and to take an
// excerpt. Everything else works on the excerpt.

const (
	// maxWhole is the size past which a body is read as an excerpt.
	maxWhole = 256 << 10
	// maxMembers is how many members of a large object or array an excerpt keeps.
	maxMembers = 64
	// maxDepth is how far into a JSON error its members are read.
	maxDepth = 8
	// gap stands where an excerpt leaves something out.
	gap = " […] "
)

// parse returns text as JSON, or an excerpt of it. The result does not exist if
// text is not JSON. It guards gjson, which neither validates nor bounds its
// recursion.
func parse(text string) gjson.Result {
	if !json.Valid([]byte(text)) {
		return gjson.Result{}
	}
	return gjson.Parse(excerpt(gjson.Parse(text), maxWhole, 0))
}

// excerpt returns JSON of the same shape as value, and of about the given size.
func excerpt(value gjson.Result, size, depth int) string {
	const least = 128 // Codes and flags are always kept whole.
	switch {
	case len(value.Raw) <= max(size, least):
		return value.Raw
	case value.Type == gjson.String:
		half := min(max(size, least), len(value.Str)) / 2
		quoted, _ := json.Marshal(value.Str[:half] + gap + value.Str[len(value.Str)-half:])
		return string(quoted)
	case value.Type != gjson.JSON, size < least, depth > maxDepth:
		return `"` + gap + `"`
	}
	var keys, members []gjson.Result
	value.ForEach(func(key, member gjson.Result) bool {
		keys, members = append(keys, key), append(members, member)
		return len(members) < maxMembers
	})
	parts := make([]string, len(members))
	for i, member := range members {
		parts[i] = excerpt(member, size/len(members), depth+1)
		if value.IsObject() {
			parts[i] = excerpt(keys[i], least, depth) + ":" + parts[i]
		}
	}
	if value.IsObject() {
		return "{" + strings.Join(parts, ",") + "}"
	}
	return "[" + strings.Join(parts, ",") + "]"
}

// tail returns the end of a large stream, from a boundary between its events.
// Errors and end markers are there.
func tail(stream string, boundaries ...string) string {
	head, start := stream[:max(0, len(stream)-maxWhole)], 0
	for _, boundary := range boundaries {
		start += max(0, strings.LastIndex(head[start:], boundary))
	}
	return stream[start:]
}
