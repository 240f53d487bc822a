package responses

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/stopreason"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// decoder reads Responses. The format says everything three times: in
// deltas, in each finished item and in the last event. The deltas are only
// shown, and the answer is made of the items.
type decoder struct {
	wire.Tally
	// items are the finished ones, which are counted apart from their deltas.
	items []responseItem
	kept  wire.Tally
	// begun counts the items that the server has announced.
	begun int
	text  strings.Builder
	// response is the answer as the last event has it.
	response gjson.Result
	// held is set from the first call on, when Forward stops passing events on.
	// sent is the position before that.
	held bool
	sent wire.Position
}

type responseItem struct {
	index int64
	// key tells apart the items of a server that gives all one index.
	key string
	gjson.Result
}

func (d *decoder) ReadUsage(data gjson.Result) {
	for _, path := range []string{"usage", "response.usage"} {
		usage := data.Get(path)
		d.Usage.InputTokens = cmp.Or(wire.Tokens(usage, "input_tokens"), d.Usage.InputTokens)
		d.Usage.OutputTokens = cmp.Or(wire.Tokens(usage, "output_tokens"), d.Usage.OutputTokens)
		d.Usage.CachedTokens = cmp.Or(wire.Tokens(usage, "input_tokens_details.cached_tokens"), d.Usage.CachedTokens)
		d.Usage.CacheWriteTokens = cmp.Or(wire.Tokens(usage, "input_tokens_details.cache_write_tokens"), d.Usage.CacheWriteTokens)
		d.Usage.ReasoningTokens = cmp.Or(wire.Tokens(usage, "output_tokens_details.reasoning_tokens"), d.Usage.ReasoningTokens)
	}
}

func (d *decoder) Event(event gjson.Result) (*model.Answer, error) {
	switch kind := event.Get("type").Str; kind {
	case "response.output_text.delta":
		d.text.WriteString(d.Keep(d.Show(event.Get("delta").Str)))
	case "response.output_item.added":
		d.begun++
		d.AddPart()
	case "response.output_item.done":
		d.Progressed = true
		return nil, d.addItem(event.Get("output_index").Int(), event.Get("item"))
	case "response.completed", "response.incomplete", "response.failed", "response.cancelled":
		d.held, d.response = true, event.Get("response")
		return d.answer(event, d.response, cmp.Or(d.response.Get("status").Str, strings.TrimPrefix(kind, "response.")))
	case "response.queued", "response.in_progress":
	default:
		if delta := event.Get("delta"); delta.Exists() {
			if d.Keep(delta.Str); kind != "response.audio.delta" { // Silence in base64 would look like repetition.
				d.Draft(delta.Str)
			}
		} else {
			d.Progressed = strings.HasPrefix(kind, "response.")
		}
	}
	return nil, nil
}

func (d *decoder) End(bool) (*model.Answer, error) { return nil, wire.Cut() }

func (d *decoder) Whole(body gjson.Result) (*model.Answer, error) {
	if !body.Get("output").IsArray() {
		return nil, nil
	}
	return d.answer(body, body, cmp.Or(body.Get("status").Str, "completed"))
}

func (d *decoder) addItem(index int64, item gjson.Result) error {
	if !item.IsObject() {
		return wire.Garbled("an item is not a JSON object")
	}
	item = gjson.Parse(d.kept.Keep(item.Raw))
	key := cmp.Or(item.Get("id").Str+item.Get("call_id").Str, item.Raw)
	// An event that is sent twice must not make two calls.
	d.items = slices.DeleteFunc(d.items, func(old responseItem) bool { return old.index == index && old.key == key })
	d.items = append(d.items, responseItem{index, key, item})
	d.kept.AddPart()
	return d.kept.Check()
}

