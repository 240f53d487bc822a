// Package route defines a way to reach a tool. Its subpackages implement one
// for each protocol.
package route

import (
	"context"
	"encoding/json"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

// Route carries calls to one implementation of a tool. It sends each call at
// most once: retries, timeouts and fallback are the runtime's work.
//
// The interface will gain no method. What is optional has one of its own, as [Pinger].
type Route interface {
	Info() Info
	// Call returns when ctx ends, and sends nothing after that. Its error
	// should be a *failure.Error; any other leaves the outcome unknown.
	Call(ctx context.Context, call Call) (Result, error)
}

// Pinger is a route that can check its reach without calling the tool.
type Pinger interface {
	Ping(ctx context.Context) error
}

// Info describes a route to the runtime.
type Info struct {
	// ID tells this route from all others and is the same in every process,
	// such as "POST https://pay.example/charges". It is journaled and shown,
	// and names the route's budget and breaker.
	ID string
	// Server is the same for routes that share state, as the tools of one MCP server
	// do. The calls of one answer to a server run in the order given, unless all
	// are reads. It is empty for a route whose calls need no order.
	Server string
	// CarriesKey reports whether the service is given [Call.Key], as a keyed
	// tool requires.
	CarriesKey bool
	// Degraded marks a stand-in, whose results are listed as such.
	Degraded bool
	// ReportsProgress is set if the route calls [Call.Progress]. Its context may then have no deadline, although it ends in time.
	ReportsProgress bool
	// Secrets are masked wherever they turn up.
	Secrets []string
	Limits  Limits
}

// Limits bound the use of one route, over all runs of a runtime.
type Limits struct {
	// Rate is the most calls a second. Zero means no limit.
	Rate float64
	// Concurrency is the most calls at once. Zero means no limit.
	Concurrency int
}

// Call is one attempt at a step. The runtime fills it in, and most routes need only Arguments and Key.
// A route that wraps another must pass on all of it.
type Call struct {
	// Arguments is a JSON object. Its numbers must reach the service with every
	// digit.
	Arguments json.RawMessage
	// Key is the same for every attempt of this step, and for no other step.
	Key string
	// Keyed is set when the service is expected to drop repeats of Key.
	Keyed bool
	// Repeatable is set for a read or an idempotent call, which it does no harm to send twice.
	Repeatable bool
	// HasCheck is set for a write whose tool has a check, which settles an unknown outcome without a person.
	HasCheck bool
	// Rules are the tool's own rules, to be tried before the built-in ones.
	Rules []failure.Rule
	// Handle is what an earlier attempt passed to SaveHandle. A route that is
	// given one must only ask after that work, and never start it again.
	Handle string
	// SaveHandle journals the service's name for work that it has accepted,
	// such as a task id. It may be nil.
	SaveHandle func(handle string) error
	// Mask has the runtime mask a secret that the route has obtained by itself, such as an access
	// token, wherever it turns up. Call it each time the secret is used. It may be nil.
	Mask func(secret string)
	// Progress reports that the service is still at work, which extends a default timeout, and Log passes on a
	// message of the service. Neither blocks, and either may be nil.
	Progress func(Progress)
	Log      func(Log)
	// Run describes the run that the call belongs to.
	Run RunInfo
	// State returns the state of the session as JSON, once no other call of the run is using it. SetState
	// replaces it, which is committed with the call's result and lost with a failure. Both may be nil.
	State    func() (json.RawMessage, error)
	SetState func(json.RawMessage) error
	// IsUndo is set for an undo and for its check.
	IsUndo bool
	// Undone is set for those too. It is the result of the call that is being taken
	// back, whose arguments are in Arguments.
	Undone string
	// UndoneFound is set if that call's reply was lost, so that Undone is what its check answered.
	UndoneFound bool
	// Answers are those to the [Question]s that earlier attempts returned, oldest first.
	Answers []Answer
	// Unattended is set for a call outside any run, which cannot pause for a [Question].
	Unattended bool
}

// RunInfo is what a tool is told about its run. It is journaled, and so is the same after a restart.
type RunInfo struct {
	ID, Session, Scope string
	// Metadata must not be changed.
	Metadata map[string]string
}

// Result is what a tool returned.
type Result struct {
	Text  string
	Media []model.Media
	// Structured is the result as JSON, if the service gives that beside the text. A model is shown what
	// it holds beyond the text.
	Structured json.RawMessage
	// Blocks is the content of an MCP result that embeds or links to resources, for a client of the
	// gateway. A block whose bytes are the next item of Media has "media": true in their place.
	Blocks json.RawMessage
	// Doubtful is set if the reply may be a failure after all, as [failure.Doubtful] says. The agent's
	// interpreter then judges it, if there is one.
	Doubtful bool
}

// Progress says how far a call has come.
type Progress struct {
	// Total is zero if it is not known.
	Done, Total float64
	Message     string
}

// Log is a message that a service has logged during a call.
type Log struct {
	// Level is one of syslog's, such as "info".
	Level, Logger string
	Data          json.RawMessage
}
