package rest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/internal/form"
)

// Body is a way of writing a call's arguments.
type Body string

// The choices for [Config.Body].
const (
	// JSON is one object.
	JSON Body = "json"
	// Form is a form with nested values, as Stripe, Rails and PHP take it: metadata[order]=A1 and
	// items[0][price]=p. Null and an empty object are left out, and an empty array is an empty
	// value. The query of a request with no body is written likewise.
	Form Body = "form"
)

const formType = "application/x-www-form-urlencoded"

func saysForm(header http.Header) bool {
	return strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), formType)
}

func (b Body) check(header http.Header) error {
	switch {
	case b != "" && b != JSON && b != Form:
		return fmt.Errorf("the body is %q; use json or form", b)
	case b != "" && header.Get("Content-Type") != "" && saysForm(header) != (b == Form):
		return fmt.Errorf("the body is %s, and the Content-Type header says otherwise; remove that header", b)
	}
	return nil
}

// Request is where [Config.Layout] has put a call's arguments.
type Request struct {
	// Path replaces that of the URL, and Query is added to the URL's. Both are escaped.
	Path, Query string
	// Header is added to the configured headers, and replaces none of them.
	Header http.Header
	Body   []byte
}

func (e *endpoint) request(ctx context.Context, call route.Call) (*http.Request, error) {
	args, err := placeholder.Decode(call.Arguments)
	if err != nil {
		return nil, err
	}
	if e.keyArg != "" {
		args.Drop(e.keyArg)
		args[e.keyArg] = placeholder.String(call.Key)
	}
	place := e.byPlaceholders
	if e.layout != nil {
		place = e.byLayout
	}
	target, header, body, err := place(args, placeholder.Facts{Key: call.Key, Result: call.Undone, Found: call.UndoneFound, Run: call.Run, State: call.State}, call.Keyed)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, e.method, target, bytes.NewReader(body))
	if err != nil {
		return nil, placeholder.Reject("the arguments do not make a valid URL") // err would quote the query.
	}
	req.Header, req.Host = header, header.Get("Host")
	return req, nil
}

// byPlaceholders fills in the URL and the headers, and puts the other arguments in the query or the body.
func (e *endpoint) byPlaceholders(args placeholder.Arguments, facts placeholder.Facts, keyed bool) (target string, header http.Header, body []byte, err error) {
	path, query, err := e.address.expand(args, facts)
	if err != nil {
		return "", nil, nil, err
	}
	header, used, err := e.headerFor(keyed, args, facts)
	if err != nil {
		return "", nil, nil, err
	}
	for _, name := range slices.Concat(used, e.address.path.Names(), e.address.query.Names()) {
		delete(args, name)
	}
	bodiless := e.method == http.MethodGet || e.method == http.MethodHead || e.method == http.MethodDelete
	var pairs form.Pairs
	switch {
	case e.body == Form:
		if pairs, err = form.Nest(args); err != nil {
			return "", nil, nil, err
		}
	case bodiless || saysForm(header):
		pairs = form.Flat(args)
	default:
		header.Set("Content-Type", cmp.Or(header.Get("Content-Type"), "application/json"))
		return e.address.url(path, query, nil), header, args.Encode(), nil
	}
	if bodiless {
		return e.address.url(path, query, pairs), header, nil, nil
	}
	header.Set("Content-Type", cmp.Or(header.Get("Content-Type"), formType))
	return e.address.url(path, query, nil), header, []byte(pairs.Encode()), nil
}

func (e *endpoint) byLayout(args placeholder.Arguments, facts placeholder.Facts, keyed bool) (target string, header http.Header, body []byte, err error) {
	laid, err := e.layout(args.Encode())
	if err != nil {
		return "", nil, nil, err
	}
	if header, _, err = e.headerFor(keyed, nil, facts); err != nil {
		return "", nil, nil, err
	}
	for name, values := range laid.Header {
		if own := header.Get(name); own == "" {
			header[name] = values
		} else if name == "Cookie" {
			header.Set(name, own+"; "+strings.Join(values, "; "))
		}
	}
	query, err := e.address.query.Expand(nil, facts, func(_, value string) (string, error) { return url.QueryEscape(value), nil })
	var pairs form.Pairs
	for pair := range strings.FieldsFuncSeq(laid.Query, func(r rune) bool { return r == '&' }) {
		name, value, _ := strings.Cut(pair, "=")
		pairs = append(pairs, form.Pair{Name: unescape(name), Escaped: value})
	}
	return e.address.url(laid.Path, query, pairs), header, laid.Body, err
}