func (d *decoder) answer(event, response gjson.Result, status string) (*model.Answer, error) {
	answer := new(model.Answer)
	switch reason := response.Get("incomplete_details.reason").Str; {
	case status == "failed" || wire.Present(response.Get("error")):
		return nil, wire.Reported(event.Raw)
	case stopreason.Of(reason) != stopreason.Usable:
		return nil, wire.Stopped(reason, reason)
	case status == "incomplete" || event.Get("type").Str == "response.incomplete":
		if reason != "" && !strings.HasPrefix(reason, "max_") {
			return nil, wire.Abandoned(reason)
		}
		answer.Finish = model.Truncated
	case status != "completed":
		return nil, wire.Abandoned(status)
	}
	if err := d.completeItems(response.Get("output")); err != nil {
		return nil, err
	}
	for _, item := range d.items {
		part, err := itemPart(item.Result)
		if err != nil {
			return nil, err
		}
		if part.Call != nil && item.Get("status").Str == "incomplete" {
			answer.Finish = model.Truncated
		}
		if part.Text != "" || part.Call != nil || part.Opaque != nil {
			answer.Parts = append(answer.Parts, part)
		}
	}
	unfinished := d.begun - len(d.items)
	if d.text.Len() > 0 && model.Text(answer.Parts) == "" { // Some servers send text only as deltas.
		answer.Parts = append(answer.Parts, model.Part{Text: d.text.String()})
		unfinished--
	}
	if unfinished > 0 && answer.Finish == model.Complete {
		return nil, wire.Garbled("an item was begun and never finished")
	}
	return answer, nil
}

// completeItems puts the items in order, and takes those of the last event
// instead if the stream left some out. It never mixes the two, since servers
// don't keep an item's id or index from one to the other.
func (d *decoder) completeItems(output gjson.Result) error {
	if int(output.Get("#").Int()) <= len(d.items) {
		slices.SortStableFunc(d.items, func(a, b responseItem) int { return cmp.Compare(a.index, b.index) })
		return nil
	}
	d.items, d.kept = nil, wire.Tally{}
	for item := range wire.Elements(output) {
		if err := d.addItem(int64(len(d.items)), item); err != nil {
			return err
		}
	}
	return nil
}

// itemPart returns the zero part for a message with no text.
func itemPart(item gjson.Result) (model.Part, error) {
	switch item.Get("type").Str {
	case "function_call":
		call := &model.Call{ID: item.Get("call_id").Str, Name: item.Get("name").Str, Arguments: wire.ArgumentText(item.Get("arguments"))}
		return model.Part{Call: call, Opaque: wire.Pick(item, "id", "namespace", "caller").Opaque()}, nil
	case "message":
		var text strings.Builder
		for content := range wire.Elements(item.Get("content")) {
			if content.Get("type").Str == "refusal" {
				return model.Part{}, wire.Refused(content.Get("refusal").Str)
			}
			text.WriteString(content.Get("text").Str)
		}
		if text.Len() == 0 {
			return model.Part{}, nil
		}
		return model.Part{Text: text.String(), Opaque: wire.Pick(item, "id", "phase").Opaque()}, nil
	}
	return model.Part{Opaque: json.RawMessage(item.Raw)}, nil
}

// Forward passes on the events before the first call, and the rest of each item that
// had begun by then.
func (d *decoder) Forward(e wire.Event) (wire.Event, bool) {
	event := gjson.Parse(e.Data)
	kind, index := event.Get("type").Str, event.Get("output_index")
	d.held = d.held || isCall(event.Get("item")) || strings.HasPrefix(kind, "response.function_call")
	if !d.held && kind == "response.output_item.added" {
		d.sent.Parts++
	}
	forward := !d.held || index.Exists() && int(index.Int()) < d.sent.Parts && !isCall(event.Get("item")) && !strings.Contains(kind, "_call")
	if forward {
		d.sent.Started, d.sent.Events = true, max(d.sent.Events, int(event.Get("sequence_number").Int()))+1
	}
	return e, forward
}

func (d *decoder) Position() wire.Position { return d.sent }

// Body returns the last event's response. Some servers leave items out of that, and it
// then gets those of the stream.
func (d *decoder) Body() string {
	if int(d.response.Get("output.#").Int()) >= len(d.items) {
		return d.response.Raw
	}
	output := lists.Map(d.items, func(item responseItem) json.RawMessage { return wire.Raw(item.Raw) })
	return wire.Set(d.response.Raw, "output", output)
}
