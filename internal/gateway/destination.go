package gateway

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/mask"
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
	// usual holds, by format, where a request goes first if it names no upstream.
	usual endpoints
	// public holds each provider's public API, without a key. An upstream that a request names
	// is made from these, so that no credential of the gateway's can reach it.
	public endpoints
	// defaults holds the provider of each format that a client would have called, without a key.
	defaults endpoints
	// configured is set if usual holds the agent's models, and models lists all of those.
	configured bool
	models     []*endpoint.Endpoint
	fallbacks  fallbacks
	listed     []*url.URL
	programKey string
	// hasProgram is set for the gateway of belay exec.
	hasProgram bool
}

type endpoints map[*wire.Format][]*endpoint.Endpoint

// destination lists where one request goes, in order. It is never empty.
type destination []target

// target is one of the models that a request may go to.
type target struct {
	*endpoint.Endpoint
	// clients is set if the client's own model and key go to the provider that it would have called.
	clients bool
	// standIn is set for a fallback and for a model of another format. Its errors are not those of the client's provider.
	standIn bool
	// translated is set if it does not speak the client's format.
	translated bool
}

// anyModel holds the place of the model's name in an id, until a request names one.
const anyModel = "\u2026"

func newUpstreams(config Config) (u *upstreams, err error) {
	u = &upstreams{usual: byFormat(config.Agent.Models), configured: len(config.Agent.Models) > 0, models: endpointsOf(config.Agent.Models),
		listed: config.Upstreams, programKey: config.ProgramKey, hasProgram: config.Program != ""}
	if u.fallbacks, err = newFallbacks(config.Fallbacks); err != nil {
		return nil, err
	}
	if u.public, err = providers(Config{HTTPClient: config.HTTPClient, ClientLimits: config.ClientLimits}); err != nil {
		return nil, err
	}
	if u.defaults, err = providers(config); !u.configured {
		u.usual = u.defaults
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
		m, err := provider.build(model.Config{Model: anyModel, BaseURL: provider.baseURL, HTTPClient: config.HTTPClient, Limits: config.ClientLimits})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", provider.variable, err)
		}
		models = append(models, m)
	}
	return byFormat(models), nil
}

// endpointsOf returns those of the models that have a wire format.
func endpointsOf(models []model.Model) (found []*endpoint.Endpoint) {
	for _, m := range models {
		if upstream, ok := m.(*endpoint.Endpoint); ok {
			found = append(found, upstream)
		}
	}
	return found
}

func byFormat(models []model.Model) endpoints {
	found := endpoints{}
	for _, upstream := range endpointsOf(models) {
		found[upstream.Format] = append(found[upstream.Format], upstream)
	}
	// OpenAI serves both of its formats, and a framework picks one without being asked.
	for own, sibling := range map[*wire.Format]*wire.Format{chat.Format: responses.Format, responses.Format: chat.Format} {
		if len(found[own]) == 0 {
			found[own] = found[sibling]
		}
	}
	return found
}

// choose returns where a request goes before its fallbacks, or why it may go nowhere. Azure is nil unless
// the request has come by one of Azure's paths.
func (u *upstreams) choose(r *http.Request, d wire.Dialect, azure *azureRequest) (destination, error) {
	named := r.Header.Values(upstreamHeader)
	switch {
	case len(named) > 1:
		return nil, errors.New("the header " + upstreamHeader + " is there more than once; send one")
	case len(named) == 0:
		return u.unnamed(r, d, azure)
	}
	base, err := endpoint.ParseBase(named[0])
	switch {
	case err != nil:
		return nil, fmt.Errorf("the header %s is not valid; %w", upstreamHeader, err)
	case isOwnAddress(r, base):
		return nil, errors.New("the header " + upstreamHeader + " names this gateway; name the provider, or leave the header out")
	case u.configured && u.isUsual(d, base):
		return u.configuredFor(d)
	case u.isUsual(d, base) || u.isProgram(r) || slices.ContainsFunc(u.listed, func(listed *url.URL) bool { return endpoint.SameBase(listed, base) }):
		return destination{u.clientsAt(d, base)}, nil
	}
	return nil, fmt.Errorf("this gateway does not send requests to %s; to allow that, add it to the list upstreams in the gateway's belay.yaml", base)
}

