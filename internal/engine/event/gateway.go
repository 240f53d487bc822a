package event

import (
	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/route"
)

// InClient is the route of a call that the program behind the gateway makes itself.
const InClient = "in-agent"

// ForProgram is the hold of an undo that only the program behind the gateway can make.
const ForProgram HoldKind = "program"

// Place says where a gateway turn stands, and what request it answers. An exchange is an opening
// request and the chain of turns that follows from it.
type Place struct {
	// After is the turn before, or empty for the first of an exchange.
	After string `json:"after,omitempty"`
	// History is a hash of the request's messages, and Setup a hash of its system text, its tool
	// names and the settings that shape the answer. Two requests are equal if both are.
	History string `json:"history,omitempty"`
	Setup   string `json:"setup,omitempty"`
	// Tools is a hash of the wire format and the tool names alone.
	Tools string `json:"tools"`
	// Prompt is set for a first turn. It is a hash of the user's message that opened the exchange.
	// Note is what Belay told the model before this turn, if anything. For a first turn it is
	// appended to that message.
	Prompt string `json:"prompt,omitempty"`
	Note   string `json:"note,omitempty"`
	// Message is the text of that message and of the user's messages directly before it, cut to
	// [MaxResult]. It is only for people to find the run by.
	Message string `json:"message,omitempty"`
	// Asides holds what the user, another agent or the program said along with the results of the turn before.
	Asides []string `json:"asides,omitempty"`
	// Prompts is what format 1 has in place of History: a hash of the user's prompts so far.
	Prompts string `json:"prompts,omitempty"`
}

// Request describes a client's request that has come to an exchange, or that enters a scope.
type Request struct {
	// Start names the life of the program that sent it, or is empty if that is unknown.
	Start string `json:"start,omitempty"`
	// Retry is set if its history held the prompt a second time, after an unfinished answer.
	Retry bool `json:"retry,omitempty"`
	// Keys lets any gateway recognise the client's API keys, to mask them in later results.
	Keys []mask.Print `json:"keys,omitempty"`
	// History is set if the request has come to its turn by the calls that it echoes, with another
	// history than the turn's [Place] has. A resend of the request is known by it.
	History string `json:"history,omitempty"`
	// Wrapped names the tools that the client has said will claim their calls, if that is news.
	Wrapped []string `json:"wrapped,omitempty"`
	// UndoOnFailure is set if the scope wants the run undone after a final failure.
	UndoOnFailure bool `json:"undo_on_failure,omitempty"`
}

// Claim describes a wrapped function that has come to make a call.
type Claim struct {
	// Name is the function's own name, before which a framework may have put a prefix.
	Name   string           `json:"name"`
	Effect belaytype.Effect `json:"effect"`
	Policy Policy           `json:"policy"`
	// The rest is set only for a standalone step, which is one that no model has announced. Start
	// and Process say who has made or replayed it. Occurrence tells it from equal steps, counted from 1.
	Start      string `json:"start,omitempty"`
	Process    string `json:"process,omitempty"`
	Occurrence int    `json:"occurrence,omitempty"`
}

// Policy is what a function's wrapper says about it. It is journaled so that every gateway applies
// it, also between the function's claims. The fields are those of a [belaytype.Tool].
type Policy struct {
	Attempts    int              `json:"attempts,omitempty"`
	Base        Nanoseconds      `json:"base,omitempty"`
	Cap         Nanoseconds      `json:"cap,omitempty"`
	MaxWait     Nanoseconds      `json:"max_wait,omitempty"`
	Timeout     Nanoseconds      `json:"timeout,omitempty"`
	SettleAfter Nanoseconds      `json:"settle_after,omitempty"`
	KeyTTL      Nanoseconds      `json:"key_ttl,omitempty"`
	OnceBy      []string         `json:"once_by,omitempty"`
	OnRepeat    belaytype.Repeat `json:"on_repeat,omitempty"`
	Corrections int              `json:"corrections,omitempty"`
	// Fallbacks names the functions that stand in for this one, and Check is set if there is one
	// that looks the write up. Like the function itself, they run in the client.
	Fallbacks []string `json:"fallbacks,omitempty"`
	Check     bool     `json:"check,omitempty"`
	// Approve is set if this very call needs approval.
	Approve bool `json:"approve,omitempty"`
	// SingleRequest is set if the function makes one request, so that a refusal of that request
	// proves that the function has had no effect.
	SingleRequest bool `json:"single_request,omitempty"`
	// Editable is set if the client can call the function with other arguments than those that it came with.
	Editable        bool                `json:"editable,omitempty"`
	ApprovalExpires Nanoseconds         `json:"approval_expires,omitempty"`
	OnExhausted     belaytype.Exhausted `json:"on_exhausted,omitempty"`
	OnPermanent     belaytype.Exhausted `json:"on_permanent,omitempty"`
	Undo            *UndoPolicy         `json:"undo,omitempty"`
	// Wait is set if the step is no function, and only waits.
	Wait *Wait `json:"wait,omitempty"`
}

// UndoPolicy describes the function of a client that takes a call back.
type UndoPolicy struct {
	// None is set if there is nothing to take back, and so no such function.
	None   bool             `json:"none,omitempty"`
	Effect belaytype.Effect `json:"effect,omitempty"`
	// Check is set if there is also a function that looks the undo up.
	Check bool `json:"check,omitempty"`
}

// Wait is the stored form of a [route.Wait]. A question is in the step's arguments.
type Wait struct {
	Kind     route.WaitKind `json:"kind"`
	Name     string         `json:"name,omitempty"`
	Duration Nanoseconds    `json:"duration,omitempty"`
	Timeout  Nanoseconds    `json:"timeout,omitempty"`
}

// Verbatim is a piece of a client's request, in that request's wire format.
type Verbatim struct {
	Format string      `json:"format"`
	JSON   mask.Sealed `json:"json"`
}

// Serving lists the calls that go out, by index. It lists none for a final answer.
type Serving struct {
	Calls []int `json:"calls"`
	// Exposed are the writes among them that the program may run without a claim.
	Exposed []int `json:"exposed,omitempty"`
	// Expected are the calls that the program is known to make through the gateway. If one of
	// them never arrives there, it has not run.
	Expected []int `json:"expected,omitempty"`
	// Forced are the calls of undeclared tools that the request's tool choice forced, or that are named like
	// a framework's tool for output. Frameworks get typed output in this way, and never report a result for such a call.
	Forced []int `json:"forced,omitempty"`
	// Steering are the calls that only steer the program's framework, as a handoff does. They count as reads.
	Steering []int `json:"steering,omitempty"`
	// Behind holds, for a call that equals a write in doubt, that write. The call's claim is to settle it.
	Behind map[int]string `json:"behind,omitempty"`
	// Declared is set if one of the calls is a write of a declared tool.
	Declared bool `json:"declared,omitempty"`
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
