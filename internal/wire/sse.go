package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
)

const bom = "\uFEFF"

// Event is a server-sent event.
type Event struct {
	Name string
	Data string
}

// Events yields the events of a stream until it ends or fails. Its errors are
// of type *failure.Error.
//
// It departs from the standard where model servers do. The last event needs no
// Blank line after it, so the caller must tell a whole one from a cut one. An
// "error:" line (llama.cpp) and JSON without any field name (Gemini) are events
// named "error".
func Events(stream io.Reader) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		lines := bufio.NewScanner(stream)
		lines.Buffer(nil, MaxSize)
		lines.Split(new(lineSplitter).split)
		var event pendingEvent
		for first := true; lines.Scan(); first = false {
			line := lines.Bytes()
			if first {
				line = bytes.TrimPrefix(line, []byte(bom))
			}
			if len(line) > 0 {
				event.addLine(line)
			} else if done, ok := event.take(); ok && !yield(done, nil) {
				return
			}
			if len(event.data) > MaxSize {
				yield(Event{}, tooLarge("an event"))
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(Event{}, tooLarge("an event"))
		} else if err != nil {
			yield(Event{}, broken(err))
		} else if done, ok := event.take(); ok {
			yield(done, nil)
		}
	}
}

type pendingEvent struct {
	name string
	data []byte
	// bare is set once the event has turned out to be JSON without field names.
	bare bool
}

func (e *pendingEvent) addLine(line []byte) {
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch {
	case e.bare || len(e.data) == 0 && line[0] == '{':
		e.name, e.bare, value = "error", true, line
	case string(field) == "error":
		e.name = "error"
	case string(field) == "event":
		e.name = string(value)
		return
	case string(field) != "data":
		return
	}
	e.data = append(append(e.data, value...), '\n')
}

// take returns the event, if it has data, and starts the next.
func (e *pendingEvent) take() (Event, bool) {
	event, ok := Event{Name: e.name, Data: string(bytes.TrimSuffix(e.data, []byte("\n")))}, len(e.data) > 0
	*e = pendingEvent{data: e.data[:0]}
	return event, ok
}

// lineSplitter splits at LF, CR and CRLF, without waiting to see what follows
// a CR.
type lineSplitter struct {
	afterCR bool
	// searched counts the bytes known to hold no line end, so that a long line
	// that arrives in pieces is searched once.
	searched int
}

func (s *lineSplitter) split(data []byte, atEOF bool) (advance int, line []byte, err error) {
	start := 0
	if s.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	from := max(start, s.searched)
	if i := bytes.IndexAny(data[from:], "\r\n"); i >= 0 {
		end := from + i
		*s = lineSplitter{afterCR: data[end] == '\r'}
		return end + 1, data[start:end], nil
	}
	if atEOF && len(data) > start {
		*s = lineSplitter{}
		return len(data), data[start:], nil
	}
	s.searched = len(data)
	return 0, nil, nil
}
