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
)

// passThrough forwards what is no model request, such as the list of models, to the
// first provider of the client's kind. It is neither retried nor journaled.
func (g *Gateway) passThrough(w http.ResponseWriter, r *http.Request, _ string) {
	family, segments := familyOf(r), strings.Split(r.PathValue("rest"), "/")
	to, err := g.upstreams.choose(r, family)
	if err != nil {
		WriteError(w, r, http.StatusBadRequest, err.Error())
		return
	}
	for i, segment := range segments {
		if segment == ".." || segment == "." || segment == "" || strings.Contains(segment, `\`) {
			WriteError(w, r, http.StatusBadRequest, "the path may have no empty, dot or backslash segment")
			return
		}
		segments[i] = url.PathEscape(segment)
	}
	path := "/" + strings.Join(segments, "/")
	// A model request under another spelling of its path would bypass the journal.
	if r.Method == http.MethodPost && slices.Contains([]string{"/chat/completions", "/responses", "/messages"}, strings.ToLower(path)) {
		WriteError(w, r, http.StatusNotFound, "write this path in lower case and without escapes")
		return
	}
	g.proxy(w, r, to, path)
}

// passUnjournaled forwards a model request that the journal cannot hold to the first model of its
// format. Like any other that passes through, it is sent once.
func (g *Gateway) passUnjournaled(w http.ResponseWriter, r *http.Request, to destination, d wire.Dialect, body string) {
	body = g.masker.Known(to.configured(to.endpoints[0], d, body))
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(strings.NewReader(body)), int64(len(body)), nil
	g.proxy(w, r, to, d.Path())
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
