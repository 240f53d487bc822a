package wire

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/stopreason"
)

// InBody returns a failure found inside a successful response.
func InBody(class failure.Class, rule, message string) *failure.Error {
	return &failure.Error{Class: class, Rule: rule, Message: message, Status: http.StatusOK}
}

// Cut is the failure of an answer that ended before its end marker.
func Cut() error {
	return InBody(failure.Transient, "cut-stream", "the answer ended before its end marker")
}

func broken(cause error) error {
	e := InBody(failure.Transient, "cut-stream", "the answer broke off: "+cause.Error())
	e.Err = cause
	return e
}

// Garbled is the failure of an answer whose events make no sense.
func Garbled(how string) error {
	return InBody(failure.Transient, "garbled-stream", "the answer is garbled: "+how)
}

// Abandoned is an answer that the server gave up for a reason of its own.
func Abandoned(reason string) error {
	return InBody(failure.Transient, "abandoned-answer", fmt.Sprintf("the server gave up on the answer (%s)", reason))
}

// Refused is the failure of an answer that the model or a filter refused.
func Refused(why string) error {
	return InBody(failure.Refused, "refusal", "the model refused: "+why)
}

// Stopped returns the failure that a stop reason stands for, or nil if the answer may
// be used. The failure's message quotes detail.
func Stopped(reason, detail string) error {
	switch stopreason.Of(reason) {
	case stopreason.Refused:
		return Refused(detail)
	case stopreason.MalformedCall:
		return badOutput("malformed-call", "the model wrote a tool call that its server can't read: "+detail)
	case stopreason.SchemaMismatch:
		return badOutput("schema-mismatch", "the model's output does not match the schema of its tool or output format: "+detail)
	case stopreason.ContextFull:
		return InBody(failure.ContextOverflow, "context-window", "the answer reached the end of the model's context window")
	case stopreason.Abandoned:
		return Abandoned(detail)
	}
	return nil
}

// badOutput returns a failure that the model is asked to correct.
func badOutput(rule, message string) error {
	e := InBody(failure.InvalidRequest, rule, message)
	e.BadOutput = true
	return e
}

func overLimit(message string) error {
	return InBody(failure.Permanent, "too-large", message)
}

func tooLarge(what string) error {
	return overLimit(fmt.Sprintf("%s is larger than the limit of %d MiB; set a lower output limit in the model's options", what, MaxSize>>20))
}

func errTooDeep() error {
	return overLimit(fmt.Sprintf("the answer nests JSON deeper than the limit of %d levels", MaxDepth))
}

// Reported classifies an event in which the server reports a failure.
func Reported(event string) error {
	return classify([]byte(event), nil)
}

func (f *Format) notAnAnswer(body []byte, header http.Header) error {
	e := classify(body, header)
	if e.Guessed || body[0] != '{' {
		e.Message = fmt.Sprintf("the reply is not an answer in the %s format (if this lasts, check provider and base_url): %s", f.Name, e.Message)
	}
	return e
}

// classify is [failure.Classify] for a body that is known to be a failure.
func classify(body []byte, header http.Header) *failure.Error {
	return cmp.Or(
		failure.Classify(failure.Response{From: failure.Model, Status: http.StatusOK, Header: header, Body: body}),
		&failure.Error{Class: failure.Transient, Guessed: true, Message: string(body), Status: http.StatusOK},
	)
}
