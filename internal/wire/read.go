package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"iter"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/sse"
	"github.com/belay/belay/model"
)

// Event is a server-sent event.
type Event = sse.Event

// Decoder builds one answer. It is given only well-formed JSON of bounded size
// and depth.
type Decoder interface {
	// ReadUsage updates [Tally.Usage] from an event or a whole body. It is called before
	// the other methods, and also for what reports a failure.
	ReadUsage(data gjson.Result)
	// Event takes the next event of a stream, and returns the answer if that
	// was the end marker.
	Event(data gjson.Result) (*model.Answer, error)
	// End is called at the line "[DONE]", or else when the stream ends cleanly.
	End(done bool) (*model.Answer, error)
	// Whole takes the reply of a server that didn't stream. It returns nothing
	// if that isn't in the decoder's format.
	Whole(body gjson.Result) (*model.Answer, error)

	// Counts comes from the [Tally] that the decoder embeds.
	Counts() *Tally
}

// Read decodes the body of a successful response as [model.Model.Stream] yields
// it. The body may be a stream or a whole answer, whatever the header says; the
// header only helps to classify a body that is neither.
func (f *Format) Read(body io.Reader, header http.Header) iter.Seq2[model.Chunk, error] {
	return f.Tap(f.NewDecoder(), body, header, func(Event) {})
}

// Usage returns the tokens that the body of an unsuccessful response reports.
func (f *Format) Usage(body []byte) model.Usage {
	d := f.NewDecoder()
	d.ReadUsage(gjson.ParseBytes(body))
	return d.Counts().Usage
}

// Whole names the one event of a body that is not a stream.
const Whole = "\nwhole"

// Tap is [Format.Read] with the caller's own decoder. It shows tap each event that the
// decoder has accepted, before it yields the chunk for that event.
func (f *Format) Tap(d Decoder, body io.Reader, header http.Header, tap func(Event)) iter.Seq2[model.Chunk, error] {
	return func(yield func(model.Chunk, error) bool) {
		var sawText bool
		t := d.Counts()
		answer, err := f.decode(d, bufio.NewReader(body), header, tap, func(chunk model.Chunk) bool {
			sawText = sawText || chunk.Text != ""
			return yield(chunk, nil)
		})
		if err != nil {
			yield(model.Chunk{Usage: t.Usage}, err)
		} else if answer != nil {
			// If the text has not come in pieces, the consumer gets it all at once.
			if text := model.Text(answer.Parts); sawText || text == "" || yield(model.Chunk{Text: text, Usage: t.Usage}, nil) {
				answer.Usage = t.Usage
				yield(model.Chunk{Answer: answer, Usage: t.Usage}, nil)
			}
		}
	}
}

// decode returns neither an answer nor an error if progress tells it to stop.
func (f *Format) decode(d Decoder, body *bufio.Reader, header http.Header, tap func(Event), progress func(model.Chunk) bool) (*model.Answer, error) {
	if streamed, err := isStream(body); err != nil {
		return nil, err
	} else if !streamed {
		return f.decodeWhole(d, body, header, tap)
	}
	// failed holds a failure while we read on for the usage. It is returned however the stream ends.
	var failed error
	t := d.Counts()
	for event, err := range sse.Events(body, MaxSize) {
		if failed != nil {
			before := t.Usage
			if d.ReadUsage(gjson.Parse(event.Data)); t.Usage != before || strings.TrimSpace(event.Data) == "[DONE]" {
				break
			}
			continue
		}
		if errors.Is(err, bufio.ErrTooLong) {
			return nil, tooLarge("an event")
		} else if err != nil {
			return nil, broken(err)
		}
		answer, err := decodeEvent(d, event)
		if failed = cmp.Or(t.Check(), err); failed != nil {
			if t.UsageFollows {
				continue
			}
			break
		}
		tap(event)
		if chunk, progressed := t.take(); progressed && !progress(chunk) {
			return nil, nil
		}
		if answer != nil {
			return answer, nil
		}
	}
	if failed != nil {
		return nil, failed
	}
	return d.End(false)
}

func decodeEvent(d Decoder, event Event) (*model.Answer, error) {
	data := strings.TrimSpace(event.Data)
	switch {
	case data == "" || event.Name == "ping" || event.Name == "keepalive":
		return nil, nil
	case data == "[DONE]":
		return d.End(true)
	case TooDeep(data):
		return nil, errTooDeep()
	}
	parsed, isObject := gjson.Parse(data), data[0] == '{' && gjson.Valid(data)
	if isObject && Mentions(data, "usage") {
		d.ReadUsage(parsed)
	}
	switch {
	case event.Name == "error" || event.Name == sse.Bare:
		return nil, Reported(data)
	case !isObject:
		// Skipping it could leave a hole in a call's arguments.
		return nil, Garbled("an event is not a JSON object")
	case Mentions(data, "error") && (Present(parsed.Get("error")) || parsed.Get("type").Str == "error" || parsed.Get("object").Str == "error"):
		return nil, Reported(data)
	}
	return d.Event(parsed)
}

func (f *Format) decodeWhole(d Decoder, body io.Reader, header http.Header, tap func(Event)) (*model.Answer, error) {
	data, err := io.ReadAll(io.LimitReader(body, MaxSize+1))
	text := string(data)
	switch {
	case err != nil:
		return nil, broken(err)
	case len(data) > MaxSize:
		return nil, tooLarge("the reply")
	case len(data) == 0:
		return nil, Cut()
	case TooDeep(text):
		return nil, errTooDeep()
	case !gjson.Valid(text):
		return nil, f.notAnAnswer(data, header)
	}
	if d.ReadUsage(gjson.Parse(text)); Present(gjson.Get(text, "error")) {
		return nil, f.notAnAnswer(data, header)
	}
	answer, err := d.Whole(gjson.Parse(text))
	if over := d.Counts().Check(); over != nil {
		return nil, over
	}
	if answer == nil && err == nil {
		return nil, f.notAnAnswer(data, header)
	}
	tap(Event{Name: Whole, Data: text})
	return answer, err
}

var streamStart = regexp.MustCompile(`^(:|data:|event:|id:|retry:|error:)`)

// isStream skips a BOM and white space, and reports whether events follow.
func isStream(body *bufio.Reader) (bool, error) {
	for skipped := 0; skipped <= MaxSize; {
		start, err := body.Peek(len("event:"))
		if err != nil && !errors.Is(err, io.EOF) {
			return false, broken(err)
		}
		n := len(start) - len(bytes.TrimLeft(bytes.TrimPrefix(start, []byte("\uFEFF")), " \t\r\n"))
		if n == 0 {
			return streamStart.Match(start), nil
		}
		n, _ = body.Discard(n)
		skipped += n
	}
	return false, tooLarge("the reply")
}

// TooDeep reports whether text nests brackets, outside strings, past [MaxDepth].
func TooDeep(text string) bool {
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= MaxDepth; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > MaxDepth
}
