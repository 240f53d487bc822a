package failure

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/sse"
)

var (
	garbled   = verdict{name: "garbled", class: Transient}
	cutJSON   = verdict{name: "cut-json", class: Transient}
	cutStream = verdict{name: "cut-stream", class: Transient}
)

// event is a server-sent event, or one of a series of JSON values.
type event struct {
	name, data string
	value      gjson.Result // the data as JSON, if it is
}

// maxEvents is how many of a stream's last events are read.
const maxEvents = 256

func keepLast(events []event, e event) []event {
	return append(events[max(0, len(events)+1-maxEvents):], e)
}

func parsed(events []event) []event {
	for i, e := range events {
		events[i].value = parse(e.data)
	}
	return events
}

// inJSON reads a body that starts like JSON: one value, several, or part of one.
func inJSON(from Source, body, declared string) *report {
	if value := parse(body); value.Exists() {
		return inDocument(from, value)
	}
	if from != Model && !strings.Contains(declared, "json") && (declared != "" || !strings.Contains(body, `":`)) {
		return nil
	}
	var events []event
	if first, _, _ := strings.Cut(body[:min(len(body), maxWhole)], "\n"); parse(first).Exists() {
		body = tail(body, "\n") // It has a value on each line.
	}
	decoder := json.NewDecoder(strings.NewReader(body))
	for range maxWhole {
		var value json.RawMessage
		switch err := decoder.Decode(&value); {
		case err == nil:
			events = keepLast(events, event{data: string(value)})
		case errors.Is(err, io.EOF):
			return inEvents(from, parsed(events))
		case errors.Is(err, io.ErrUnexpectedEOF):
			return settle(cutJSON, "the reply broke off in the middle of its JSON")
		case from == Model:
			return settle(garbled, "the reply is not JSON: "+body)
		default:
			return nil // It is whole but loose, as with NaN, and a model can read it.
		}
	}
	return nil
}

func inDocument(from Source, value gjson.Result) (found *report) {
	if from == Model && value.IsArray() { // Gemini wraps its chunks, and its errors, in one.
		chunks := value.Array()
		for _, chunk := range chunks[max(0, len(chunks)-maxEvents):] {
			if found = inAnswer(chunk); found != nil {
				break
			}
		}
		return found
	}
	if found = inValue(from, value); found == nil && from == Model && value.Get("done").Type == gjson.False {
		return settle(cutStream, endedEarly)
	}
	return found
}

const endedEarly = "the stream ended before its end marker"

func inEvents(from Source, events []event) *report {
	if from == Model {
		for _, e := range events {
			if found := inEvent(from, e); found != nil {
				return found
			}
		}
		if !slices.ContainsFunc(events, endsAnswer) {
			return settle(cutStream, endedEarly)
		}
		return nil
	}
	// A tool's stream may be a feed of errors. Only its end can be its own.
	events = slices.DeleteFunc(events, func(e event) bool { return e.data == "[DONE]" })
	if len(events) == 0 {
		return nil
	}
	last := events[len(events)-1]
	if strings.HasPrefix(last.data, "{") && strings.Contains(last.data, `"jsonrpc"`) {
		// Notifications may follow the response.
		for !isRPCResponse(last) {
			if events = events[:len(events)-1]; len(events) == 0 {
				return settle(cutStream, "the stream ended before the response")
			}
			last = events[len(events)-1]
		}
	}
	if !outcomeEvents[last.name] && last.name != "" {
		return nil
	}
	found := inEvent(from, last)
	if found == nil || len(events) == 1 {
		return found
	}
	if last.name != "error" && !isRPCResponse(last) && (isRecord(last.value) || inEvent(from, events[len(events)-2]) != nil) {
		return nil
	}
	found.inDoubt = true
	return found
}

// outcomeEvents are the names under which a stream tells how its call ended.
var outcomeEvents = names(`message error result response done complete end next`)

func isRPCResponse(e event) bool {
	return e.value.Get("jsonrpc").Exists() && !e.value.Get("method").Exists()
}

func inEvent(from Source, e event) *report {
	if found := inValue(from, e.value); found != nil || from != Model && isRecord(e.value) {
		return found
	}
	switch {
	case e.name != "error":
		return nil
	case e.value.Exists():
		return describeJSON(e.value)
	}
	return describeText(e.data)
}

func looksLikeEvents(body string) bool {
	return strings.HasPrefix(body, "data:") || strings.HasPrefix(body, "event:") || strings.HasPrefix(body, ":")
}

// serverSentEvents returns the last events of a stream, each with its data on one line.
func serverSentEvents(body string) []event {
	var events []event
	// Reading a string cannot fail, and no event is larger than the whole.
	for e := range sse.Events(strings.NewReader(tail(body, "\n\n", "\n\r\n")), len(body)+1) {
		if e.Name != sse.Bare {
			events = keepLast(events, event{name: strings.TrimSpace(e.Name), data: strings.ReplaceAll(strings.TrimSpace(e.Data), "\n", " ")})
		}
	}
	return parsed(events)
}
