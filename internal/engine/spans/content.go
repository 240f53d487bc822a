package spans

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/otel/attribute"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/model"
)

// A collector refuses a whole batch if it is too large, so content is bounded.
const (
	// maxAttribute is about the most text in one attribute. Past it, older messages
	// are left out, and the texts that remain get minText each.
	maxAttribute = 64 << 10
	maxText      = 16 << 10
	minText      = 128
	// maxDepth is where JSON stops being structure and becomes text.
	maxDepth = 12
)

// writer makes the value of one attribute, in the conventions' shapes.
type writer struct {
	masker *mask.Masker
	room   int
}

func (s *Span) writer() *writer { return &writer{cmp.Or(s.masker, new(mask.Masker)), maxAttribute} }

func (s *Span) prompted(prompt []model.Part) {
	if len(prompt) > 0 && s.wantsContent() {
		s.span.SetAttributes(s.writer().history([]model.Message{{Role: model.User, Parts: prompt}}))
	}
}

func (s *Span) answered(answer *model.Answer) {
	if s.wantsContent() {
		message := s.writer().message(model.Message{Role: model.Assistant, Parts: answer.Parts}, attribute.String("finish_reason", finishOf(answer)))
		s.span.SetAttributes(attribute.Slice(string(outputMessages), message))
	}
}

func (s *Span) request(req *model.Request) []attribute.KeyValue {
	attrs := []attribute.KeyValue{s.writer().history(req.Messages)}
	if req.Instructions != "" {
		attrs = append(attrs, attribute.Slice(string(instructions), s.writer().parts([]model.Part{{Text: req.Instructions}})...))
	}
	if len(req.Tools) > 0 {
		attrs = append(attrs, s.writer().tools(req.Tools))
	}
	return attrs
}

func (w *writer) history(messages []model.Message) attribute.KeyValue {
	var values []attribute.Value
	for _, message := range slices.Backward(messages) {
		if w.room > 0 {
			values = append(values, w.message(message))
		}
	}
	slices.Reverse(values)
	return attribute.Slice(string(inputMessages), values...)
}

func (w *writer) message(message model.Message, more ...attribute.KeyValue) attribute.Value {
	return attribute.MapValue(append(more, w.field("role", string(message.Role)), attribute.Slice("parts", w.parts(message.Parts)...))...)
}

// parts leaves out reasoning, and the bytes of media.
func (w *writer) parts(parts []model.Part) (values []attribute.Value) {
	add := func(kind string, fields ...attribute.KeyValue) {
		values = append(values, attribute.MapValue(append(fields, w.field("type", kind))...))
	}
	for _, part := range parts {
		switch {
		case part.Call != nil:
			add("tool_call", w.field("id", part.Call.ID), w.field("name", part.Call.Name), attribute.KeyValue{Key: "arguments", Value: w.json(part.Call.Arguments)})
		case part.Result != nil:
			add("tool_call_response", w.field("id", part.Result.CallID), attribute.KeyValue{Key: "response", Value: w.json(part.Result.Text)})
		case part.Media != nil:
			add("media", w.field("mime_type", part.Media.Type), attribute.Int("bytes", len(part.Media.Data)))
		case part.Text != "":
			add("text", w.field("content", part.Text))
		}
	}
	return values
}

func (w *writer) tools(tools []model.Tool) attribute.KeyValue {
	values := make([]attribute.Value, len(tools))
	for i, tool := range tools {
		fields := []attribute.KeyValue{attribute.String("type", "function"), w.field("name", tool.Name)}
		if tool.Description != "" && w.room > 0 {
			fields = append(fields, w.field("description", tool.Description))
		}
		if size := len(tool.Parameters); size > 0 && size <= w.limit() {
			fields = append(fields, attribute.KeyValue{Key: "parameters", Value: w.json(string(tool.Parameters))})
		}
		values[i] = attribute.MapValue(fields...)
	}
	return attribute.Slice(string(toolDefinitions), values...)
}

func (w *writer) limit() int { return max(min(w.room, maxText), minText) }

func (w *writer) field(key, text string) attribute.KeyValue {
	return attribute.String(key, w.text(text))
}

func (w *writer) text(text string) string {
	text = mask.Cut(w.masker.All(text), w.limit())
	w.room -= len(text)
	return text
}

// json returns an object or an array as structure, unless it is too long, and all
// else as text.
func (w *writer) json(text string) attribute.Value {
	text = w.text(text)
	if parsed := gjson.Parse(text); parsed.Type == gjson.JSON && json.Valid([]byte(text)) {
		return w.structure(parsed, maxDepth)
	}
	return attribute.StringValue(text)
}

// structure masks each string again, since its escapes may have hidden a secret.
func (w *writer) structure(value gjson.Result, depth int) attribute.Value {
	switch {
	case value.Type == gjson.Null:
		return attribute.Value{}
	case value.IsBool():
		return attribute.BoolValue(value.Bool())
	case value.Type == gjson.Number:
		return number(value.Raw)
	case value.Type == gjson.String:
		return attribute.StringValue(w.masker.All(value.Str))
	case depth == 0:
		return attribute.StringValue(value.Raw)
	case value.IsArray():
		items := lists.Map(value.Array(), func(item gjson.Result) attribute.Value { return w.structure(item, depth-1) })
		return attribute.SliceValue(items...)
	}
	var fields []attribute.KeyValue
	for key, item := range value.ForEach {
		fields = append(fields, attribute.KeyValue{Key: attribute.Key(w.masker.All(key.Str)), Value: w.structure(item, depth-1)})
	}
	return attribute.MapValue(fields...)
}

// number keeps every digit: one that fits neither an integer nor a float stays text.
func number(raw string) attribute.Value {
	if n, err := strconv.ParseInt(raw, 10, 64); err == nil {
		return attribute.Int64Value(n)
	}
	const floatDigits = 15
	mantissa, _, _ := strings.Cut(strings.ToLower(raw), "e")
	digits := strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
	if f, err := strconv.ParseFloat(raw, 64); err == nil && len(digits) <= floatDigits && (digits == "" || math.Abs(f) > 1e-300) {
		return attribute.Float64Value(f)
	}
	return attribute.StringValue(raw)
}
