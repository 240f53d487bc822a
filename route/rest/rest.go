package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route"
)

// Config describes an HTTP endpoint.
type Config struct {
	// Method defaults to POST.
	Method string
	// URL is an http or https address, which may hold placeholders.
	URL string
	// Headers are added to each request. {$key} in a value is the step's key.
	Headers map[string]string
	// AllPlaceholders lets the URL and the headers hold {$run} and the like, and a header {name} for an
	// argument of the call. Otherwise those are sent as they are written, except by an undo.
	AllPlaceholders bool
	// OptionalArgs names arguments that a call may lack. A header that needs one is then left out.
	OptionalArgs []string
	// Body says how arguments are written. The default goes by the Content-Type header.
	Body Body
	// Layout, if set, places a call's arguments in the request, and no placeholder takes any.
	// Its error should be a *failure.Error that is marked as not run. It is for packages that derive
	// requests from a description, as package openapi does.
	Layout func(arguments json.RawMessage) (Request, error)
	// OAuth2, if set, gets a bearer token for each request.
	OAuth2 *OAuth2
	// KeyHeader carries the key of a keyed call, and is not sent with any other.
	// The default is Idempotency-Key.
	KeyHeader string
	// KeyArg names an argument that carries the key instead, on every call.
	KeyArg string
	// NotRun lists further statuses with which this service proves that it did
	// nothing, such as a 503 that only its load balancer sends.
	NotRun []int
	// HTTPClient replaces the default client. Its transport must not retry.
	HTTPClient *http.Client
	Limits     route.Limits
}

type endpoint struct {
	method    string
	address   *address
	header    http.Header
	keyHeader string // empty if the key travels in keyArg
	keyArg    string
	optional  []string
	body      Body
	layout    func(json.RawMessage) (Request, error)
	oauth2    *OAuth2
	notRun    []int
	client    *http.Client
	info      route.Info
	// undo is the same endpoint with all placeholders, unless undoErr says why it cannot be.
	undo    *endpoint
	undoErr error
}

// New returns a route to the endpoint. The route also has a method
// Ping(context.Context) error, which connects but sends no request.
func New(config Config) (route.Route, error) {
	e, err := newEndpoint(config)
	if err != nil {
		return nil, err
	}
	if e.undo = e; !config.AllPlaceholders {
		config.AllPlaceholders = true
		e.undo, e.undoErr = newEndpoint(config)
	}
	return e, nil
}

func newEndpoint(config Config) (*endpoint, error) {
	method := strings.ToUpper(cmp.Or(config.Method, http.MethodPost))
	if !httpguts.ValidHeaderFieldName(method) || method == http.MethodConnect {
		return nil, fmt.Errorf("%q is not a usable HTTP method; try GET, POST, PUT, PATCH or DELETE", config.Method)
	}
	address, err := parseAddress(config.URL, placeholder.Syntax(config.AllPlaceholders))
	if err != nil {
		return nil, err
	}
	header, err := newHeader(config.Headers, address.user)
	if err != nil {
		return nil, err
	}
	keyHeader, err := config.keyHeader()
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(config.Body.check(header), config.OAuth2.check(header)); err != nil {
		return nil, err
	}
	for _, status := range config.NotRun {
		if status < 300 || status > 599 {
			return nil, fmt.Errorf("the status %d cannot prove that a call did not run; list statuses from 300 to 599", status)
		}
	}
	return &endpoint{
		method: method, address: address, header: header,
		keyHeader: keyHeader, keyArg: config.KeyArg,
		optional: slices.Clone(config.OptionalArgs), body: config.Body, layout: config.Layout, oauth2: config.OAuth2,
		notRun: slices.Clone(config.NotRun),
		client: httpx.Client(config.HTTPClient),
		info: route.Info{
			ID:         method + " " + address.id + config.keyPlace(),
			CarriesKey: true,
			Secrets:    slices.Concat(headerSecrets(header), address.secrets, config.OAuth2.secrets()),
			Limits:     config.Limits,
		},
	}, nil
}

func (c Config) keyHeader() (string, error) {
	switch {
	case c.KeyArg != "" && c.KeyHeader != "":
		return "", errors.New("the key can go in a header or in an argument; name only one of them")
	case c.KeyArg != "":
		return "", nil
	case c.KeyHeader == "":
		return "Idempotency-Key", nil
	case !httpguts.ValidHeaderFieldName(c.KeyHeader):
		return "", fmt.Errorf("%q is not a valid name for the key's header", c.KeyHeader)
	}
	return c.KeyHeader, nil
}

// keyPlace is part of the route's id, so that a call in doubt is not resent with its
// key where the service would not look for it.
func (c Config) keyPlace() string {
	place := cmp.Or(c.KeyArg, strings.ToLower(c.KeyHeader))
	if place == "" || place == "idempotency-key" {
		return ""
	}
	return " (key in " + place + ")"
}

func (e *endpoint) Info() route.Info { return e.info }

func (e *endpoint) Ping(ctx context.Context) error {
	return httpx.Ping(ctx, e.client, e.address.origin)
}

func (e *endpoint) Call(ctx context.Context, call route.Call) (route.Result, error) {
	if call.IsUndo {
		if e.undoErr != nil {
			return route.Result{}, placeholder.Unusable(e.undoErr)
		}
		e = e.undo
	}
	req, err := e.request(ctx, call)
	if err != nil {
		return route.Result{}, err
	}
	first, failed := e.sendSignedIn(req, call.Mask)
	if failed != nil {
		return route.Result{}, failed
	}
	result, failed := e.conclude(first, call.Rules)
	if failed != nil {
		failed.NotRun = failed.NotRun || slices.Contains(e.notRun, first.Status)
		return route.Result{}, failed
	}
	return result, nil
}

// send makes one request and reads its whole response.
func (e *endpoint) send(req *http.Request) (*reply, *failure.Error) {
	resp, err := e.client.Do(req) //nolint:bodyclose // ReadBody closes it.
	if err != nil {
		return nil, failure.FromError(err)
	}
	body, err := httpx.ReadBody(resp)
	if err != nil {
		return nil, failure.FromError(err)
	}
	return &reply{req, failure.Response{From: failure.Tool, Status: resp.StatusCode, Header: resp.Header, Body: body}}, nil
}
