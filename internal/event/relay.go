package event

import "github.com/belay/belay/internal/mask"

// InClient is the route of a call that the program behind the gateway makes itself.
const InClient = "in-agent"

// Place says where a gateway turn stands. An exchange is the chain of turns from a
// prompt to a final answer. It rides on the step's first event, and all but After
// are digests.
type Place struct {
	// After is the turn before, or empty for the first of an exchange.
	After string `json:"after,omitempty"`
	// Prompts covers the user's messages so far. It is set for a first turn.
	Prompts string `json:"prompts,omitempty"`
	// Tools covers the wire format and the names of the tools on offer.
	Tools string `json:"tools"`
	// Tail covers an assistant's message that the request ended with.
	Tail string `json:"tail,omitempty"`
}

// Serving lists the calls that go out, by index.
type Serving struct {
	Calls []int `json:"calls"`
	// Exposed are the writes among them that the program may run without a claim.
	Exposed []int `json:"exposed,omitempty"`
}

// Relayed is an answer in its provider's own format.
type Relayed struct {
	Format string      `json:"format"`
	Body   mask.Sealed `json:"body"`
	// Marks are what a later request can name the answer or its parts by.
	Marks []string `json:"marks,omitempty"`

	// The rest is kept if a later request may stand on this one. Its history was
	// that of the turn Base, or else of the provider's response Prior, and then Input.
	Base  string `json:"base,omitempty"`
	Prior string `json:"prior,omitempty"`
	Input string `json:"input,omitempty"`
}
