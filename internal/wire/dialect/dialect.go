// Package dialect edits requests and answers in the formats that clients of the
// gateway speak. Where package wire translates to and from Belay's own messages,
// this one works on the JSON as it stands, so that unknown fields pass through.
package dialect

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Dialect is one wire format. An answer is the body of a reply that is not
// streamed, as text.
type Dialect interface {
	// Name is the provider's name in a configuration, and is journaled.
	Name() string
	Format() *wire.Format
	// Path is where requests go, under the API's root.
	Path() string

	// read fills in a request from its body.
	read(req *Request, body gjson.Result) error
	// WithItems returns the request's body with another history.
	WithItems(req *Request, items []Item) string
	// Foreign returns an item as a model that did not write it may see it, or nothing.
	Foreign(Item) []Item
	// ResultItem answers a call of an answer.
	ResultItem(answer string, result *model.Result) Item
	// NoteItem is a user's message.
	NoteItem(text string) Item

	// Calls returns the calls that the client is to make.
	Calls(answer string) []Call
	// AnswerItems returns an answer as history.
	AnswerItems(answer string) []Item
	// Rename passes each id that a later request may rely on through rename, except
	// in the parts that a client already has.
	Rename(answer string, sent Position, rename func(id string) string) string
	// Only drops the calls that keep rejects.
	Only(answer string, keep func(id string) bool) string

	// NewStream follows one streamed answer.
	NewStream() Stream
	// Rest returns the events that bring a stream from a position to the answer's end.
	Rest(req *Request, answer string, from Position) []wire.Event
	// Error is the body of a refusal.
	Error(status int, code, message string) string
}

// Stream puts an answer together from its events.
type Stream interface {
	// Take returns what of an event may be passed on before the answer is committed.
	Take(wire.Event) (forward wire.Event, ok bool)
	// Position is how far that has brought a client.
	Position() Position
	// Answer returns the whole, given what package wire made of the same events.
	Answer(decoded *model.Answer) string
}

// Position is how much of an answer a client has. The zero value is none.
type Position struct {
	Started bool
	// Parts counts the blocks or items begun, and Events all events.
	Parts, Events int
}

// Request is what the gateway needs to know of a client's request.
type Request struct {
	Body   string
	Model  string
	Stream bool
	// Tools are the names on offer.
	Tools []string
	Items []Item
	// Previous is the response that the history starts with. Stored is set if a later
	// request may do the same with this one's.
	Previous string
	Stored   bool
}

// Role says what an item of a history is.
type Role int

// The roles.
const (
	Other Role = iota
	User
	Assistant
	Result
	Reference
)

// Item is a piece of a history: a message, or a part of one that stands alone.
type Item struct {
	Raw  string
	Role Role
	// Text is the content of a user's message or a result, without what a client may
	// add or move between two sendings of it, such as cache marks.
	Text string
	// Calls are the ids of an assistant's calls, or of the one that a result answers.
	Calls []string
	// Marks tell what else of an answer the item holds or refers to.
	Marks []string
}

// Call is a call in an answer.
type Call struct {
	model.Call
	// Builtin is set for a kind of call that the provider defines, and that is
	// offered by type and not by name.
	Builtin bool
}

// Parse reads a request.
func Parse(d Dialect, body string) (*Request, error) {
	// Valid bounds the depth, before anything recurses.
	if !json.Valid([]byte(body)) || !gjson.Parse(body).IsObject() {
		return nil, errors.New("the request's body is not a JSON object")
	}
	parsed := gjson.Parse(body)
	req := &Request{Body: body, Model: parsed.Get("model").Str, Stream: parsed.Get("stream").Bool()}
	return req, d.read(req, parsed)
}

// contentText renders content that is a string or a list of parts.
func contentText(content gjson.Result) string {
	if !content.IsArray() {
		return content.String()
	}
	var text strings.Builder
	for _, part := range content.Array() {
		text.WriteString(partText(part))
	}
	return text.String()
}

func partText(part gjson.Result) string {
	if text := part.Get("text"); text.Type == gjson.String {
		return text.Str
	}
	return schema.DigestText("", remove(part.Raw, "cache_control"))
}

// mark abbreviates a signature or a reasoning text.
func mark(text string) []string {
	if text == "" {
		return nil
	}
	return []string{schema.Digest(text)}
}

// argumentText returns arguments that came as a string or as JSON.
func argumentText(arguments gjson.Result) string {
	if arguments.Type == gjson.String || arguments.Type == gjson.Null {
		return arguments.Str
	}
	return arguments.Raw
}

// object is JSON being written.
type object = map[string]any

func encode(value any) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Sprintf("dialect: %v", err)) // Only strings and checked JSON get here.
	}
	return strings.TrimSpace(out.String())
}

// raw takes a value that is missing for null.
func raw(text string) json.RawMessage { return json.RawMessage(cmp.Or(text, "null")) }

// set and remove take constant paths, with which sjson cannot fail.
func set(document, path string, value any) string {
	edited, _ := sjson.SetRaw(document, path, encode(value))
	return edited
}

func remove(document string, paths ...string) string {
	for _, path := range paths {
		document, _ = sjson.Delete(document, path)
	}
	return document
}

// editEach replaces each element of an array, and drops those that become "".
func editEach(document, path string, edit func(element gjson.Result) string) string {
	array := gjson.Get(document, path)
	if !array.IsArray() {
		return document
	}
	kept := []json.RawMessage{}
	for _, element := range array.Array() {
		if edited := edit(element); edited != "" {
			kept = append(kept, raw(edited))
		}
	}
	return set(document, path, kept)
}

func rawItems(items []Item) []json.RawMessage {
	list := make([]json.RawMessage, len(items))
	for i, item := range items {
		list[i] = raw(item.Raw)
	}
	return list
}

func renamed(element gjson.Result, field string, rename func(string) string) string {
	if id := rename(element.Get(field).Str); id != element.Get(field).Str {
		return set(element.Raw, field, id)
	}
	return element.Raw
}
