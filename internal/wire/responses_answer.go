package wire

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/model"
)

// responsesDecoder reads Responses. The format says everything three times: in
// deltas, in each finished item and in the last event. The deltas are only
// shown, and the answer is made of the items.
type responsesDecoder struct {
	*tally
	// items are the finished ones, which are counted apart from their deltas.
	items []responseItem
	kept  tally
	// begun counts the items that the server has announced.
	begun int
	text  strings.Builder
}

type responseItem struct {
	index int64
	// key tells apart the items of a server that gives all one index.
	key string
	gjson.Result
}

func newResponsesDecoder(t *tally) decoder { return &responsesDecoder{tally: t} }

func (d *responsesDecoder) event(event gjson.Result) (*model.Answer, error) {
	switch kind := event.Get("type").Str; kind {
	case "response.output_text.delta":
		d.text.WriteString(d.say(event.Get("delta").Str))
	case "response.output_item.added":
		d.begun++
		d.addPart()
	case "response.output_item.done":
		d.moved = true
		return nil, d.addItem(event.Get("output_index").Int(), event.Get("item"))
	case "response.completed", "response.incomplete", "response.failed", "response.cancelled":
		response := event.Get("response")
		return d.answer(event, response, cmp.Or(response.Get("status").Str, strings.TrimPrefix(kind, "response.")))
	case "response.queued", "response.in_progress":
	default:
		if delta := event.Get("delta"); delta.Exists() {
			d.keep(delta.Str)
		} else {
			d.moved = strings.HasPrefix(kind, "response.")
		}
	}
	return nil, nil
}

func (d *responsesDecoder) end(bool) (*model.Answer, error) { return nil, cut() }

func (d *responsesDecoder) whole(body gjson.Result) (*model.Answer, error) {
	if !body.Get("output").IsArray() {
		return nil, nil
	}
	return d.answer(body, body, cmp.Or(body.Get("status").Str, "completed"))
}

func (d *responsesDecoder) addItem(index int64, item gjson.Result) error {
	if !item.IsObject() {
		return garbled("an item is not a JSON object")
	}
	item = gjson.Parse(d.kept.keep(item.Raw))
	key := cmp.Or(item.Get("id").Str+item.Get("call_id").Str, item.Raw)
	// An event that is sent twice must not make two calls.
	d.items = slices.DeleteFunc(d.items, func(old responseItem) bool { return old.index == index && old.key == key })
	d.items = append(d.items, responseItem{index, key, item})
	d.kept.addPart()
	return d.kept.check()
}

func (d *responsesDecoder) answer(event, response gjson.Result, status string) (*model.Answer, error) {
	usage := response.Get("usage")
	answer := &model.Answer{Usage: model.Usage{InputTokens: tokens(usage, "input_tokens"), OutputTokens: tokens(usage, "output_tokens")}}
	switch reason := response.Get("incomplete_details.reason").Str; {
	case status == "failed" || present(response.Get("error")):
		return nil, reported(event.Raw)
	case reason == "content_filter":
		return nil, refused(reason)
	case status == "incomplete" || event.Get("type").Str == "response.incomplete":
		if reason != "" && !strings.HasPrefix(reason, "max_") {
			return nil, abandoned(reason)
		}
		answer.Finish = model.Truncated
	case status != "completed":
		return nil, abandoned(status)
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
		return nil, garbled("an item was begun and never finished")
	}
	return answer, nil
}

// completeItems puts the items in order, and takes those of the last event
// instead if the stream left some out. It never mixes the two, since servers
// don't keep an item's id or index from one to the other.
func (d *responsesDecoder) completeItems(output gjson.Result) error {
	if int(output.Get("#").Int()) <= len(d.items) {
		slices.SortStableFunc(d.items, func(a, b responseItem) int { return cmp.Compare(a.index, b.index) })
		return nil
	}
	d.items, d.kept = nil, tally{}
	for item := range elements(output) {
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
		call := &model.Call{ID: item.Get("call_id").Str, Name: item.Get("name").Str, Arguments: argumentText(item.Get("arguments"))}
		return model.Part{Call: call, Opaque: pick(item, "id", "namespace", "caller").opaque()}, nil
	case "message":
		var text strings.Builder
		for content := range elements(item.Get("content")) {
			if content.Get("type").Str == "refusal" {
				return model.Part{}, refused(content.Get("refusal").Str)
			}
			text.WriteString(content.Get("text").Str)
		}
		if text.Len() == 0 {
			return model.Part{}, nil
		}
		return model.Part{Text: text.String(), Opaque: pick(item, "id", "phase").opaque()}, nil
	}
	return model.Part{Opaque: json.RawMessage(item.Raw)}, nil
}
