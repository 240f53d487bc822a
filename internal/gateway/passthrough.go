package gateway

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/gemini"
)

// serveOther serves a path under a version that no fixed route has. Gemini's model requests are among
// those, since their paths name the model. All else, such as the list of models, goes to the first
// provider of the client's kind, and is neither retried nor journaled.
func (g *Gateway) serveOther(w http.ResponseWriter, r *http.Request, runID string) {
	path, ok := restOf(w, r)
	if !ok {
		return
	}
	if rest := r.PathValue("rest"); r.Method == http.MethodPost {
		if d, ok := gemini.At(path, r.URL.Query()); ok {
			g.relay(w, r, d, runID, nil)
			return
		}
		if gemini.Resembles(rest) || slices.Contains([]string{"chat/completions", "responses", "messages"}, strings.ToLower(rest)) {
			WriteError(w, r, http.StatusNotFound, misspeltPath)
			return
		}
	}
	if to, ok := g.providerOf(w, r, familyOf(r)); ok {
		g.proxy(w, r, to, path)
	}
}

// misspeltPath refuses a model request under another spelling of its path, which would bypass the journal.
const misspeltPath = "write this path in the API's own case and without escapes"

// restOf returns the escaped path that a route has left open. It answers the request itself if that could lead elsewhere.
func restOf(w http.ResponseWriter, r *http.Request) (string, bool) {
	rest := r.PathValue("rest")
	for segment := range strings.SplitSeq(rest, "/") {
		if segment == ".." || segment == "." || segment == "" || strings.Contains(segment, `\`) {
			WriteError(w, r, http.StatusBadRequest, "the path may have no empty, dot or backslash segment")
			return "", false
		}
	}
	return asWritten(r, "/"+rest), true
}

// providerOf returns where a request goes that is for no model. It answers the request itself if there is no such place.
func (g *Gateway) providerOf(w http.ResponseWriter, r *http.Request, d wire.Dialect) (target, bool) {
	to, err := g.upstreams.choose(r, d, nil)
	if err == nil && to[0].translated {
		err = errNoModel(d)
	}
	if err != nil {
		WriteError(w, r, http.StatusBadRequest, err.Error())
		return target{}, false
	}
	return to[0], true
}

// asWritten returns the end of a request's path with the client's own escapes.
func asWritten(r *http.Request, end string) string {
	path := r.URL.EscapedPath()
	at := len(path)
	for range len(end) {
		if at--; at >= 2 && path[at-2] == '%' {
			at -= 2
		}
	}
	return path[at:]
}

// passUnjournaled forwards a model request that the journal cannot hold to the first model of its
// format. Like any other that passes through, it is sent once.
func (g *Gateway) passUnjournaled(w http.ResponseWriter, r *http.Request, to target, d wire.Dialect, body string) {
	body = g.masker.Known(to.configured(d, body))
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(strings.NewReader(body)), int64(len(body)), nil
	g.proxy(w, r, to, to.path(d))
}

var modelsPath = regexp.MustCompile(`/models(/[^/]+)?$`)

// browses reports whether a request may list, read or delete what a provider stores, such as files and answers.
func browses(r *http.Request, path string) bool {
	if r.Method == http.MethodGet {
		return !modelsPath.MatchString(path) && !livePath.MatchString(r.URL.Path)
	}
	return r.Method != http.MethodPost
}

func (g *Gateway) proxy(w http.ResponseWriter, r *http.Request, to target, path string) {
	if caller := access.From(r.Context()); !to.clients && (caller.Scope != "" || caller.Role == access.Agent) && browses(r, path) {
		WriteError(w, r, http.StatusForbidden, "what the provider stores under the gateway's key is shared by all runs, so this token may not browse it; "+
			"send this request to the provider, with a key of your own")
		return
	}
	if g.escapesCostLimit(r) {
		WriteError(w, r, http.StatusBadRequest, "limits.cost cannot be kept for this API, whose requests pass the journal by; "+
			"use Chat Completions, Responses, Messages or generateContent over HTTP")
		return
	}
	address, err := url.Parse(to.URL(path + "?" + to.query(r.URL.RawQuery)))
	if err != nil {
		WriteError(w, r, http.StatusBadRequest, "the request's query cannot be passed on")
		return
	}
	(&httputil.ReverseProxy{
		Transport: to.Client.Transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL, p.Out.Host, p.Out.Header = address, "", to.sentHeader(r.Header)
			if upgrade := r.Header.Get("Upgrade"); strings.EqualFold(upgrade, "websocket") {
				p.Out.Header["Connection"], p.Out.Header["Upgrade"] = []string{"Upgrade"}, []string{upgrade}
			}
		},
		ModifyResponse: g.redirectUpload,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			WriteError(w, r, http.StatusBadGateway, g.masker.All(failure.FromError(err).Error()))
		},
	}).ServeHTTP(w, r)
}
