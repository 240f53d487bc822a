package anthropic

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// decoder reads Messages. A stream is whole with a stop reason and then
// message_stop.
type decoder struct {
	wire.Tally
	// message holds the answer's fields, apart from its usage and its blocks.
	message, usage wire.Object
	blocks         []*contentBlock
	byIndex        map[int64]*contentBlock
	started        bool
	// sampled is the usage of the answer. It leaves out compacted, which the provider has spent on summing up a long history.
	sampled, compacted model.Usage
	// held is set from the first call on, when Forward stops passing events on.
	// sent counts the blocks before that.
	held bool
	sent int
}

type contentBlock struct {
	fields wire.Object
	// start is the block as it was announced, and input is the JSON text that deltas
	// have brought since.
	start gjson.Result
	input strings.Builder
	// changed is set once a delta has made the block differ from start.
	changed bool
}

func newDecoder() *decoder {
	return &decoder{message: wire.Object{}, usage: wire.Object{}, byIndex: map[int64]*contentBlock{}}
}

func (d *decoder) Event(event gjson.Result) (*model.Answer, error) {
	switch kind := event.Get("type").Str; kind {
	case "message_start":
		if len(d.blocks) > 0 {
			return nil, wire.Garbled("a second message began inside the first")
		}
		d.Progressed, d.started = !d.started, true
		d.readMessage(event.Get("message"))
	case "content_block_start":
		d.addBlock(event.Get("index").Int(), event.Get("content_block"))
	case "content_block_delta":
		b := d.byIndex[event.Get("index").Int()]
		if b == nil {
			return nil, wire.Garbled("a delta belongs to no block")
		}
		d.readDelta(b, event.Get("delta"))
	case "message_delta", "message_stop":
		d.held = true
		d.Replace(d.message, event, "type", "delta", "usage")
		d.Replace(d.message, event.Get("delta"))
		if kind == "message_stop" {
			return d.answer(wire.Cut())
		}
	}
	return nil, nil
}

func (d *decoder) End(bool) (*model.Answer, error) { return nil, wire.Cut() }

func (d *decoder) Whole(body gjson.Result) (*model.Answer, error) {
	d.readMessage(body)
	return d.answer(nil)
}

func (d *decoder) readMessage(message gjson.Result) {
	d.Replace(d.message, message, "content", "usage")
	for content := range wire.Elements(message.Get("content")) {
		d.addBlock(int64(len(d.blocks)), content)
	}
}

func (d *decoder) ReadUsage(data gjson.Result) {
	usage := data.Get("usage")
	if !usage.Exists() {
		usage = data.Get("message.usage")
	}
	if !usage.IsObject() {
		return
	}
	d.Replace(d.usage, usage)
	d.sampled = updated(d.sampled, usage)
	if iterations := usage.Get("iterations"); iterations.IsArray() {
		d.compacted = model.Usage{}
		for iteration := range wire.Elements(iterations) {
			if iteration.Get("type").Str == "compaction" {
				d.compacted = d.compacted.Plus(updated(model.Usage{}, iteration))
			}
		}
	}
	d.Usage = d.sampled.Plus(d.compacted)
}

// updated takes in running totals, of which an event may give only some. Anthropic's input_tokens
// leaves out those that were read from its cache or written to it.
func updated(was model.Usage, usage gjson.Result) model.Usage {
	now := model.Usage{
		OutputTokens:     cmp.Or(wire.Tokens(usage, "output_tokens"), was.OutputTokens),
		CachedTokens:     cmp.Or(wire.Tokens(usage, "cache_read_input_tokens"), was.CachedTokens),
		CacheWriteTokens: cmp.Or(wire.Tokens(usage, "cache_creation_input_tokens"), was.CacheWriteTokens),
		ReasoningTokens:  cmp.Or(wire.Tokens(usage, "output_tokens_details.thinking_tokens"), was.ReasoningTokens),
	}
	uncached := cmp.Or(wire.Tokens(usage, "input_tokens"), was.InputTokens-was.CachedTokens-was.CacheWriteTokens)
	now.InputTokens = uncached + now.CachedTokens + now.CacheWriteTokens
	return now
}

