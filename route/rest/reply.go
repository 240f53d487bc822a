package rest

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/internal/content"
)

const maxRedirects = 5

// reply is a whole response, with the request that it answers.
type reply struct {
	req *http.Request
	failure.Response
}

// conclude turns the first reply to a call into its result.
func (e *endpoint) conclude(first *reply, rules []failure.Rule) (route.Result, *failure.Error) {
	if e.method == http.MethodGet || e.method == http.MethodHead {
		return e.follow(first, e.method, rules)
	}
	if failed := failure.Classify(first.Response, rules...); failed != nil {
		return route.Result{}, failed
	}
	if first.Status != http.StatusSeeOther || first.next() == nil {
		return first.result(rules), nil
	}
	result, failed := e.follow(first, http.MethodGet, rules)
	switch {
	case failed == nil && (result.Text != "" || result.Media != nil):
		return result, nil
	case failed != nil && (failed.Class == failure.Auth || failed.Status/100 == 2):
		// The 303 led to a login or an error page, so it may have been a refusal.
		return route.Result{}, failed
	}
	return first.result(rules), nil // The call ran, whatever became of its result.
}

// follow goes through redirects within the origin and reads the last reply.
func (e *endpoint) follow(first *reply, method string, rules []failure.Rule) (route.Result, *failure.Error) {
	last := first
	for range maxRedirects {
		next := last.next()
		if next == nil {
			break
		}
		req := first.req.Clone(first.req.Context())
		req.Method, req.URL, req.Body, req.GetBody, req.ContentLength = method, next, nil, nil, 0
		req.Header.Del("Content-Type")
		if method != e.method {
			req.Header.Del(e.keyHeader)
		}
		var failed *failure.Error
		if last, failed = e.send(req); failed != nil {
			failed.NotRun = false
			return route.Result{}, failed
		}
	}
	failed := failure.Classify(last.Response, rules...)
	if failed == nil && last.Status == http.StatusSeeOther {
		// What was to be read is elsewhere, and a check must not take this for it.
		failed = &failure.Error{Class: failure.Permanent, Rule: "redirect", Status: last.Status,
			Message: "HTTP 303: the redirect leaves the origin or never ends, and was not followed"}
	}
	if failed != nil {
		failed.NotRun = failed.NotRun && last == first
		return route.Result{}, failed
	}
	return last.result(rules), nil
}

// next returns where a redirect leads, or nil if it is none or leaves the origin.
func (r *reply) next() *url.URL {
	location := r.Header.Get("Location")
	if r.Status/100 != 3 || r.Status == http.StatusNotModified || location == "" {
		return nil
	}
	from := r.req.URL
	to, err := from.Parse(location)
	if err != nil || !httpx.SameOrigin(to, from) {
		return nil
	}
	to.User = nil
	return to
}

func (r *reply) result(rules []failure.Rule) route.Result {
	status := fmt.Sprintf("HTTP %d %s", r.Status, http.StatusText(r.Status))
	location := r.Header.Get("Location")
	switch {
	case r.req.Method == http.MethodHead:
		// An empty result would tell a check that nothing is there.
		return route.Result{Text: status + ": " + cmp.Or(r.Header.Get("Content-Type"), "the resource exists")}
	case location != "" && (len(r.Body) == 0 || r.Status == http.StatusSeeOther):
		return route.Result{Text: status + ": the call was accepted, and its result is at " + location}
	}
	result := content.Result(r.Body, r.Header.Get("Content-Type"))
	result.Doubtful = failure.Doubtful(r.Response, rules...)
	return result
}
