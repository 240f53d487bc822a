// Package endpoint makes a [model.Model] of a wire format and an HTTP address.
// It is all that the providers' adapters have in common.
package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/model"
)

// Endpoint is the [model.Model] that [Provider.New] returns. The gateway sends its
// clients' requests through it too. Its fields must not be changed.
type Endpoint struct {
	Format *wire.Format
	Target wire.Target
	Client *http.Client
	// Header holds the headers that the configuration gives to every request.
	Header http.Header

	info model.Info
	// base can hold secrets, so messages show address instead.
	base    *url.URL
	address string
	// defaultURL is the public API, which an id does not mention.
	defaultURL string
	// answerPath is where the model answers, under base.
	answerPath string
	// keyless is set if nothing in the configuration could be a credential.
	keyless bool
	// uncached is set once the server has rejected a request for asking it to cache the prompt.
	uncached *atomic.Bool
}

// Info implements [model.Model].
func (e *Endpoint) Info() model.Info { return e.info }

// Stream implements [model.Model].
func (e *Endpoint) Stream(ctx context.Context, req *model.Request) iter.Seq2[model.Chunk, error] {
	return func(yield func(model.Chunk, error) bool) {
		to := e.Target
		to.Cache = !e.uncached.Load()
		body, err := e.Format.Request(to, req)
		if err != nil {
			yield(model.Chunk{}, &failure.Error{Class: failure.InvalidRequest, NotRun: true, Err: err})
			return
		}
		resp, errorBody, failed := e.Send(ctx, http.MethodPost, e.answerPath, e.Header, bytes.NewReader(body))
		if failed != nil {
			if e.rejectsCaching(failed, req, body) {
				e.uncached.Store(true)
				failed.Class, failed.Rule, failed.Rejected = failure.Transient, "no-prompt-cache", ""
				failed.Message += " (prompt caching is now off for this model; to start so, set its option cache_control to null)"
			}
			yield(model.Chunk{Usage: e.Format.Usage(errorBody)}, e.withAdvice(failed))
			return
		}
		defer resp.Body.Close()
		e.Format.Read(resp.Body, resp.Header)(yield)
	}
}

// Extent implements [money.Measurer].
func (e *Endpoint) Extent(req *model.Request) money.Extent {
	body, _ := e.Format.Request(e.Target, req) // A request that cannot be written is not sent.
	return wire.Extent(string(body))
}

// rejectsCaching reports whether the server objects to marks for its cache that Belay has added
// unasked. The request will then do without them.
func (e *Endpoint) rejectsCaching(failed *failure.Error, req *model.Request, sent []byte) bool {
	if failed.Class != failure.InvalidRequest && failed.Class != failure.Permanent || !aboutCaching.MatchString(failed.Message) {
		return false
	}
	unmarked, _ := e.Format.Request(e.Target, req) // It has been written once already.
	return !bytes.Equal(sent, unmarked)
}

// Ping asks for the list of models, which costs nothing and needs the key.
func (e *Endpoint) Ping(ctx context.Context) error {
	resp, _, failed := e.Send(ctx, http.MethodGet, "/models", e.Header, nil)
	if failed == nil {
		return resp.Body.Close()
	}
	switch failed.Status {
	case 0:
		// A server may hang up on a path that it does not know, so we try one that it
		// must. A forwarded port with nothing behind it hangs up on both.
		if errors.Is(failed, io.EOF) && !failed.NotRun {
			if resp, _, again := e.Send(ctx, http.MethodHead, e.answerPath, e.Header, nil); again == nil {
				return resp.Body.Close()
			} else if again.Status != 0 {
				return nil
			}
		}
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		if failed.Class != failure.Auth {
			return nil // The server is there, and has no such list.
		}
	case http.StatusUnauthorized, http.StatusForbidden:
		if strings.Contains(failed.Message, "api.model.read") {
			return nil // OpenAI knows the key, which may not list models.
		}
	}
	return e.withAdvice(failed)
}

// Send makes one request, to a path as [Endpoint.URL] takes it. If the status is a
// success, it returns the response, whose body the caller must close. Otherwise it
// returns the classified failure. If there was a response, it returns that too, closed, and its body.
func (e *Endpoint) Send(ctx context.Context, method, path string, header http.Header, body io.Reader) (resp *http.Response, errorBody []byte, failed *failure.Error) {
	req, err := http.NewRequestWithContext(ctx, method, e.URL(path), body)
	if err != nil { // The base URL has been checked, so only the query can be at fault.
		return nil, nil, &failure.Error{Class: failure.InvalidRequest, NotRun: true, Message: "the request's query cannot be passed on"}
	}
	req.Header, req.Host = header.Clone(), cmp.Or(header.Get("Host"), req.Host)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if resp, err = e.Client.Do(req); err != nil {
		return nil, nil, failure.FromError(err) // This sheds the client's wrapper, which quotes the URL.
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp, nil, nil
	}
	errorBody, _ = httpx.ReadBody(resp) // If it is cut or too large, the status and headers still tell.
	return resp, errorBody, failure.Classify(failure.Response{From: failure.Model, Status: resp.StatusCode, Header: resp.Header, Body: errorBody})
}

// URL returns the address of an escaped path under the API's root. It keeps the
// queries of both the base URL and the path.
func (e *Endpoint) URL(path string) string {
	path, query, _ := strings.Cut(path, "?")
	bare := *e.base
	bare.RawQuery, bare.ForceQuery = "", false
	if query = strings.Trim(e.base.RawQuery+"&"+query, "&"); query != "" {
		query = "?" + query
	}
	return bare.String() + path + query
}

// withAdvice adds to a failure's message which setting to change, where a setting is
// the likely cause.
func (e *Endpoint) withAdvice(failed *failure.Error) error {
	if advice := e.advice(failed); advice != "" && failed.Status != 0 {
		failed.Message = strings.TrimSpace(failed.Message) + " (" + advice + ")"
	}
	return failed
}

var (
	unknownModel = regexp.MustCompile(`(?i)model_not_found|(unknown|invalid|no such) model|not a valid model|model\b.{0,100}\b(not found|not exist)`)
	aboutCaching = regexp.MustCompile(`(?i)cache[_ ]?control|prompt cach`)
	useResponses = regexp.MustCompile(`(?i)/responses\b|responses (api|endpoint)|not (supported|accessible) (in|via|on) (the )?/?(v1/)?chat/completions`)
)

func (e *Endpoint) advice(rejection *failure.Error) string {
	switch status := rejection.Status; {
	case status < http.StatusBadRequest:
		return "redirects are not followed; set base_url to the API's own address"
	case status < http.StatusInternalServerError && e.Format == chat.Format && useResponses.MatchString(rejection.Message):
		return "this model needs the Responses API; set its provider to openai-responses, or in Go use openai.Responses"
	case status < http.StatusInternalServerError && unknownModel.MatchString(rejection.Message):
		return fmt.Sprintf("check that model %q is one that %s serves", e.Target.Model, e.address)
	case status == http.StatusUnauthorized || rejection.Class == failure.Auth:
		if e.keyless {
			return "no key was sent; set api_key"
		}
		return "check that api_key is a valid key for " + e.address
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return fmt.Sprintf("check the name of model %q, and that %s is the root of the %s API; base_url often ends in /v1",
			e.Target.Model, e.address, e.Format.Name)
	}
	return ""
}
