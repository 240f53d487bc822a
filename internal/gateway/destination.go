package gateway

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/endpoint"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
	"github.com/belay/belay/model/gemini"
	"github.com/belay/belay/model/openai"
)

const (
	upstreamHeader   = "Belay-Upstream"
	programKeyHeader = "Belay-Program-Key"
)

// upstreams are the providers that requests may go to.
type upstreams struct {
	// usual holds where a request goes that names no upstream.
	usual endpoints
	// public holds each provider's public API, without a key. An upstream that a request names
	// is made from these, so that no credential of the gateway's can reach it.
	public endpoints
	// configured is set if usual holds the agent's models.
	configured bool
	listed     []*url.URL
	programKey string
}

type endpoints map[*wire.Format][]*endpoint.Endpoint

// destination is where one request goes.
type destination struct {
	// endpoints are tried in order. There is at least one.
	endpoints []*endpoint.Endpoint
	// clients is set if the client's own model and key go to the provider that it would have called.
	clients bool
}

// anyModel holds the place of the model's name in an id, until a request names one.
const anyModel = "\u2026"

func newUpstreams(config Config) (*upstreams, error) {
	u := &upstreams{usual: byFormat(config.Agent.Models), configured: len(config.Agent.Models) > 0, listed: config.Upstreams, programKey: config.ProgramKey}
	var err error
	if u.public, err = providers(Config{HTTPClient: config.HTTPClient}); err == nil && !u.configured {
		u.usual, err = providers(config)
	}
	return u, err
}

// providers returns an endpoint without a key for each provider.
func providers(config Config) (endpoints, error) {
	var models []model.Model
	for _, provider := range []struct {
		build             func(model.Config) (model.Model, error)
		baseURL, variable string
	}{
		{openai.Chat, config.OpenAIBaseURL, "OPENAI_BASE_URL"},
		{anthropic.New, config.AnthropicBaseURL, "ANTHROPIC_BASE_URL"},
		{gemini.New, config.GeminiBaseURL, "GOOGLE_GEMINI_BASE_URL"},
	} {
		m, err := provider.build(model.Config{Model: anyModel, BaseURL: provider.baseURL, HTTPClient: config.HTTPClient})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", provider.variable, err)
		}
		models = append(models, m)
	}
	return byFormat(models), nil
}

func byFormat(models []model.Model) endpoints {
	found := endpoints{}
	for _, m := range models {
		if upstream, ok := m.(*endpoint.Endpoint); ok {
			found[upstream.Format] = append(found[upstream.Format], upstream)
		}
	}
	// OpenAI serves both of its formats, and a framework picks one without being asked.
	for own, sibling := range map[*wire.Format]*wire.Format{chat.Format: responses.Format, responses.Format: chat.Format} {
		if len(found[own]) == 0 {
			found[own] = found[sibling]
		}
	}
	return found
}

// choose returns where a request goes, or why it may go nowhere.
func (u *upstreams) choose(r *http.Request, d wire.Dialect) (destination, error) {
	usual, named := u.usual[d.Format()], r.Header.Values(upstreamHeader)
	switch {
	case len(named) > 1:
		return destination{}, errors.New("the header " + upstreamHeader + " is there more than once; send one")
	case len(named) == 0 && len(usual) == 0:
		return destination{}, fmt.Errorf("no configured model speaks %s; add one with provider: %s", d.Format().Name, d.Name())
	case len(named) == 0 && u.configured:
		return destination{endpoints: usual}, nil
	case len(named) == 0:
		return destination{[]*endpoint.Endpoint{inClientsVersion(usual[0], r)}, true}, nil
	}
	base, err := endpoint.ParseBase(named[0])
	if err != nil {
		return destination{}, fmt.Errorf("the header %s is not valid; %w", upstreamHeader, err)
	}
	isUsual := slices.ContainsFunc(usual, func(e *endpoint.Endpoint) bool { return endpoint.SameBase(e.Base(), base) })
	switch {
	case isOwnAddress(r, base):
		return destination{}, errors.New("the header " + upstreamHeader + " names this gateway; name the provider, or leave the header out")
	case isUsual && u.configured:
		return destination{endpoints: usual}, nil
	case isUsual || u.isProgram(r) || slices.ContainsFunc(u.listed, func(listed *url.URL) bool { return endpoint.SameBase(listed, base) }):
		return destination{[]*endpoint.Endpoint{u.public[d.Format()][0].At(base)}, true}, nil
	}
	return destination{}, fmt.Errorf("this gateway does not send requests to %s; to allow that, add it to the list upstreams in the gateway's belay.yaml", base)
}

// isProgram reports whether a request bears the program's key. Hashing hides the key's length too.
func (u *upstreams) isProgram(r *http.Request) bool {
	given, wanted := sha256.Sum256([]byte(r.Header.Get(programKeyHeader))), sha256.Sum256([]byte(u.programKey))
	return u.programKey != "" && subtle.ConstantTimeCompare(given[:], wanted[:]) == 1
}

// isOwnAddress reports whether a base URL leads to the port at which a request came in. A name
// that escapes this cannot make a loop, since Belay's headers are not passed on.
func isOwnAddress(r *http.Request, base *url.URL) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	// A request that is handed over inside a process has no RequestURI, and may have the context of another.
	if !ok || r.RequestURI == "" || !strings.HasSuffix(httpx.HostPort(base), fmt.Sprint(":", local.Port)) {
		return false
	}
	ip := net.ParseIP(base.Hostname())
	return strings.EqualFold(base.Host, r.Host) || ip.Equal(local.IP) || local.IP.IsLoopback() && (base.Hostname() == "localhost" || ip.IsUnspecified())
}

// A configured model gets only the client's featureHeaders. The client's own provider
// gets all of its headers except the localHeaders. The trace context is among those,
// because the gateway writes it anew under its own span.
var (
	featureHeaders = []string{"Accept", "Content-Type", "Anthropic-Version", "Anthropic-Beta", "Openai-Beta"}
	localHeaders   = []string{"Accept-Encoding", "Connection", "Content-Length", "Cookie", "Expect", "Forwarded", "Keep-Alive", "Origin",
		"Proxy-Authorization", "Proxy-Connection", "Te", "Traceparent", "Tracestate", "Trailer", "Transfer-Encoding", "Upgrade"}
)

func (to destination) header(upstream *endpoint.Endpoint, client http.Header) http.Header {
	header := upstream.Header.Clone()
	for name, values := range client {
		local := slices.Contains(localHeaders, name) || strings.HasPrefix(name, "Belay-") || strings.HasPrefix(name, "X-Forwarded-")
		if to.clients && !local || slices.Contains(featureHeaders, name) {
			header[name] = values
		}
	}
	return header
}

// configured applies a configured model's name and options to a client's request.
func (to destination) configured(upstream *endpoint.Endpoint, d wire.Dialect, body string) string {
	if !to.clients {
		body = d.WithModel(body, upstream.Target.Model)
	}
	for name, value := range upstream.Target.Options {
		// The client chooses its tools, and other formats' options don't apply.
		if name != "tools" && upstream.Format == d.Format() {
			body = d.WithOption(body, name, string(value))
		}
	}
	return body
}

// path returns where a model request goes, under an endpoint's base URL.
func (to destination) path(upstream *endpoint.Endpoint, d wire.Dialect) string {
	if to.clients {
		return d.Path("")
	}
	return d.Path(upstream.Target.Model)
}
