// Package form writes arguments into the parts of an HTTP request, so that text stays text.
package form

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/internal/schema"
)

// maxNested bounds a nested form, in which each value repeats all the names above it.
const maxNested = 16 << 20

// Pair is one field of a form or a query.
type Pair struct {
	Name, Value string
	// Escaped, if set, is Value as it stands in a URL, with its separators left as they are.
	Escaped string
}

// Pairs keep their order, which tells some servers that of an array.
type Pairs []Pair

// Encode returns the pairs as application/x-www-form-urlencoded.
func (p Pairs) Encode() string {
	fields := make([]string, len(p))
	for i, pair := range p {
		fields[i] = url.QueryEscape(pair.Name) + "=" + cmp.Or(pair.Escaped, url.QueryEscape(pair.Value))
	}
	return strings.Join(fields, "&")
}

// Flat repeats the name of an array, writes an object as JSON text, and leaves null out.
func Flat(args placeholder.Arguments) (pairs Pairs) {
	for _, name := range slices.Sorted(maps.Keys(args)) {
		var items []json.RawMessage
		if json.Unmarshal(args[name], &items) != nil {
			items = []json.RawMessage{args[name]}
		}
		for _, item := range items {
			if text, ok := placeholder.Text(item); ok {
				pairs = append(pairs, Pair{Name: name, Value: text})
			}
		}
	}
	return pairs
}

// Nest names each value by its path in brackets, as in items[0][price]. Null and an empty object are
// left out. An empty array is an empty value, which is how such services are told to clear a list.
func Nest(args placeholder.Arguments) (Pairs, error) {
	var n nester
	for _, name := range slices.Sorted(maps.Keys(args)) {
		if parent, _, nested := strings.Cut(name, "["); nested && args[parent] != nil {
			return nil, placeholder.Reject("the argument %q would replace a part of %q; leave it out", name, parent)
		}
		if err := n.add(name, gjson.ParseBytes(args[name]), 0); err != nil {
			return nil, err
		}
	}
	return n.pairs, nil
}

type nester struct {
	pairs Pairs
	size  int
}

func (n *nester) add(name string, value gjson.Result, depth int) error {
	if n.size += len(name); n.size > maxNested || depth > schema.MaxDepth {
		return placeholder.Reject("as a form, the arguments pass the limit of %d MiB of names or %d levels; send less", maxNested>>20, schema.MaxDepth)
	}
	if value.Type != gjson.JSON {
		if text, ok := placeholder.Text([]byte(value.Raw)); ok {
			n.pairs = append(n.pairs, Pair{Name: name, Value: text})
		}
		return nil
	}
	count, isArray := 0, value.IsArray()
	for key, member := range value.ForEach {
		step := strconv.Itoa(count)
		if count++; !isArray {
			step = schema.StringOf(key)
		}
		if step == "" || strings.ContainsAny(step, "[]") {
			return placeholder.Reject("a form has no way to write the key %.60q in %.60q; a key must not be empty or hold a square bracket", step, name)
		}
		if err := n.add(name+"["+step+"]", member, depth+1); err != nil {
			return err
		}
	}
	if isArray && count == 0 {
		n.pairs = append(n.pairs, Pair{Name: name})
	}
	return nil
}

// Segment escapes an argument for a URL's path. It also refuses dots between slashes, since some
// servers decode %2F before they resolve the path.
func Segment(name, value string) (string, error) {
	segments := strings.FieldsFunc(value, func(r rune) bool { return r == '/' || r == '\\' })
	if len(segments) == 0 || slices.Contains(segments, ".") || slices.Contains(segments, "..") {
		return "", placeholder.Unfit(name, `goes into a URL's path, so it must not be empty or have "." or ".." as a segment`)
	}
	return url.PathEscape(value), nil
}

// HeaderValue refuses an argument that can't stand in a header, which has no escapes.
func HeaderValue(name, value string) (string, error) {
	if !httpguts.ValidHeaderFieldValue(value) {
		return "", placeholder.Unfit(name, "goes into a header, so it must not have a line break or a control character")
	}
	return value, nil
}
