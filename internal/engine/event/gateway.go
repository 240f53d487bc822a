package event

import "github.com/belay/belay/internal/mask"

// InClient is the route of a call that the program behind the gateway makes itself.
const InClient = "in-agent"

// Place says where a gateway turn stands. An exchange is the chain of turns from a
// prompt to a final answer. It rides on the step's first event. What covers
// something is a digest of it.
type Place struct {
	// After is the turn before, or empty for the first of an exchange.
	After string `json:"after,omitempty"`
	// These are set for a first turn: Prompts covers the user's prompts so far, Prompt
	// the last of them, and Follows is the exchange that this one continues.
	Prompts string `json:"prompts,omitempty"`
	Prompt  string `json:"prompt,omitempty"`
	Follows string `json:"follows,omitempty"`
	// Tools covers the wire format and the names of the tools on offer.
	Tools string `json:"tools"`
	// Tail covers what the request had after its last prompt or result, and Asides
	// holds the user's messages among that.
	Tail   string   `json:"tail,omitempty"`
	Asides []string `json:"asides,omitempty"`
	// Keys lets any gateway recognise the client's API keys, to mask them in later results.
	Keys []mask.Print `json:"keys,omitempty"`
}

// Serving lists the calls that go out, by index.
type Serving struct {
	Calls []int `json:"calls"`
	// Exposed are the writes among them that the program may run without a claim.
	Exposed []int `json:"exposed,omitempty"`
	// Expected are the calls that the program is known to make through the gateway. If one of
	// them never arrives there, it has not run.
	Expected []int `json:"expected,omitempty"`
	// Forced are the calls of undeclared tools that the request's tool choice forced. Frameworks
	// get typed output in this way, and never report a result for such a call.
	Forced []int `json:"forced,omitempty"`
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
