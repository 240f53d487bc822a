package belaytype

import (
	"context"
	"encoding/json"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
)

// Effect says what a second call of a tool would do, and so what Belay may do
// when it cannot tell whether the first one ran.
type Effect string

// The effects.
const (
	// Read changes nothing. It is repeated freely.
	Read Effect = "read"
	// Idempotent changes something, but twice is the same as once. It is
	// repeated freely.
	Idempotent Effect = "idempotent"
	// Keyed is a write whose service drops repeats of one belay.Key. It is repeated
	// under the same key and on the same route.
	Keyed Effect = "keyed"
	// Write would happen twice. It is repeated only on proof that it did not
	// run.
	Write Effect = "write"
)

// Writes reports whether the effect is [Write] or [Keyed]. Belay guards both against repeats.
func (e Effect) Writes() bool { return e == Write || e == Keyed }

// Repeat says what happens when the model asks for a write that has already
// succeeded in the run with equal arguments.
type Repeat string

// The choices for [Tool.OnRepeat].
const (
	// RepeatSkip gives the model the earlier result, unless a different write
	// has succeeded since. It is the default.
	RepeatSkip Repeat = "skip"
	// RepeatRun runs the write again.
	RepeatRun Repeat = "run"
	// RepeatAsk pauses for approval where RepeatSkip would skip.
	RepeatAsk Repeat = "ask"
	// RepeatNever gives the model the earlier result, whatever came between,
	// and also for equal calls within one answer.
	RepeatNever Repeat = "never"
)

// Exhausted says what happens when a tool has no route left to try.
type Exhausted string

// The choices for [Tool.OnExhausted].
const (
	// ExhaustedTell tells the model of the failure. It is the default.
	ExhaustedTell Exhausted = "tell"
	// ExhaustedEscalate pauses the run for a person.
	ExhaustedEscalate Exhausted = "escalate"
)

// Tool is something a model can call, with the rules for calling it. Make one
// from a Go function with belay.NewTool, or fill in the fields. A tool must not
// change once a run has used it.
type Tool struct {
	// Name is 1 to 64 letters, digits, underscores and hyphens.
	Name        string
	Description string
	// Parameters is the JSON Schema that arguments must satisfy. The default
	// accepts any object.
	Parameters json.RawMessage
	// OutputSchema is the JSON Schema of the tool's structured results, if it has one. The gateway lists it.
	OutputSchema json.RawMessage
	// Instructions follow the agent's own while the tool is offered. A text that several tools
	// share, as those of one MCP server do, is given once.
	Instructions string
	// Effect must be stated.
	Effect Effect
	// Routes are the ways to reach the tool, in order of preference.
	Routes []route.Route

	// Timeout bounds one attempt. The default is 30 seconds, counted from the latest progress that
	// the route reports, and 10 minutes in all.
	Timeout time.Duration
	// Retry overrides the fields of [Agent.Retry] that it sets.
	Retry Retry
	// ErrorWhen classifies responses before the built-in rules do.
	ErrorWhen   []failure.Rule
	OnExhausted Exhausted
	// OnPermanent is OnExhausted for a failure that no retry and no other route would help with,
	// such as a declined card.
	OnPermanent Exhausted

	// Check finds out whether a write with an unknown outcome ran. It gets the
	// write's arguments and key. A result that is not empty means that it ran,
	// and stands as its result; an empty one or a 404 means that it did not.
	Check route.Route
	// FoundWhen replaces "is not empty" as the test of a check's result.
	FoundWhen func(result string) bool
	// SettleAfter is how long a write may take to show up in a check. The
	// default is Timeout, and [None] trusts a check at once.
	SettleAfter time.Duration
	// KeyTTL is how long the service remembers a key. The default is 24 hours.
	KeyTTL time.Duration

	// Undo takes a call back if its run is undone. A write that has none then pauses the run for a
	// person. See belay.UndoWith and belay.NothingToUndo.
	Undo *Undo

	OnRepeat Repeat
	// OnceBy names arguments. Among all runs of a scope, only one call
	// succeeds for each value of them; the others get its result. Reservations go by
	// the tool's name, whatever the agent, so renaming the tool forgets them.
	OnceBy []string
	// ReadOnlyHint marks a Write that claims to change nothing but is not
	// trusted to. The model may repeat it; Belay still does not.
	ReadOnlyHint bool
	// Undeclared marks a tool whose policy nobody has stated: it comes from an MCP
	// server's list, and may be a shell or a key press. Such a write runs again
	// after an idempotent call, and also after a read if no attempt has failed and
	// no process has died meanwhile. Setting OnRepeat or OnceBy declares the tool,
	// whatever this field says.
	Undeclared bool
	// Poll marks a tool that is meant to be called again and again with the same
	// arguments. Its calls are neither skipped as repeats nor taken for a loop.
	Poll bool

	// NeedsApproval reports whether a call must wait for belay.Runtime.Approve. See
	// belay.Always.
	NeedsApproval func(ctx context.Context, arguments json.RawMessage) bool
	// ApprovalExpires has an approval asked for again if the call has not been sent within this time
	// of it. Zero means never.
	ApprovalExpires time.Duration
	// Guardrails vet the arguments, as JSON text, once they satisfy Parameters.
	Guardrails []Guardrail
	// Corrections overrides [Limits.Corrections]. It may be [None].
	Corrections int
	// Required fails a run that ends after this tool's last call failed.
	Required bool
	// MustCall rejects a final answer that comes before any call of this tool. The
	// model is told to call it, which uses up a correction.
	MustCall bool
	// Sequential runs the calls of such tools in one answer one after another,
	// in the order given.
	Sequential bool
	// Concurrent lets the tool's calls run beside the other calls of an answer to
	// its MCP server. Without it, those run in the order given unless all are
	// reads. Sequential overrides it.
	Concurrent bool
	// KeepTokens leaves text in the tool's results alone that is only shaped like a token, such
	// as the signature in a link that the model must pass on. That text is then journaled and
	// shown to the model. Known secrets are still masked.
	KeepTokens bool
}

// Toolset is a source of tools that are known only by asking, such as an MCP
// server. It is asked when a run has work to do.
type Toolset interface {
	// Tools may return some tools together with an error about the rest. The
	// run then goes on with a warning, and asks again later.
	Tools(ctx context.Context) ([]*Tool, error)
}
