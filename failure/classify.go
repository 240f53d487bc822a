package failure

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// Classify returns the failure that a response reports, or nil for a success.
// The given rules are tried in order before the built-in ones.
//
// Besides 2xx, a tool's 303 and 304 are successes.
func Classify(r Response, rules ...Rule) *Error {
	if e, matched := match(r, rules); matched {
		return e
	}
	found := examine(r)
	if found == nil {
		return nil
	}
	decided := found.decide()
	if found.tentative && !decided.blamesCaller() {
		return nil
	}
	return found.failure(decided)
}

// Match is [Classify] without the built-in rules. It is for replies that their
// protocol has already declared a success.
func Match(r Response, rules ...Rule) *Error {
	e, _ := match(r, rules)
	return e
}

func match(r Response, rules []Rule) (e *Error, matched bool) {
	for _, own := range rules {
		if own.When == nil || !own.When(r) {
			continue
		}
		if own.Class == OK {
			return nil, true
		}
		found := examine(r)
		if found == nil {
			found = describe(string(r.Body)).of(r)
		}
		// A rule chooses the class. If the built-in rules find that the call may have run, that still holds.
		return found.failure(verdict{name: cmp.Or(own.Name, "custom"), class: own.Class, inDoubt: found.decide().inDoubt}), true
	}
	return nil, false
}

// FromText classifies a failure that a tool reported as text in a well-formed
// reply, such as an MCP result with isError. The rules see the text as the body
// of a 200. The result is nil only if one of them has the class [OK].
func FromText(text string, rules ...Rule) *Error {
	r := Response{From: Tool, Status: http.StatusOK, Body: []byte(text)}
	e, matched := match(r, rules)
	if !matched {
		found := describe(text).of(r)
		e = found.failure(found.decide())
	}
	if e != nil {
		e.Status = 0
	}
	return e
}

// FromError returns the [*Error] in err's chain, or else classifies err as a
// failure with an unknown outcome: even a refused connection may have been the
// second that the call made. It returns nil for a nil error.
func FromError(err error) *Error {
	if e, _ := errors.AsType[*Error](err); e != nil || err == nil {
		return e
	}
	e := &Error{Class: Transient, Message: withoutQuery(err), Err: err}
	netErr, isNet := errors.AsType[net.Error](err)
	_, isOp := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded), isNet && netErr.Timeout():
		e.Rule = "timeout"
	case errors.Is(err, context.Canceled):
		e.Rule = "cancelled"
	case isOp:
		e.Rule = "network"
	default:
		e.Rule, e.Guessed = unrecognised, true
	}
	return e
}

// withoutQuery returns err's text less the query of the URL that net/http quotes.
func withoutQuery(err error) string {
	text := err.Error()
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		bare := *wrapper
		bare.URL, _, _ = strings.Cut(wrapper.URL, "?")
		text = strings.Replace(text, wrapper.Error(), bare.Error(), 1)
	}
	return text
}
