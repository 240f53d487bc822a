package a2a

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
)

// refusals are the protocol's errors that decline a request before any work.
// Those that are transient find fault with the route, and let another be tried.
var refusals = map[error]failure.Class{
	sdk.ErrInvalidParams:            failure.InvalidRequest,
	sdk.ErrUnsupportedContentType:   failure.InvalidRequest,
	sdk.ErrUnauthenticated:          failure.Auth,
	sdk.ErrUnauthorized:             failure.Auth,
	sdk.ErrParseError:               failure.Transient,
	sdk.ErrInvalidRequest:           failure.Transient,
	sdk.ErrMethodNotFound:           failure.Transient,
	sdk.ErrUnsupportedOperation:     failure.Transient,
	sdk.ErrExtensionSupportRequired: failure.Transient,
	sdk.ErrVersionNotSupported:      failure.Transient,
}

// classify returns the failure of an exchange, of which the SDK made err.
func (x *exchange) classify(err error, rules []failure.Rule) *failure.Error {
	status := x.response.Status
	if status == 0 {
		return failure.FromError(httpx.WithoutURL(err))
	}
	failed := failure.Classify(x.response, rules...)
	if failed == nil {
		failed = &failure.Error{Class: failure.Transient, Rule: "a2a-garbled", Message: fmt.Sprintf("the agent's answer cannot be used: %v", err)}
	}
	failed.Err = err
	if failure.Match(x.response, rules...) == nil {
		if status == http.StatusOK {
			// A2A leaves open whether work came before any of its other errors.
			failed.NotRun = false
		}
		for refusal, class := range refusals {
			if errors.Is(err, refusal) && status < http.StatusInternalServerError {
				failed.Class, failed.Rule, failed.NotRun, failed.Guessed = class, "a2a-refusal", true, false
			}
		}
	}
	missing := status/100 == 3 || status == http.StatusNotFound || status == http.StatusMethodNotAllowed
	if missing && !errors.Is(err, sdk.ErrTaskNotFound) || errors.Is(err, sdk.ErrMethodNotFound) {
		failed.Class = failure.Transient
		failed.Message = fmt.Sprintf("no A2A 1.x agent answers there; check the url: %s", cmp.Or(failed.Message, http.StatusText(status)))
	}
	if failed.Status == http.StatusNotFound {
		failed.Status = 0 // Otherwise a check would take the 404 as proof that a write did not run.
	}
	return failed
}

// allowFallback marks a failure that came before any message was sent, so that
// another route may be tried.
func allowFallback(failed *failure.Error) *failure.Error {
	failed.NotRun = true
	return httpx.AllowFallback(failed)
}

// lostTrack rewords a failure to get a task's state. Such a failure says nothing about
// what the task has done.
func lostTrack(id sdk.TaskID, failed *failure.Error) *failure.Error {
	if errors.Is(failed, sdk.ErrTaskNotFound) || failed.Class == failure.InvalidRequest {
		failed.Class = failure.Permanent
	}
	failed.NotRun, failed.Guessed = false, false
	failed.Message = fmt.Sprintf("cannot learn what became of the agent's task %s: %v", id, failed)
	return failed
}

func unfinished(id sdk.TaskID, cause error) *failure.Error {
	return &failure.Error{Class: failure.Transient, Rule: "a2a-unfinished", Err: cause,
		Message: fmt.Sprintf("the agent's task %s has not ended yet: %v", id, cause)}
}
