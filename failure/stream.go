package failure

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var (
	garbled   = verdict{name: "garbled", class: Transient}
	cutJSON   = verdict{name: "cut-json", class: Transient}
	cutStream = verdict{name: "cut-stream", class: Transient}
)

// event is a server-sent event, or one of a series of JSON values.
type event struct{ name, data string }

// maxEvents is how many of a stream's last events are read. Errors and end
// markers are among them.
const maxEvents = 256

func keepLast(events []event, e event) []event {
	return append(events[max(0, len(events)+1-maxEvents):], e)
}

// inJSON reads a body that starts like JSON: one value, several, or part of one.
func inJSON(from Source, body, declared string) *report {
	if isJSON(body) {
		return inDocument(from, gjson.Parse(body))
	}
	if from != Model && !strings.Contains(declared, "json") && (declared != "" || !strings.Contains(body, `":`)) {
		return nil
	}
	var events []event
	for decoder := json.NewDecoder(strings.NewReader(body)); ; {
		var value json.RawMessage
		switch err := decoder.Decode(&value); {
		case err == nil:
			events = keepLast(events, event{data: string(value)})
		case errors.Is(err, io.EOF):
			return inEvents(from, events)
		case errors.Is(err, io.ErrUnexpectedEOF):
			return settle(cutJSON, "the reply broke off in the middle of its JSON")
		case from == Model:
			return settle(garbled, "the reply is not JSON: "+body)
		default:
			return nil // It is whole but loose, as with NaN, and a model can read it.
		}
	}
}

func inDocument(from Source, value gjson.Result) (found *report) {
	if from == Model && value.IsArray() { // Gemini wraps its chunks, and its errors, in one.
		value.ForEach(func(_, chunk gjson.Result) bool {
			found = inAnswer(chunk)
			return found == nil
		})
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
	if strings.Contains(last.data, `"jsonrpc"`) && (!isJSON(last.data) || gjson.Get(last.data, "method").Exists()) {
		return settle(cutStream, "the stream ended before the response")
	}
	found := inEvent(from, last)
	if found != nil && len(events) > 1 {
		found.inDoubt = true
	}
	return found
}

func inEvent(from Source, e event) *report {
	if isJSON(e.data) {
		value := gjson.Parse(e.data)
		if found := inValue(from, value); found != nil || from != Model && isRecord(value) {
			return found
		}
	}
	switch {
	case e.name != "error":
		return nil
	case isJSON(e.data):
		return describeJSON(gjson.Parse(e.data))
	}
	return describeText(e.data)
}

func looksLikeEvents(body string) bool {
	return strings.HasPrefix(body, "data:") || strings.HasPrefix(body, "event:") || strings.HasPrefix(body, ":")
}

func serverSentEvents(body string) []event {
	var (
		events []event
		name   string
		data   []string
	)
	for line := range strings.Lines(body + "\n\n") {
		line = strings.TrimRight(line, "\r\n")
		field, value, _ := strings.Cut(line, ":")
		switch {
		case field == "event":
			name = strings.TrimSpace(value)
		case field == "data":
			data = append(data, strings.TrimSpace(value))
		case field == "error": // llama.cpp has sent errors in a field of their own.
			name, data = field, append(data, strings.TrimSpace(value))
		case line == "":
			if data != nil {
				events = keepLast(events, event{name, strings.Join(data, " ")})
			}
			name, data = "", nil
		}
	}
	return events
}