// unnamed is choose for a request that names no upstream. Configured models do not take the place of a provider
// that they leave out, if a program that has its own key would reach that directly but for belay exec. They follow it.
func (u *upstreams) unnamed(r *http.Request, d wire.Dialect, azure *azureRequest) (destination, error) {
	own := target{Endpoint: inClientsVersion(u.defaults[d.Format()][0], r), clients: true}
	leftOut := u.hasProgram && d.Name() == "gemini" && len(u.usual[d.Format()]) == 0
	switch {
	case azure != nil && azure.base != nil:
		own, leftOut = u.clientsAt(d, azure.base), !u.isUsual(d, azure.base)
	case azure != nil && !u.configured:
		return nil, errNoAzure
	}
	if !u.configured {
		return destination{own}, nil
	}
	models, err := u.configuredFor(d)
	if !leftOut || !slices.ContainsFunc(credentials(r), func(key string) bool { return !mask.IsDummy(key) }) {
		return models, err
	}
	for i := range models {
		models[i].standIn = true
	}
	return append(destination{own}, models...), nil
}

// configuredFor returns the configured models, with those first that take a client's request as it is.
func (u *upstreams) configuredFor(d wire.Dialect) (destination, error) {
	if len(u.models) == 0 {
		return nil, errNoModel(d)
	}
	own := lists.Map(u.usual[d.Format()], func(e *endpoint.Endpoint) target { return target{Endpoint: e} })
	return destination(own).with(d, u.models).distinct(""), nil
}

func errNoModel(d wire.Dialect) error {
	return fmt.Errorf("no configured model speaks %s; add one with provider: %s", d.Format().Name, d.Name())
}

func (u *upstreams) isUsual(d wire.Dialect, base *url.URL) bool {
	return slices.ContainsFunc(u.usual[d.Format()], func(e *endpoint.Endpoint) bool { return endpoint.SameBase(e.Base(), base) })
}

// clientsAt returns the target for a client's own model and key at a base URL.
func (u *upstreams) clientsAt(d wire.Dialect, base *url.URL) target {
	return target{Endpoint: u.public[d.Format()][0].At(base), clients: true}
}

// isProgram reports whether a request bears the program's key.
func (u *upstreams) isProgram(r *http.Request) bool {
	return u.programKey != "" && access.SameSecret(r.Header.Get(programKeyHeader), u.programKey)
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

// named returns the name and the id of the target's model, for a request that names this one.
func (t target) named(requested string) (name, id string) {
	if !t.clients {
		return t.Target.Model, t.Target.ID
	}
	name = requested[:min(len(requested), 200)]
	return name, strings.Replace(t.Target.ID, anyModel, name, 1)
}

func (t target) sentHeader(client http.Header) http.Header {
	header := t.Header.Clone()
	for name, values := range client {
		local := slices.Contains(localHeaders, name) || strings.HasPrefix(name, "Belay-") || strings.HasPrefix(name, "X-Forwarded-")
		if t.clients && !local || slices.Contains(featureHeaders, name) || strings.HasPrefix(name, "X-Goog-Upload-") || strings.HasPrefix(name, "Sec-Websocket-") {
			header[name] = values
		}
	}
	return header
}

// configured applies a configured model's name and options to a client's request.
func (t target) configured(d wire.Dialect, body string) string {
	if !t.clients {
		body = d.WithModel(body, t.Target.Model)
	}
	for name, value := range t.Target.Options {
		// The client chooses its tools, and other formats' options don't apply.
		if name != "tools" && t.Format == d.Format() {
			body = d.WithOption(body, name, string(value))
		}
	}
	return body
}

// path returns where a model request goes, under the target's base URL.
func (t target) path(d wire.Dialect) string {
	if t.clients {
		return d.Path("")
	}
	return d.Path(t.Target.Model)
}
