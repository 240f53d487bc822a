package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"math"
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

// setback is how an attempt has failed.
type setback struct {
	*failure.Error
	// rejection is the reply, if it had an error status and is in the client's format.
	rejection *rejection
}

// errorFor returns what a client is told when no model has answered. If Belay has retried, the client must
// not multiply the retries, and gets a refusal. Otherwise it gets what it would have got without Belay,
// and is told what became of any stand-ins.
func (t *turnRequest) errorFor(failed *engine.ModelError, attempts *relayed) error {
	last := cmp.Or(attempts.own, attempts.standIn, &setback{Error: &failure.Error{Class: failed.Class}})
	// A refusal ends the request at once, whichever model it has come from.
	refused := failed.Class == failure.Refused
	if refused && attempts.standIn != nil && attempts.standIn.Class == failure.Refused {
		last = attempts.standIn
	}
	code := ""
	if last.rejection != nil {
		// This is not [failure.Error.Code], which falls back on the error's type.
		if code = gjson.Get(last.rejection.body, "error.code").Str; len(code) > 64 {
			code = ""
		}
	}
	code = cmp.Or(code, failureCodes[last.Class], "belay_failed")
	switch {
	case failed.Retried:
	case last.rejection != nil && !refused && t.to[len(t.to)-1].standIn:
		return last.rejection.explained("belay: " + failed.Error())
	case last.rejection != nil:
		return last.rejection
	case last.Status >= http.StatusBadRequest: // The reply is in another format.
		header := http.Header{"Content-Type": {"application/json"}}
		if last.RetryAfter > 0 {
			header.Set("Retry-After", fmt.Sprint(int64(math.Ceil(last.RetryAfter.Seconds()))))
		}
		return &rejection{last.Status, header, t.dialect.Error(last.Status, code, "belay: "+failed.Error())}
	}
	return &refusal{code: code, message: failed.Error()}
}

// explained returns the reply with a remark after its message.
func (r *rejection) explained(remark string) *rejection {
	body := r.body + "\n" + remark
	if gjson.Valid(r.body) {
		body = r.body
		for _, path := range []string{"error.message", "0.error.message", "error", "message", "detail"} {
			if message := gjson.Get(body, path); message.Type == gjson.String {
				body = wire.Set(body, path, message.Str+" ("+remark+")")
				break
			}
		}
	}
	return &rejection{r.status, r.header, body}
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
	if engine.IsUndoing(err) {
		return http.StatusBadRequest, "belay_undoing", err.Error()
	}
	if errors.Is(err, belay.ErrUsage) || errors.Is(err, belay.ErrNotFound) || errors.Is(err, belay.ErrCancelled) {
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
