package gateway

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/gemini"
)

// serveOther serves a path under a version that no fixed route has. Gemini's model requests are among
// those, since their paths name the model. All else, such as the list of models, goes to the first
// provider of the client's kind, and is neither retried nor journaled.
func (g *Gateway) serveOther(w http.ResponseWriter, r *http.Request, runID string) {
	rest := r.PathValue("rest")
	for segment := range strings.SplitSeq(rest, "/") {
		if segment == ".." || segment == "." || segment == "" || strings.Contains(segment, `\`) {
			WriteError(w, r, http.StatusBadRequest, "the path may have no empty, dot or backslash segment")
			return
		}
	}
	path := asWritten(r, "/"+rest)
	if r.Method == http.MethodPost {
		if d, ok := gemini.At(path, r.URL.Query()); ok {
			g.relay(w, r, d, runID)
			return
		}
		// A model request under another spelling of its path would bypass the journal.
		if gemini.Resembles(rest) || slices.Contains([]string{"chat/completions", "responses", "messages"}, strings.ToLower(rest)) {
			WriteError(w, r, http.StatusNotFound, "write this path in the API's own case and without escapes")
			return
		}
	}
	to, err := g.upstreams.choose(r, familyOf(r))
	if err != nil {
		WriteError(w, r, http.StatusBadRequest, err.Error())
		return
	}
	g.proxy(w, r, to, path)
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
func (g *Gateway) passUnjournaled(w http.ResponseWriter, r *http.Request, to destination, d wire.Dialect, body string) {
	body = g.masker.Known(to.configured(to.endpoints[0], d, body))
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(strings.NewReader(body)), int64(len(body)), nil
	g.proxy(w, r, to, to.path(to.endpoints[0], d))
}

func (g *Gateway) proxy(w http.ResponseWriter, r *http.Request, to destination, path string) {
	upstream := to.endpoints[0]
	target, err := url.Parse(upstream.URL(path + "?" + to.query(r.URL.RawQuery)))
	if err != nil {
		WriteError(w, r, http.StatusBadRequest, "the request's query cannot be passed on")
		return
	}
	(&httputil.ReverseProxy{
		Transport: upstream.Client.Transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL, p.Out.Host, p.Out.Header = target, "", to.header(upstream, r.Header)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			WriteError(w, r, http.StatusBadGateway, g.masker.All(failure.FromError(err).Error()))
		},
	}).ServeHTTP(w, r)
}
