package wire

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// Tally counts what a decoder takes from a stream. That bounds the answer, and
// tells progress from keep-alives: an event that adds nothing is not progress.
type Tally struct {
	Size, Parts int
	// text and moved describe the current event.
	Text  []byte
	Moved bool
}

// Keep counts content, and returns a copy that doesn't hold its event in memory.
func (t *Tally) Keep(content string) string {
	t.Size += len(content)
	t.Moved = t.Moved || content != ""
	return strings.Clone(content)
}

// Say is keep for the answer's text.
func (t *Tally) Say(text string) string {
	t.Text = append(t.Text, text...)
	return t.Keep(text)
}

// AddPart counts a part, and reports whether there is room for it.
func (t *Tally) AddPart() bool {
	t.Parts++
	t.Moved = true
	return t.Parts <= MaxParts
}

// take returns what the current event added, and starts the next.
func (t *Tally) take() (text string, moved bool) {
	text, moved = string(t.Text), t.Moved
	t.Text, t.Moved = t.Text[:0], false
	return text, moved
}

func (t *Tally) Check() error {
	switch {
	case t.Size > MaxSize:
		return tooLarge("the answer")
	case t.Parts > MaxParts:
		return overLimit(fmt.Sprintf("the answer has more than the limit of %d parts", MaxParts))
	}
	return nil
}

// Block is an opaque JSON object some of whose strings arrive in pieces.
type Block struct {
	Fields Object
	Pieces map[string]*strings.Builder
}

func NewBlock() Block { return Block{Object{}, map[string]*strings.Builder{}} }

// Extend appends to a string field.
func (b Block) Extend(key, piece string) {
	if b.Pieces[key] == nil {
		b.Pieces[key] = new(strings.Builder)
	}
	b.Pieces[key].WriteString(piece)
}

func (b Block) Text(key string) string {
	if b.Pieces[key] == nil {
		return ""
	}
	return b.Pieces[key].String()
}

// FieldCost is what a field of a block counts for beside its name and value.
const FieldCost = 64

// Add takes the fields of a fragment. The named ones are strings that extend
// those before; any other replaces its forerunner, unless it is empty.
func (b Block) Add(t *Tally, fragment gjson.Result, extends func(key string) bool) {
	fragment.ForEach(func(name, value gjson.Result) bool {
		old, known := b.Fields[name.Str].(json.RawMessage)
		key := strings.Clone(name.Str)
		if !known {
			t.Size += FieldCost + len(key)
		}
		if value.Type == gjson.String && extends(key) {
			b.Fields[key] = json.RawMessage(`""`)
			b.Extend(key, t.Keep(value.Str))
		} else if !known || Present(value) && value.Raw != string(old) {
			b.Fields[key] = json.RawMessage(t.Keep(value.Raw))
		}
		return t.Size <= MaxSize
	})
}

func (b Block) Opaque() json.RawMessage {
	for key, pieces := range b.Pieces {
		b.Fields[key] = pieces.String()
	}
	return b.Fields.Opaque()
}
