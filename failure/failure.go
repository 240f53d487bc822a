// Package failure says what kind of failure a call met, and whether the call
// can have run.
//
// The two questions are separate. A [Class] says what helps: waiting, another
// route, other arguments. [Error.NotRun] says whether there is proof that the
// service did nothing, which is what allows a write to be sent again.
package failure

import (
	"net/http"
	"time"
)

// Class is a kind of failure, named for what helps against it.
type Class string

// The classes.
const (
	// OK is no failure. A [Rule] with this class declares a response a success.
	OK Class = "ok"
	// Transient may pass by itself: an outage, a timeout, a cut reply.
	Transient Class = "transient"
	// RateLimited passes after a wait.
	RateLimited Class = "rate_limited"
	// Quota is spent credit or a daily limit, which no short wait clears.
	Quota Class = "quota"
	// Auth is a missing, wrong or insufficient credential.
	Auth Class = "auth"
	// InvalidRequest needs a different request.
	InvalidRequest Class = "invalid_request"
	// ContextOverflow needs a smaller request.
	ContextOverflow Class = "context_overflow"
	// Refused is a decision on the content, by a policy or by the model.
	Refused Class = "refused"
	// Permanent is everything that neither waiting nor rephrasing helps.
	Permanent Class = "permanent"
)

// Error is a classified failure. Models and routes return it, and a Go tool
// may. The runtime takes a nil *Error for no error, so the result of [Classify] can
// be returned as it is.
type Error struct {
	Class Class
	// Message is the service's own account of the failure, neither masked nor
	// shortened.
	Message string
	// NotRun is set only on proof that the call had no effect. Without it the
	// outcome is unknown.
	NotRun bool
	// Status is the HTTP status, or 0 if there was none. Other protocols set
	// 404 for their "not found", which is how a check reports absence.
	Status int
	// RetryAfter is the wait that the service asked for, or 0.
	RetryAfter time.Duration
	// Rule names the rule that chose the class.
	Rule string
	// Guessed is set when no rule recognised the failure, so that Class is
	// only a default.
	Guessed bool
	// BadOutput marks an InvalidRequest from a model provider that blames what
	// the model generated, not what it was sent.
	BadOutput bool
	// Rejected is the part of its request that a model's provider objects to, or empty.
	// The class is then InvalidRequest. With [PartMedia] it may also be ContextOverflow, or
	// Permanent for a model that takes none. Message keeps the place that the provider names.
	Rejected Part
	// Code is the service's own machine-readable name for the failure, such as
	// "card_declined", or empty if it gave none. It is at most 64 printable bytes,
	// and like Message it is not masked.
	Code string
	// Err is the cause, if there is one.
	Err error
}

func (e *Error) Error() string {
	switch {
	case e == nil:
		return "no failure"
	case e.Message != "":
		return e.Message
	case e.Err != nil:
		return e.Err.Error()
	}
	return string(e.Class)
}

func (e *Error) Unwrap() error {
	if e == nil {
		return nil
	}
	return e.Err
}

// Source is the kind of service that sent a response.
type Source string

// The sources.
const (
	Model Source = "model"
	Tool  Source = "tool"
)

// Response is what a service answered. Protocols without a status use 200.
type Response struct {
	// From is [Tool] if it is empty.
	From   Source
	Status int
	Header http.Header
	Body   []byte
}

// Rule gives a class to the responses that it recognises.
type Rule struct {
	Name  string
	Class Class
	When  func(Response) bool
}
