package failure

import (
	"errors"
	"net/http"
)

// Classify returns the failure that a response reports, or nil for a success.
// The given rules are tried in order before the built-in ones.
func Classify(r Response, rules ...Rule) *Error {
	if e := Match(r, rules...); e != nil {
		return e
	}
	if r.Status < 300 {
		return nil
	}
	e := &Error{Class: Transient, Message: string(r.Body), Status: r.Status, NotRun: r.Status/100 == 4}
	switch {
	case r.Status == http.StatusTooManyRequests:
		e.Class = RateLimited
	case e.NotRun:
		e.Class = InvalidRequest
	}
	return e
}

// Match is [Classify] without the built-in rules. It is for replies that their
// protocol has already declared a success.
func Match(r Response, rules ...Rule) *Error {
	for _, rule := range rules {
		if rule.When(r) {
			if rule.Class == OK {
				return nil
			}
			return &Error{Class: rule.Class, Rule: rule.Name, Message: string(r.Body), Status: r.Status, NotRun: rule.Class != Transient}
		}
	}
	return nil
}

// FromText classifies a failure that a tool reported as text in a well-formed
// reply, such as an MCP result with isError.
func FromText(text string, rules ...Rule) *Error {
	return &Error{Class: Permanent, Message: text, NotRun: true, Guessed: true}
}

// FromError returns the [*Error] in err's chain, or else classifies err as a
// failure with an unknown outcome.
func FromError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Class: Transient, Guessed: true, Err: err}
}
