package wire

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// tally counts what a decoder takes from a stream. That bounds the answer, and
// tells progress from keep-alives: an event that adds nothing is not progress.
type tally struct {
	size, parts int
	// text and moved describe the current event.
	text  []byte
	moved bool
}

// keep counts content, and returns a copy that doesn't hold its event in memory.
func (t *tally) keep(content string) string {
	t.size += len(content)
	t.moved = t.moved || content != ""
	return strings.Clone(content)
}

// say is keep for the answer's text.
func (t *tally) say(text string) string {
	t.text = append(t.text, text...)
	return t.keep(text)
}

// addPart counts a part, and reports whether there is room for it.
func (t *tally) addPart() bool {
	t.parts++
	t.moved = true
	return t.parts <= MaxParts
}

// take returns what the current event added, and starts the next.
func (t *tally) take() (text string, moved bool) {
	text, moved = string(t.text), t.moved
	t.text, t.moved = t.text[:0], false
	return text, moved
}

func (t *tally) check() error {
	switch {
	case t.size > MaxSize:
		return tooLarge("the answer")
	case t.parts > MaxParts:
		return overLimit(fmt.Sprintf("the answer has more than the limit of %d parts", MaxParts))
	}
	return nil
}

// block is an opaque JSON object some of whose strings arrive in pieces.
type block struct {
	fields object
	pieces map[string]*strings.Builder
}

func newBlock() block { return block{object{}, map[string]*strings.Builder{}} }

// extend appends to a string field.
func (b block) extend(key, piece string) {
	if b.pieces[key] == nil {
		b.pieces[key] = new(strings.Builder)
	}
	b.pieces[key].WriteString(piece)
}

func (b block) text(key string) string {
	if b.pieces[key] == nil {
		return ""
	}
	return b.pieces[key].String()
}

// fieldCost is what a field of a block counts for beside its name and value.
const fieldCost = 64

// add takes the fields of a fragment. The named ones are strings that extend
// those before; any other replaces its forerunner, unless it is empty.
func (b block) add(t *tally, fragment gjson.Result, extends func(key string) bool) {
	fragment.ForEach(func(name, value gjson.Result) bool {
		old, known := b.fields[name.Str].(json.RawMessage)
		key := strings.Clone(name.Str)
		if !known {
			t.size += fieldCost + len(key)
		}
		if value.Type == gjson.String && extends(key) {
			b.fields[key] = json.RawMessage(`""`)
			b.extend(key, t.keep(value.Str))
		} else if !known || present(value) && value.Raw != string(old) {
			b.fields[key] = json.RawMessage(t.keep(value.Raw))
		}
		return t.size <= MaxSize
	})
}

func (b block) opaque() json.RawMessage {
	for key, pieces := range b.pieces {
		b.fields[key] = pieces.String()
	}
	return b.fields.opaque()
}
