package anthropic

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// decoder reads Messages. A stream is whole with a stop reason and
// then message_stop.
type decoder struct {
	*wire.Tally
	blocks  []*contentBlock
	byIndex map[int64]*contentBlock
	started bool
	// stop is the message or delta that gave the stop reason.
	stop gjson.Result
	// The counts are running totals, and an event may give only some.
	uncached, cacheWritten, cacheRead, output int
}

type contentBlock struct {
	wire.Block
	// start is the block as it was announced.
	start     gjson.Result
	input     strings.Builder
	citations []json.RawMessage
	// changed is set once a delta has made the block differ from start.
	changed bool
}

func newDecoder(t *wire.Tally) wire.Decoder {
	return &decoder{Tally: t, byIndex: map[int64]*contentBlock{}}
}

func (d *decoder) Event(event gjson.Result) (*model.Answer, error) {
	switch event.Get("type").Str {
	case "message_start":
		if len(d.blocks) > 0 {
			return nil, wire.Garbled("a second message began inside the first")
		}
		d.Moved, d.started = !d.started, true
		d.readMessage(event.Get("message"))
	case "content_block_start":
		d.byIndex[event.Get("index").Int()] = d.addBlock(event.Get("content_block"))
	case "content_block_delta":
		b := d.byIndex[event.Get("index").Int()]
		if b == nil {
			return nil, wire.Garbled("a delta belongs to no block")
		}
		d.readDelta(b, event.Get("delta"))
	case "message_delta":
		d.readStop(event.Get("delta"), event.Get("usage"))
	case "message_stop":
		if !d.stop.Exists() {
			return nil, wire.Cut()
		}
		return d.answer()
	}
	return nil, nil
}

func (d *decoder) End(bool) (*model.Answer, error) { return nil, wire.Cut() }

func (d *decoder) Whole(body gjson.Result) (*model.Answer, error) {
	if d.readMessage(body); !d.stop.Exists() {
		return nil, nil
	}
	return d.answer()
}

func (d *decoder) readMessage(message gjson.Result) {
	for content := range wire.Elements(message.Get("content")) {
		if d.addBlock(content) == nil {
			break
		}
	}
	d.readStop(message, message.Get("usage"))
}

func (d *decoder) readStop(from, usage gjson.Result) {
	if from.Get("stop_reason").Str != "" {
		d.stop = from
	}
	d.uncached = cmp.Or(wire.Tokens(usage, "input_tokens"), d.uncached)
	d.cacheWritten = cmp.Or(wire.Tokens(usage, "cache_creation_input_tokens"), d.cacheWritten)
	d.cacheRead = cmp.Or(wire.Tokens(usage, "cache_read_input_tokens"), d.cacheRead)
	d.output = cmp.Or(wire.Tokens(usage, "output_tokens"), d.output)
}

// addBlock returns nil if there is no room, or content is no block.
func (d *decoder) addBlock(content gjson.Result) *contentBlock {
	if !d.AddPart() || !content.IsObject() {
		return nil
	}
	b := &contentBlock{Block: wire.NewBlock(), start: gjson.Parse(strings.Clone(content.Raw))}
	b.Add(d.Tally, b.start, func(string) bool { return true })
	if b.Text("type") == "text" {
		d.Text = append(d.Text, b.Text("text")...)
	}
	for citation := range wire.Elements(b.start.Get("citations")) {
		b.addCitation(d.Tally, citation)
	}
	d.blocks = append(d.blocks, b)
	return b
}

func (b *contentBlock) addCitation(t *wire.Tally, citation gjson.Result) {
	if t.Size += wire.FieldCost; t.Size <= wire.MaxSize && citation.IsObject() {
		b.citations = append(b.citations, json.RawMessage(t.Keep(citation.Raw)))
	}
}

func (d *decoder) readDelta(b *contentBlock, delta gjson.Result) {
	b.changed = true
	switch delta.Get("type").Str {
	case "text_delta":
		b.Extend("text", d.Say(delta.Get("text").Str))
	case "input_json_delta":
		b.input.WriteString(d.Keep(delta.Get("partial_json").Str))
	case "citations_delta":
		b.addCitation(d.Tally, delta.Get("citation"))
	default: // Thinking, signatures and the like name the field that they extend.
		delta.ForEach(func(name, piece gjson.Result) bool {
			if name.Str != "type" && piece.Str != "" {
				if b.Pieces[name.Str] == nil {
					d.Size += wire.FieldCost + len(name.Str)
				}
				b.Extend(strings.Clone(name.Str), d.Keep(piece.Str))
			}
			return d.Size <= wire.MaxSize
		})
	}
}

func (d *decoder) answer() (*model.Answer, error) {
	answer := &model.Answer{Usage: model.Usage{InputTokens: d.uncached + d.cacheWritten + d.cacheRead, OutputTokens: d.output}}
	switch reason := d.stop.Get("stop_reason").Str; reason {
	case "refusal":
		return nil, wire.Refused(cmp.Or(d.stop.Get("stop_details.explanation").Str, "it gave no reason"))
	case "model_context_window_exceeded":
		return nil, wire.InBody(failure.ContextOverflow, "context-window", "the answer reached the end of the model's context window")
	case "max_tokens":
		answer.Finish = model.Truncated
	case "pause_turn", "compaction":
		answer.Finish = model.Unfinished
	}
	for i, b := range d.blocks {
		if part, ok := b.part(answer.Finish == model.Truncated && i == len(d.blocks)-1); ok {
			answer.Parts = append(answer.Parts, part)
		}
	}
	return answer, nil
}

// part reports false for a block that holds nothing that can be sent back.
func (b *contentBlock) part(truncated bool) (model.Part, bool) {
	input := b.input.String()
	switch b.Text("type") {
	case "text":
		part := model.Part{Text: b.Text("text")}
		if len(b.citations) > 0 {
			part.Opaque = wire.Object{"citations": b.citations}.Opaque()
		}
		return part, part.Text != ""
	case "tool_use":
		// A call starts with {}, which stands if it has no arguments, but not
		// if the limit fell before they came.
		if start := b.start.Get("input"); input == "" && (wire.Present(start) || !truncated) {
			input = wire.ArgumentText(start)
		}
		call := &model.Call{ID: b.Text("id"), Name: b.Text("name"), Arguments: input}
		return model.Part{Call: call, Opaque: wire.Pick(b.start, "caller", "toolset_name").Opaque()}, true
	}
	if !b.changed {
		return model.Part{Opaque: json.RawMessage(b.start.Raw)}, !truncated
	}
	if input != "" {
		if wire.TooDeep(input) || !json.Valid([]byte(input)) {
			return model.Part{}, false
		}
		b.Fields["input"] = json.RawMessage(input)
	}
	return model.Part{Opaque: b.Opaque()}, !truncated
}
