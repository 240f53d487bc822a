package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/gemini"
)

// refusal is a request that the gateway will not serve, however often it comes.
type refusal struct {
	// code is the provider's code for it, if clients act on one.
	code, message string
}

func (r *refusal) Error() string { return r.message }

func refusef(format string, args ...any) error {
	return &refusal{code: "belay_refused", message: fmt.Sprintf(format, args...)}
}

// rejection is a provider's reply with an error status, with its secrets masked.
type rejection struct {
	status int
	header http.Header
	body   string
}

func (r *rejection) Error() string {
	return fmt.Sprintf("the provider answered with status %d", r.status)
}

// failureCodes are the codes by which clients know a model's failures.
var failureCodes = map[failure.Class]string{failure.ContextOverflow: "context_length_exceeded", failure.Refused: "content_filter",
	failure.Quota: "insufficient_quota", failure.Auth: "invalid_api_key"}

// errorFor returns what a client is told when no model has answered. Last is the reply to the last
// attempt, or nil. If Belay has retried, the client must not multiply the retries, and gets a refusal.
// Otherwise it gets what it would have got without Belay.
func errorFor(failed *engine.ModelError, last *rejection) error {
	code := ""
	if last != nil {
		if !failed.Retried {
			return last
		}
		// This is not [failure.Error.Code], which falls back on the error's type.
		if code = gjson.Get(last.body, "error.code").Str; len(code) > 64 {
			code = ""
		}
	}
	return &refusal{code: cmp.Or(code, failureCodes[failed.Class], "belay_failed"), message: failed.Error()}
}

// describe says how to report an error. All but the store's and a shutdown are 400,
// the one status that no client retries.
func describe(err error) (status int, code, message string) {
	if r, ok := errors.AsType[*refusal](err); ok {
		return http.StatusBadRequest, r.code, r.message
	}
	if paused, ok := errors.AsType[*belay.PausedError](err); ok {
		return http.StatusBadRequest, "belay_paused", paused.Error() + ". Do not repeat it; `belay show` says how to settle it"
	}
	if _, failed := errors.AsType[*belay.FailedError](err); failed {
		return http.StatusBadRequest, "belay_failed", err.Error()
	}
	if errors.Is(err, belay.ErrUsage) || errors.Is(err, belay.ErrCancelled) {
		return http.StatusBadRequest, "belay_refused", err.Error()
	}
	return http.StatusServiceUnavailable, "belay_unavailable", err.Error()
}

// WriteError refuses a request in the shape that its provider would use.
func WriteError(w http.ResponseWriter, r *http.Request, status int, message string) {
	writeError(w, familyOf(r), status, "belay_refused", message)
}

// familyOf tells whose client made a request, and so whose key it carries.
func familyOf(r *http.Request) wire.Dialect {
	if isGeminis(r) {
		return gemini.Dialect
	}
	_, path, _ := strings.Cut(r.URL.Path, "/v1/")
	if r.Header.Get("Anthropic-Version") != "" || r.Header.Get("X-Api-Key") != "" || path == "messages" || strings.HasPrefix(path, "messages/") {
		return anthropic.Dialect
	}
	return chat.Dialect
}

func writeError(w http.ResponseWriter, d wire.Dialect, status int, code, message string) {
	if status == http.StatusBadRequest {
		w.Header().Set("X-Should-Retry", "false")
	}
	writeJSON(w, status, d.Error(status, code, "belay: "+message))
}

func writeJSON(w http.ResponseWriter, status int, body string) {
	writeBody(w, status, "application/json", body)
}

func writeBody(w http.ResponseWriter, status int, contentType, body string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	w.WriteHeader(status)
	_ = deliver(w, body) // A client that has gone will ask again.
}
