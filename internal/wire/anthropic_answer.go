package wire

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

// anthropicDecoder reads Messages. A stream is whole with a stop reason and
// then message_stop.
type anthropicDecoder struct {
	*tally
	blocks  []*contentBlock
	byIndex map[int64]*contentBlock
	started bool
	// stop is the message or delta that gave the stop reason.
	stop gjson.Result
	// The counts are running totals, and an event may give only some.
	uncached, cacheWritten, cacheRead, output int
}

type contentBlock struct {
	block
	// start is the block as it was announced.
	start     gjson.Result
	input     strings.Builder
	citations []json.RawMessage
	// changed is set once a delta has made the block differ from start.
	changed bool
}

func newAnthropicDecoder(t *tally) decoder {
	return &anthropicDecoder{tally: t, byIndex: map[int64]*contentBlock{}}
}

func (d *anthropicDecoder) event(event gjson.Result) (*model.Answer, error) {
	switch event.Get("type").Str {
	case "message_start":
		if len(d.blocks) > 0 {
			return nil, garbled("a second message began inside the first")
		}
		d.moved, d.started = !d.started, true
		d.readMessage(event.Get("message"))
	case "content_block_start":
		d.byIndex[event.Get("index").Int()] = d.addBlock(event.Get("content_block"))
	case "content_block_delta":
		b := d.byIndex[event.Get("index").Int()]
		if b == nil {
			return nil, garbled("a delta belongs to no block")
		}
		d.readDelta(b, event.Get("delta"))
	case "message_delta":
		d.readStop(event.Get("delta"), event.Get("usage"))
	case "message_stop":
		if !d.stop.Exists() {
			return nil, cut()
		}
		return d.answer()
	}
	return nil, nil
}

func (d *anthropicDecoder) end(bool) (*model.Answer, error) { return nil, cut() }

func (d *anthropicDecoder) whole(body gjson.Result) (*model.Answer, error) {
	if d.readMessage(body); !d.stop.Exists() {
		return nil, nil
	}
	return d.answer()
}

func (d *anthropicDecoder) readMessage(message gjson.Result) {
	for content := range elements(message.Get("content")) {
		if d.addBlock(content) == nil {
			break
		}
	}
	d.readStop(message, message.Get("usage"))
}

func (d *anthropicDecoder) readStop(from, usage gjson.Result) {
	if from.Get("stop_reason").Str != "" {
		d.stop = from
	}
	d.uncached = cmp.Or(tokens(usage, "input_tokens"), d.uncached)
	d.cacheWritten = cmp.Or(tokens(usage, "cache_creation_input_tokens"), d.cacheWritten)
	d.cacheRead = cmp.Or(tokens(usage, "cache_read_input_tokens"), d.cacheRead)
	d.output = cmp.Or(tokens(usage, "output_tokens"), d.output)
}

// addBlock returns nil if there is no room, or content is no block.
func (d *anthropicDecoder) addBlock(content gjson.Result) *contentBlock {
	if !d.addPart() || !content.IsObject() {
		return nil
	}
	b := &contentBlock{block: newBlock(), start: gjson.Parse(strings.Clone(content.Raw))}
	b.add(d.tally, b.start, func(string) bool { return true })
	if b.text("type") == "text" {
		d.text = append(d.text, b.text("text")...)
	}
	for citation := range elements(b.start.Get("citations")) {
		b.addCitation(d.tally, citation)
	}
	d.blocks = append(d.blocks, b)
	return b
}

func (b *contentBlock) addCitation(t *tally, citation gjson.Result) {
	if t.size += fieldCost; t.size <= MaxSize && citation.IsObject() {
		b.citations = append(b.citations, json.RawMessage(t.keep(citation.Raw)))
	}
}

func (d *anthropicDecoder) readDelta(b *contentBlock, delta gjson.Result) {
	b.changed = true
	switch delta.Get("type").Str {
	case "text_delta":
		b.extend("text", d.say(delta.Get("text").Str))
	case "input_json_delta":
		b.input.WriteString(d.keep(delta.Get("partial_json").Str))
	case "citations_delta":
		b.addCitation(d.tally, delta.Get("citation"))
	default: // Thinking, signatures and the like name the field that they extend.
		delta.ForEach(func(name, piece gjson.Result) bool {
			if name.Str != "type" && piece.Str != "" {
				if b.pieces[name.Str] == nil {
					d.size += fieldCost + len(name.Str)
				}
				b.extend(strings.Clone(name.Str), d.keep(piece.Str))
			}
			return d.size <= MaxSize
		})
	}
}

func (d *anthropicDecoder) answer() (*model.Answer, error) {
	answer := &model.Answer{Usage: model.Usage{InputTokens: d.uncached + d.cacheWritten + d.cacheRead, OutputTokens: d.output}}
	switch reason := d.stop.Get("stop_reason").Str; reason {
	case "refusal":
		return nil, refused(cmp.Or(d.stop.Get("stop_details.explanation").Str, "it gave no reason"))
	case "model_context_window_exceeded":
		return nil, found(failure.ContextOverflow, "context-window", "the answer reached the end of the model's context window")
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
	switch b.text("type") {
	case "text":
		part := model.Part{Text: b.text("text")}
		if len(b.citations) > 0 {
			part.Opaque = object{"citations": b.citations}.opaque()
		}
		return part, part.Text != ""
	case "tool_use":
		// A call starts with {}, which stands if it has no arguments, but not
		// if the limit fell before they came.
		if start := b.start.Get("input"); input == "" && (present(start) || !truncated) {
			input = argumentText(start)
		}
		call := &model.Call{ID: b.text("id"), Name: b.text("name"), Arguments: input}
		return model.Part{Call: call, Opaque: pick(b.start, "caller", "toolset_name").opaque()}, true
	}
	if !b.changed {
		return model.Part{Opaque: json.RawMessage(b.start.Raw)}, !truncated
	}
	if input != "" {
		if tooDeep(input) || !json.Valid([]byte(input)) {
			return model.Part{}, false
		}
		b.fields["input"] = json.RawMessage(input)
	}
	return model.Part{Opaque: b.opaque()}, !truncated
}
