package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// Dialect lets the gateway read and edit the requests and answers of one format. Its
// methods take an answer as the JSON body of a reply that is not streamed.
type Dialect interface {
	Translator

	// Name is the provider's name in a configuration, and is journaled.
	Name() string
	Format() *Format
	// Path is where a request for a model goes, under the API's root. With "" it is the client's own model.
	Path(model string) string

	// ReadRequest fills in a request from its body.
	ReadRequest(req *Request, body gjson.Result) error
	// WithItems returns the request's body with another history.
	WithItems(req *Request, items []Item) string
	// WithModel returns a request's body for another model.
	WithModel(body, model string) string
	// WithOption returns a request's body with a field set to some JSON, or without it if that is null.
	WithOption(body, name, value string) string
	// Foreign prepares an item for a model that did not write it, by removing what only
	// its author accepts, such as reasoning. It returns no item if nothing is left.
	Foreign(Item) []Item
	// ResultItem returns the item that gives the model the result of one of an answer's calls.
	ResultItem(answer string, result *model.Result) Item
	// NoteItem returns a user's message with this text.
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

	// Reply returns an answer as the body for a client that does not stream.
	Reply(answer string) string
	// NewStream returns a decoder for one answer.
	NewStream() Stream
	// Rest returns the events that bring a stream from a position to the answer's end.
	Rest(req *Request, answer string, from Position) []Event
	// Idle returns what keeps a silent stream alive.
	Idle() string
	// ErrorEvent returns the event that ends a stream with the body of an error.
	ErrorEvent(body string) Event
	// Error returns the body of an error reply, in the shape that the provider uses.
	Error(status int, code, message string) string
}

// Stream is a [Decoder] whose answer the gateway passes on to a client.
type Stream interface {
	Decoder
	// Forward is given each event that the decoder has accepted. It returns the part
	// that the client may have before the answer is committed, which holds no call.
	Forward(Event) (forward Event, ok bool)
	// Position tells how much of the answer the forwarded events hold.
	Position() Position
	// Body returns the answer as the provider would have sent it without streaming,
	// unknown fields included. It may be called once the decoder has returned the answer.
	Body() string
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
	// System and Settings are the system text and what else shapes the answer, for a format that has
	// them elsewhere than in the usual fields of the body.
	System   string
	Settings map[string]string
	// Tools are the names on offer.
	Tools []string
	// Descriptions holds each offered tool's description by its name.
	Descriptions map[string]string
	// Unlisted is set if the request may offer tools beyond those in Tools.
	Unlisted bool
	// Forced is set if the tool choice forces the model to make a call, and NoCalls if it forbids one.
	Forced, NoCalls bool
	// MayCall is set if the request offers tools, and its tool choice allows a call.
	MayCall bool
	// Unjournaled says why a journal could not hold the answer or its calls, if that is so.
	Unjournaled error
	Items       []Item
	// Previous is the id of the stored response that this request continues. Stored is
	// set if a later request may continue this one's response in the same way.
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
	// Marks identify the answer that the item came from, when it has no calls to do so.
	// They are the ids of response items, and digests of signatures or reasoning.
	Marks []string
	// Aside is set on a user's or another agent's words that come with results. They are no prompt.
	Aside bool
	// IsError is set on a result that the client marks as an error.
	IsError bool
	// Remark is what Belay has to say in a result whose shape has no room for text. It follows the
	// result as a message of the user.
	Remark string

	// The rest is set only in Gemini's format.

	// Made holds an assistant's calls in full, since ids are not enough to tell where they came from.
	Made []model.Call
	// Digest stands for an assistant's content, which is the same however a stream has divided it.
	// Text is then its text.
	Digest string
	// Envelope is the object that a result's Text was the one value of. Either may be what the tool returned.
	Envelope string
	// Attached holds the parts that follow a result with its media.
	Attached []string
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
	if !valid(body) || !gjson.Parse(body).IsObject() {
		return nil, errors.New("the request's body is not a JSON object")
	}
	parsed := gjson.Parse(body)
	req := &Request{Body: body, Model: parsed.Get("model").Str, Stream: parsed.Get("stream").Bool(), Descriptions: map[string]string{}}
	// A choice is a word, or an object whose type or mode says what it allows.
	choice := parsed.Get("tool_choice")
	mode := cmp.Or(choice.Str, choice.Get("allowed_tools.mode").Str, choice.Get("mode").Str, choice.Get("type").Str)
	req.Forced = !slices.Contains([]string{"", "auto", "none", "allowed_tools"}, mode)
	req.NoCalls = cmp.Or(mode, parsed.Get("function_call").Str) == "none"
	err := d.ReadRequest(req, parsed)
	req.MayCall = (len(req.Tools) > 0 || req.Unlisted) && !req.NoCalls
	return req, err
}

// valid is [json.Valid], which also bounds the depth before anything recurses. Text with too few brackets
// to pass that bound goes to gjson, which is several times faster and has no bound.
func valid(text string) bool {
	const jsonMaxDepth = 10_000
	if strings.Count(text, "{")+strings.Count(text, "[") <= jsonMaxDepth {
		return gjson.Valid(text)
	}
	return json.Valid([]byte(text))
}

// Offer records a tool that the request offers.
func (r *Request) Offer(name, description string) {
	r.Tools, r.Descriptions[name] = append(r.Tools, name), description
}

// IsKind reports whether a tool's type is one of some kinds, with or without a suffix such as its version.
func IsKind(toolType string, kinds []string) bool {
	return !strings.Contains(toolType, "toolset") &&
		slices.ContainsFunc(kinds, func(kind string) bool { return toolType == kind || strings.HasPrefix(toolType, kind+"_") })
}

// ContentText renders content that is a string or a list of parts.
func ContentText(content gjson.Result) string { return render(content, PartText) }

// ResultText renders a result's content for people and models to read. A part that is no text, such
// as an image, stands as its type and a digest, so that different results still differ.
func ResultText(content gjson.Result) string { return render(content, Placeholder) }

// render joins the text of content, with what standIn gives for each part that is no text.
func render(content gjson.Result, standIn func(part gjson.Result) string) string {
	if !content.IsArray() {
		return content.String()
	}
	var text strings.Builder
	for part := range Elements(content) {
		if words := part.Get("text"); words.Type == gjson.String {
			text.WriteString(words.Str)
		} else {
			text.WriteString(standIn(part))
		}
	}
	return text.String()
}

// Placeholder returns the text that stands for a part of a result that is no text.
func Placeholder(part gjson.Result) string {
	return fmt.Sprintf("[%.40s %.16s]", cmp.Or(part.Get("type").Str, "data"), PartText(part))
}

// PartText returns the text of a part. For any other part, such as an image, it returns
// a digest, which is enough to recognise the part when a client sends it again.
func PartText(part gjson.Result) string {
	if text := part.Get("text"); text.Type == gjson.String {
		return text.Str
	}
	return schema.DigestText("", Remove(part.Raw, "cache_control"))
}

// Mark returns the [Item.Marks] for a signature or a reasoning text.
func Mark(text string) []string {
	if text == "" {
		return nil
	}
	return []string{schema.Digest(text)}
}

// HistoryArguments returns a call's arguments for the history. It replaces anything but
// a JSON object with {}, since providers reject the rest.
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
