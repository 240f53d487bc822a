package sse

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func readEvents(t *testing.T, stream io.Reader) []Event {
	t.Helper()
	var events []Event
	for event, err := range Events(stream, 1<<24) {
		if err != nil {
			t.Fatal(err)
		}
		events = append(events, event)
	}
	return events
}

var eventCases = map[string]struct {
	stream string
	want   []Event
}{
	"LF":               {"event: a\ndata: 1\n\ndata: 2\n\n", []Event{{"a", "1"}, {"", "2"}}},
	"CRLF":             {"data: 1\r\ndata: 2\r\n\r\ndata: 3\r\n\r\n", []Event{{"", "1\n2"}, {"", "3"}}},
	"CR":               {"data: 1\r\rdata: 2\r\r", []Event{{"", "1"}, {"", "2"}}},
	"BOM":              {"\uFEFF" + "data: 1\n\n", []Event{{"", "1"}}},
	"spaces":           {"data:1\n\ndata:  2\n\n", []Event{{"", "1"}, {"", " 2"}}},
	"other fields":     {": hi\nid: 7\nretry: 1\ndata: a:b\n\n: bye\n\n", []Event{{"", "a:b"}}},
	"name and no data": {"event: a\n\ndata: 1\n\n", []Event{{"", "1"}}},
	"no last newline":  {"data: 1", []Event{{"", "1"}}},
	"error field":      {"error: {}\n\n", []Event{{"error", "{}"}}},
	"bare JSON":        {"data: 1\n\n{\n\"error\": 2\n}\n", []Event{{"", "1"}, {Bare, "{\n\"error\": 2\n}"}}},
}

func TestEvents(t *testing.T) {
	t.Parallel()
	for name, c := range eventCases {
		if got := readEvents(t, strings.NewReader(c.stream)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnEventIsYieldedBeforeTheNextRead(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"\n\n", "\r\r", "\r\n\r\n"} {
		stream := strings.NewReader("data: 1" + end + "more")
		Events(iotest.OneByteReader(stream), 100)(func(Event, error) bool { return false })
		if stream.Len() < len("more") {
			t.Errorf("with %q, the event waited for the bytes after it", end)
		}
	}
}

// Neither the way that bytes arrive nor the kind of line end changes the events.
func FuzzEvents(f *testing.F) {
	for _, c := range eventCases {
		f.Add(c.stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		want := readEvents(t, strings.NewReader(stream))
		if got := readEvents(t, iotest.OneByteReader(strings.NewReader(stream))); !slices.Equal(got, want) {
			t.Errorf("byte by byte: got %q, want %q", got, want)
		}
		unix := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(stream)
		if got := readEvents(t, strings.NewReader(unix)); !slices.Equal(got, want) {
			t.Errorf("with LF: got %q, want %q", got, want)
		}
	})
}
