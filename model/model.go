// Package model defines messages and the interface of a language model.
// Its subpackages implement that interface for each provider.
package model

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"time"
)

// Model answers requests. It sends each request once: retries, timeouts and
// fallback are the runtime's work.
//
// The interface will gain no method. What is optional has one of its own, as [Pinger].
type Model interface {
	Info() Info
	// Stream yields a chunk for each event from the provider, keep-alives
	// excepted. It ends with a chunk that holds the answer, or with an error,
	// which should be a *failure.Error. It must not change the request.
	Stream(ctx context.Context, req *Request) iter.Seq2[Chunk, error]
}

// Pinger is a model that can check its reach without generating anything.
type Pinger interface {
	Ping(ctx context.Context) error
}

// Info describes a model to the runtime.
type Info struct {
	// ID tells this model from all others, by provider, model and address. It
	// is journaled and shown, and names the model's budget and breaker.
	ID string
	// Provider, Model and Address go into traces, and may be empty. They are the
	// kind of API, such as "openai"; the provider's name for the model; and the
	// host and port that serve it.
	Provider, Model, Address string
	// Secrets are masked wherever they turn up.
	Secrets []string
	Limits  Limits
	// Price is nil if it is not known. The model's requests then have no cost.
	Price *Price
	// HostedTools names the tools that the provider itself may run during a request
	// and that may write, such as those of a remote MCP server. Sending the request
	// again can repeat their effects. A server whose tools the request does not list
	// is named by its label. Tools that are known to change nothing, such as web
	// search, are left out.
	HostedTools []string
}

// Limits bound the use of one model.
type Limits struct {
	// Timeout bounds one attempt. The default is 10 minutes.
	Timeout time.Duration
	// IdleTimeout bounds the time between two chunks, which keep-alives do not
	// count as. The default is 9 minutes, since a model may think in silence.
	IdleTimeout time.Duration
	// Rate is the most requests a second. Zero means no limit.
	Rate float64
	// Concurrency is the most requests at once. Zero means no limit.
	Concurrency int
}

// Config is what every provider's adapter takes.
type Config struct {
	// Model is the provider's name for the model.
	Model string
	// BaseURL defaults to the provider's public API.
	BaseURL string
	// APIKey may be empty for a server that needs none.
	APIKey string
	// Headers are added to each request.
	Headers map[string]string
	// Options are merged into the body of each request, for settings such as
	// temperature. They use the provider's own names.
	Options map[string]any
	// HTTPClient replaces the default client, for a proxy or a cloud's sign-in.
	// Its transport must not retry.
	HTTPClient *http.Client
	Limits     Limits
	// Price, if set, gives the model's requests a cost.
	Price *Price
}

// Request asks a model for its next answer.
type Request struct {
	Instructions string
	Messages     []Message
	Tools        []Tool
	// NoCalls forbids calls in this answer. Tools are still described, since
	// the history refers to them.
	NoCalls bool
}

// Tool describes a tool to a model.
type Tool struct {
	Name        string
	Description string
	// Parameters is a JSON Schema for an object.
	Parameters json.RawMessage
}

// Chunk is one event of a stream. An empty chunk reports progress on something
// that can't be read, such as encrypted reasoning.
type Chunk struct {
	// Text continues the answer's text.
	Text string
	// Draft is what the event adds to the answer apart from its text: reasoning, or a
	// call's arguments. It lets the runtime notice a model that only repeats itself.
	Draft string
	// Answer is the whole answer. It is set only once the provider has sent its
	// end marker.
	Answer *Answer
	// Usage is the running total of the tokens that the provider has reported for
	// this request. It is also set on the chunk that comes with an error, so that a
	// failed attempt can be counted.
	Usage Usage
}

// Answer is a model's complete reply.
type Answer struct {
	Parts  []Part `json:"parts,omitempty"`
	Finish Finish `json:"finish,omitempty"`
	Usage  Usage  `json:"usage,omitzero"`
}

// Finish says why an answer ended.
type Finish string

// The ways an answer ends. A refusal is an error, not an answer.
const (
	// Complete means the model said all that it meant to.
	Complete Finish = ""
	// Truncated means the answer reached the output limit.
	Truncated Finish = "truncated"
	// Unfinished means the provider wants the answer sent back to go on.
	Unfinished Finish = "unfinished"
)
