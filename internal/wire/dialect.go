package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// Dialect is one wire format. An answer is the body of a reply that is not
// streamed, as text.
type Dialect interface {
	// Name is the provider's name in a configuration, and is journaled.
	Name() string
	Format() *Format
	// Path is where requests go, under the API's root.
	Path() string

	// ReadRequest fills in a request from its body.
	ReadRequest(req *Request, body gjson.Result) error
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
	Rest(req *Request, answer string, from Position) []Event
	// Error is the body of a refusal.
	Error(status int, code, message string) string
}

// Stream puts an answer together from its events.
type Stream interface {
	// Take returns what of an event may be passed on before the answer is committed.
	Take(Event) (forward Event, ok bool)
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
	// Descriptions holds each offered tool's description by its name.
	Descriptions map[string]string
	// Forced is set if the tool choice forces the model to make a call.
	Forced bool
	Items  []Item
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
	// IsError is set on a result that the client marks as an error.
	IsError bool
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
	req := &Request{Body: body, Model: parsed.Get("model").Str, Stream: parsed.Get("stream").Bool(), Descriptions: map[string]string{}}
	// A choice is a word, or an object whose type or mode says what it allows.
	choice := parsed.Get("tool_choice")
	mode := cmp.Or(choice.Str, choice.Get("allowed_tools.mode").Str, choice.Get("mode").Str, choice.Get("type").Str)
	req.Forced = !slices.Contains([]string{"", "auto", "none", "allowed_tools"}, mode)
	return req, d.ReadRequest(req, parsed)
}

// Offer records a tool that the request offers.
func (r *Request) Offer(name, description string) {
	r.Tools, r.Descriptions[name] = append(r.Tools, name), description
}

// ContentText renders content that is a string or a list of parts.
func ContentText(content gjson.Result) string {
	if !content.IsArray() {
		return content.String()
	}
	var text strings.Builder
	for _, part := range content.Array() {
		text.WriteString(PartText(part))
	}
	return text.String()
}

func PartText(part gjson.Result) string {
	if text := part.Get("text"); text.Type == gjson.String {
		return text.Str
	}
	return schema.DigestText("", Remove(part.Raw, "cache_control"))
}

// Mark abbreviates a signature or a reasoning text.
func Mark(text string) []string {
	if text == "" {
		return nil
	}
	return []string{schema.Digest(text)}
}

func Encode(value any) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Sprintf("wire: %v", err)) // Only strings and checked JSON get here.
	}
	return strings.TrimSpace(out.String())
}

// Raw takes a value that is missing for null.
func Raw(text string) json.RawMessage { return json.RawMessage(cmp.Or(text, "null")) }

// Set and remove take constant paths, with which sjson cannot fail.
func Set(document, path string, value any) string {
	edited, _ := sjson.SetRaw(document, path, Encode(value))
	return edited
}

func Remove(document string, paths ...string) string {
	for _, path := range paths {
		document, _ = sjson.Delete(document, path)
	}
	return document
}

// EditEach replaces each element of an array, and drops those that become "".
func EditEach(document, path string, edit func(element gjson.Result) string) string {
	array := gjson.Get(document, path)
	if !array.IsArray() {
		return document
	}
	kept := []json.RawMessage{}
	for _, element := range array.Array() {
		if edited := edit(element); edited != "" {
			kept = append(kept, Raw(edited))
		}
	}
	return Set(document, path, kept)
}

func RawItems(items []Item) []json.RawMessage {
	list := make([]json.RawMessage, len(items))
	for i, item := range items {
		list[i] = Raw(item.Raw)
	}
	return list
}

func Renamed(element gjson.Result, field string, rename func(string) string) string {
	if id := rename(element.Get(field).Str); id != element.Get(field).Str {
		return Set(element.Raw, field, id)
	}
	return element.Raw
}

// HistoryArguments stands {} for what a provider would reject in a history.
func HistoryArguments(text string) string {
	if json.Valid([]byte(text)) && gjson.Parse(text).IsObject() {
		return text
	}
	return "{}"
}

// TypedEvent returns an event that carries its name in the field "type" too.
func TypedEvent(kind string, fields Object) Event {
	fields["type"] = kind
	return Event{Name: kind, Data: Encode(fields)}
}

// OpenAIErrors gives a [Dialect] the error shape that both of OpenAI's formats use.
type OpenAIErrors struct{}

// Error implements [Dialect].
func (OpenAIErrors) Error(status int, code, message string) string {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return Encode(Object{"error": Object{"message": message, "type": kind, "param": nil, "code": code}})
}
