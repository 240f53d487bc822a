// Package wire holds what the providers' formats have in common. Its subpackages
// chat, responses, anthropic and gemini each read and write one format, and package
// endpoint does the HTTP.
//
// A [Format] translates between a provider's JSON and Belay's own messages, for the
// model adapters. A [Dialect] edits the JSON as it stands, for the gateway, so that
// unknown fields pass through. Both read answers with the format's one [Decoder].
//
// The package is tested against the vendors' SDKs, in the module sdktest, but is not
// built on them, because their readers mistake a stream that was cut off for a complete
// one. That is true of google.golang.org/genai too, which also loses digits by decoding
// arguments through float64, and links gRPC and Google's sign-in into every program.
package wire

import (
	"encoding/json"
	"fmt"

	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// The limits on what a server sends. A stream as a whole has none, since its
// framing can be many times its content.
const (
	// MaxSize is the most bytes in one event, and in the content of one answer.
	MaxSize = httpx.MaxBody
	// MaxDepth is the deepest nesting of JSON in one event.
	MaxDepth = 512
	// MaxParts is the most calls, blocks and items in one answer.
	MaxParts = 4096
)

// Format is one provider's way of writing requests and answers.
type Format struct {
	// Name is the format's name in messages.
	Name string
	// Reserved are the request fields that options may not set.
	Reserved []string

	// Write builds the body that asks a target for a streamed answer.
	Write func(Target, *model.Request) Object
	// NewDecoder starts on one answer.
	NewDecoder func() Decoder
}

// Target is the model that a request is written for.
type Target struct {
	// ID is its [model.Info.ID]. Only messages of this origin keep their opaque
	// data.
	ID string
	// Model is the provider's name for it.
	Model string
	// Host is its server's name. With Model, it tells which dialect to speak.
	Host string
	// Options are further fields of the request. A null removes a default, and
	// "tools" adds to the request's own.
	Options map[string]json.RawMessage
	// Cache asks for prompt caching, from a provider that does it only when asked.
	Cache bool
}

// CacheField is the field by which a request asks for prompt caching.
const CacheField = "cache_control"

// Request returns the body that asks the target for a streamed answer.
func (f *Format) Request(to Target, req *model.Request) ([]byte, error) {
	body, err := schema.Marshal(f.Write(to, req))
	if err != nil {
		return nil, fmt.Errorf("the request can't be written as %s: %w", f.Name, err)
	}
	return body, nil
}
