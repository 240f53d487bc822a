// Package endpoint makes a [model.Model] of a wire format and an HTTP address.
// It is all that the providers' adapters have in common.
package endpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

type endpoint struct {
	format *wire.Format
	info   model.Info
	target wire.Target
	client *http.Client
	header http.Header
	base   *url.URL
	// address is the base URL as it may be shown. The others can hold secrets.
	address, answerURL, pingURL string
	// keyless is set if nothing in the configuration could be a credential.
	keyless bool
}

func (e *endpoint) Info() model.Info { return e.info }

func (e *endpoint) Stream(ctx context.Context, req *model.Request) iter.Seq2[model.Chunk, error] {
	return func(yield func(model.Chunk, error) bool) {
		body, err := e.format.Request(e.target, req)
		if err != nil {
			yield(model.Chunk{}, &failure.Error{Class: failure.InvalidRequest, NotRun: true, Err: err})
			return
		}
		resp, err := e.send(ctx, http.MethodPost, e.answerURL, body)
		if err != nil {
			yield(model.Chunk{}, err)
			return
		}
		defer resp.Body.Close()
		if resp.StatusCode >= http.StatusMultipleChoices {
			yield(model.Chunk{}, e.rejection(resp))
			return
		}
		e.format.Read(resp.Body, resp.Header)(yield)
	}
}

// Ping asks for the list of models, which costs nothing and needs the key.
func (e *endpoint) Ping(ctx context.Context) error {
	resp, err := e.send(ctx, http.MethodGet, e.pingURL, nil)
	if errors.Is(err, io.EOF) && !failure.FromError(err).NotRun {
		// It may hang up on a path that it does not know. A forwarded port with
		// nothing behind it hangs up on everything.
		if resp, err := e.send(ctx, http.MethodHead, e.answerURL, nil); err == nil {
			return resp.Body.Close()
		}
	}
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	rejection := e.rejection(resp)
	switch resp.StatusCode {
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		if rejection.Class != failure.Auth {
			return nil // The server is there, and has no such list.
		}
	case http.StatusUnauthorized, http.StatusForbidden:
		if strings.Contains(rejection.Message, "api.model.read") {
			return nil // OpenAI knows the key, which may not list models.
		}
	}
	return rejection
}

func (e *endpoint) send(ctx context.Context, method, address string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, &failure.Error{Class: failure.Permanent, NotRun: true, Message: "no request can be made to " + e.address + "; check base_url"}
	}
	req.Header = e.header.Clone()
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if host := req.Header.Get("Host"); host != "" {
		req.Host = host
	}
	resp, err := e.client.Do(req)
	if err != nil {
		// This sheds the client's wrapper, which quotes the URL.
		return nil, failure.FromError(err)
	}
	return resp, nil
}

// rejection classifies a response whose status is not a success.
func (e *endpoint) rejection(resp *http.Response) *failure.Error {
	// If the body is cut or too large, the status and headers still tell.
	body, _ := httpx.ReadBody(resp)
	rejection := failure.Classify(failure.Response{From: failure.Model, Status: resp.StatusCode, Header: resp.Header, Body: body})
	if rejection == nil {
		rejection = &failure.Error{Class: failure.Permanent, Guessed: true, Status: resp.StatusCode, Message: string(body)}
	}
	if strings.TrimSpace(rejection.Message) == "" {
		rejection.Message = resp.Status
	}
	if fix := e.fix(rejection); fix != "" {
		rejection.Message = strings.TrimSpace(rejection.Message) + " (" + fix + ")"
	}
	return rejection
}

var unknownModel = regexp.MustCompile(`(?i)model_not_found|(unknown|invalid|no such) model|not a valid model|model\b.{0,100}\b(not found|not exist)`)

// fix says which setting to change, where a setting is the likely cause.
func (e *endpoint) fix(rejection *failure.Error) string {
	switch status := rejection.Status; {
	case status < http.StatusBadRequest:
		return "redirects are not followed; set base_url to the API's own address"
	case status < http.StatusInternalServerError && unknownModel.MatchString(rejection.Message):
		return fmt.Sprintf("check that model %q is one that %s serves", e.target.Model, e.address)
	case status == http.StatusUnauthorized || rejection.Class == failure.Auth:
		if e.keyless {
			return "no key was sent; set api_key"
		}
		return "check that api_key is a valid key for " + e.address
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return fmt.Sprintf("check the name of model %q, and that %s is the root of the %s API; base_url often ends in /v1",
			e.target.Model, e.address, e.format.Name)
	}
	return ""
}