func (d *decoder) addBlock(index int64, content gjson.Result) {
	if !d.AddPart() || !content.IsObject() {
		delete(d.byIndex, index) // Its deltas must not join an earlier block.
		return
	}
	b := &contentBlock{fields: wire.Object{}, start: gjson.Parse(strings.Clone(content.Raw))}
	d.Extend(b.fields, b.start)
	if content.Get("type").Str == "text" {
		d.Show(content.Get("text").Str)
	}
	d.blocks, d.byIndex[index] = append(d.blocks, b), b
	if d.held = d.held || content.Get("type").Str == "tool_use"; !d.held {
		d.sent++
	}
}

func (d *decoder) readDelta(b *contentBlock, delta gjson.Result) {
	b.changed = true
	switch delta.Get("type").Str {
	case "input_json_delta":
		b.input.WriteString(d.Keep(d.Draft(delta.Get("partial_json").Str)))
	case "citations_delta":
		d.Append(b.fields, "citations", delta.Get("citation"))
	case "text_delta":
		d.Show(delta.Get("text").Str)
		fallthrough
	default: // Text, thinking, signatures and the like name the field that they extend.
		d.Draft(delta.Get("thinking").Str)
		d.Extend(b.fields, delta, "type")
	}
}

// answer returns the error unstopped if the message has no stop reason.
func (d *decoder) answer(unstopped error) (*model.Answer, error) {
	answer := new(model.Answer)
	switch reason := d.message.Get("stop_reason").Str; reason {
	case "":
		return nil, unstopped
	case "refusal":
		return nil, wire.Refused(cmp.Or(d.message.Get("stop_details").Get("explanation").Str, "it gave no reason"))
	case "max_tokens":
		answer.Finish = model.Truncated
	case "pause_turn", "compaction":
		answer.Finish = model.Unfinished
	default:
		if err := wire.Stopped(reason, reason); err != nil {
			return nil, err
		}
	}
	for i, b := range d.blocks {
		if part, ok := b.finish(answer.Finish == model.Truncated && i == len(d.blocks)-1); ok {
			answer.Parts = append(answer.Parts, part)
		}
	}
	return answer, nil
}

// finish puts the block's input among its fields, and returns the block as a part. It
// reports false for a block that holds nothing that can be sent back.
func (b *contentBlock) finish(truncated bool) (model.Part, bool) {
	input := b.input.String()
	isJSON := !wire.TooDeep(input) && json.Valid([]byte(input))
	if isJSON {
		b.fields["input"] = wire.Raw(input)
	} else if input != "" {
		b.fields["input"] = input // It stays text, so that the gateway rejects the call.
	}
	switch b.start.Get("type").Str {
	case "text":
		block := gjson.Parse(wire.Encode(b.fields))
		part := model.Part{Text: block.Get("text").Str, Opaque: wire.Pick(block, "citations").Opaque()}
		return part, part.Text != ""
	case "tool_use":
		// A call's block starts with the input {}. If no deltas follow, the call has no
		// arguments, unless the output limit cut the answer off before they came.
		if start := b.start.Get("input"); input == "" && (wire.Present(start) || !truncated) {
			input = wire.ArgumentText(start)
		}
		call := &model.Call{ID: b.start.Get("id").Str, Name: b.start.Get("name").Str, Arguments: input}
		return model.Part{Call: call, Opaque: wire.Pick(b.start, "caller", "toolset_name").Opaque()}, true
	}
	if !b.changed {
		return model.Part{Opaque: wire.Raw(b.start.Raw)}, !truncated
	}
	return model.Part{Opaque: b.fields.Opaque()}, !truncated && (isJSON || input == "")
}

func (d *decoder) Forward(e wire.Event) (wire.Event, bool) { return e, !d.held }

func (d *decoder) Position() wire.Position { return wire.Position{Started: true, Parts: d.sent} }

func (d *decoder) Body() string {
	content := lists.Map(d.blocks, func(b *contentBlock) wire.Object { return b.fields })
	d.message["content"], d.message["usage"] = content, d.usage
	return wire.Encode(d.message)
}
