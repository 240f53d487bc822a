// Package sse reads server-sent events, for model streams, MCP and the
// classification of failures alike.
//
// It is not a library's reader because those follow the standard, and so drop
// the errors and last events that model servers send in other forms.
package sse

import (
	"bufio"
	"bytes"
	"io"
	"iter"
)

// Bare is the name of an event that is JSON with no field name before it, which is
// how Gemini reports an error. No server can send this name itself.
const Bare = "\nbare"

// Event is a server-sent event.
type Event struct {
	Name string
	Data string
}

// Events yields the events of a stream until it ends or fails. The error is the
// stream's own, or [bufio.ErrTooLong] for an event of more than maxSize bytes.
//
// It departs from the standard where model servers do. The last event needs no
// blank line after it, so the caller must tell a whole one from a cut one. An
// "error:" line, which llama.cpp sends, is an event named "error". See also [Bare].
func Events(stream io.Reader, maxSize int) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		lines := bufio.NewScanner(stream)
		lines.Buffer(nil, maxSize)
		lines.Split(new(lineSplitter).split)
		var event pendingEvent
		for first := true; lines.Scan(); first = false {
			line := lines.Bytes()
			if first {
				line = bytes.TrimPrefix(line, []byte("\uFEFF"))
			}
			if len(line) > 0 {
				event.addLine(line)
			} else if done, ok := event.take(); ok && !yield(done, nil) {
				return
			}
			if len(event.data) > maxSize {
				yield(Event{}, bufio.ErrTooLong)
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(Event{}, err)
		} else if done, ok := event.take(); ok {
			yield(done, nil)
		}
	}
}

type pendingEvent struct {
	name string
	data []byte
}

func (e *pendingEvent) addLine(line []byte) {
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch {
	case e.name == Bare || len(e.data) == 0 && line[0] == '{':
		e.name, value = Bare, line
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
