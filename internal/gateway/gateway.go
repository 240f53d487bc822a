// Package gateway gives Belay's guarantees to an agent that knows nothing of it.
//
// The agent keeps its own loop, and sends its model requests and tool calls here.
// The gateway only translates: it finds each request's place in the run's journal, and
// puts the journal's turns into the request's wire format. Package engine decides what
// is served, makes the steps and commits every event.
package gateway

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/spans"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/model"
)

const (
	runHeader   = "Belay-Run-Id"
	startHeader = "Belay-Start"
)

// Config configures a gateway.
type Config struct {
	Runtime *belay.Runtime
	// Agent gives the name, budgets and models, and the tools to offer over MCP.
	Agent *belay.Agent
	// Declared holds the policies of tools that run inside the client, by the name
	// that the model calls.
	Declared map[string]*belay.Tool
	// These say where requests go if the agent has no models. They default to the
	// public APIs.
	OpenAIBaseURL, AnthropicBaseURL, GeminiBaseURL string
	// AzureEndpoint is the Azure resource that requests by Azure's paths are for. It may be nil.
	AzureEndpoint *url.URL
	// Fallbacks holds the models to try after the one that a request names, by that name or by "*".
	Fallbacks map[string][]model.Model
	// ClientLimits bound each request to a model that a client names.
	ClientLimits model.Limits
	// ClientPrices holds the prices of such models, by their names.
	ClientPrices map[string]model.Price
	// Upstreams are further base URLs that any request may name.
	Upstreams []*url.URL
	// HTTPClient replaces the default client for all of those. Its transport must not retry.
	HTTPClient *http.Client
	// Program is the id of the run that a request is for if it names none. Only [Gateway.End] ends that run.
	Program string
	// ProgramURL is the root at which that program reaches the gateway. It may be empty.
	ProgramURL string
	// ProgramKey is a secret that only the gateway's own program has. A request that bears it may
	// name its upstream. If it is empty, none may.
	ProgramKey string
	// Scope and Metadata stand for the headers Belay-Scope and Belay-Metadata in a request that lacks them.
	Scope    string
	Metadata map[string]string
	// Caller stands for the sender of a request that bears no named token.
	Caller access.Caller
	// Private is set if the gateway is shut down only when its program has gone. Scopes that are still open are then over.
	Private bool
	// OnDiverge is the setting on_diverge: "ask", "refuse" or empty.
	OnDiverge string
	// Extras are the further turn rules that clients are held to.
	Extras turn.Extras
}

// Gateway is an [http.Handler]. It authenticates nobody, and keeps each request to what its
// [access.Caller] may reach.
type Gateway struct {
	Config
	host      *engine.Host
	masker    *mask.Masker
	tracer    *spans.Tracer
	upstreams *upstreams
	catalog   *catalog
	mux       *http.ServeMux
	patterns  []string
	// start names this life of [Config.Program], if there is one.
	start string
	// began is the length of the run's log at [Gateway.Begin], and undoing is set if it was then being undone.
	began   int
	undoing bool
	trace   atomic.Pointer[programTrace]
	others  otherRuns
}

// New returns a gateway.
func New(config Config) (*Gateway, error) {
	start := ""
	if config.Program != "" {
		start = rand.Text()
		if err := cmp.Or(refuse.BadID("run id", config.Program), engine.ValidateScope(config.Scope, config.Metadata)); err != nil {
			return nil, err
		}
	}
	eng := (*engine.Engine)(config.Runtime)
	g := &Gateway{Config: config, start: start, masker: eng.Shared().Masker, tracer: eng.Shared().Tracer, mux: http.NewServeMux()}
	var err error
	g.host, err = eng.NewHost(engine.HostConfig{Agent: config.Agent, Declared: config.Declared, OwnTools: g.tools, Program: config.Program,
		OnDiverge: engine.Diverge(config.OnDiverge), Extras: config.Extras})
	if err != nil {
		return nil, err
	}
	if g.upstreams, err = newUpstreams(config); err != nil {
		return nil, err
	}
	if err := config.validatePrices(); err != nil {
		return nil, err
	}
	for _, list := range config.Fallbacks {
		for _, fallback := range list {
			g.masker.AddInferred(fallback.Info().Secrets...)
		}
	}
	g.catalog = &catalog{ctx: g.host.Context(), servers: serversOf(config.Agent)}

	mcp := g.mcpHandler()
	for _, prefix := range []string{"", "/runs/{run}"} {
		g.handleModels(prefix)
		g.handle(prefix+"/mcp", mcp)
		g.handle(prefix+"/mcp/{$}", mcp)
		g.handle("POST "+prefix+"/claim", serveJSON(g, claim))
		g.handle("POST "+prefix+"/report", serveJSON(g, report))
		g.handle("POST "+prefix+"/start", g.startScope)
		g.handle("POST "+prefix+"/end", serveJSON(g, g.endScope))
		g.handle("POST "+prefix+"/undo", serveJSON(g, g.undo))
		g.handle("POST "+prefix+"/ask-undo", serveOutside(g.askUndo))
		g.handle("POST "+prefix+"/signal", serveOutside(g.signal))
	}
	g.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		WriteError(w, r, http.StatusNotFound, "nothing is served here; a base URL looks like /runs/ID/v1, and an MCP URL like /runs/ID/mcp")
	})
	return g, nil
}

// startOf returns the [engine.Request.Start] of a request with these headers. The header's value is
// hashed, since it may be of any length.
func (g *Gateway) startOf(header http.Header) string {
	if named := header.Get(startHeader); named != "" {
		return g.start + schema.Digest(named)
	}
	return g.start
}

// livePath matches the paths of Gemini's Live API and Azure's Realtime API. They exist only as WebSockets,
// and pass through, because a program cannot keep them apart from the base URL that belay exec gives it.
var livePath = regexp.MustCompile(`^(/runs/[^/]+)?(/ws/google\.[\w.]+|/(azure|openai)(/.+)?/realtime)$`)

// ServeHTTP implements [http.Handler].
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r = withSingleSlash(r)
	// What passes over a WebSocket would bypass the journal. On a 426, Codex turns to HTTP at once,
	// whereas it retries after any other status.
	if strings.Contains(strings.ToLower(r.Header.Get("Upgrade")), "websocket") && !livePath.MatchString(r.URL.Path) {
		WriteError(w, r, http.StatusUpgradeRequired, "WebSockets are not served here; send the request over HTTP")
		return
	}
	g.mux.ServeHTTP(w, r)
}

// Patterns lists what the gateway serves, so that each route can be tried with each role.
func (g *Gateway) Patterns() []string { return g.patterns }

// handle gives a handler the request's run id, which is empty if it names none.
func (g *Gateway) handle(pattern string, handler func(http.ResponseWriter, *http.Request, string)) {
	g.patterns = append(g.patterns, pattern)
	g.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		inPath, inHeader := r.PathValue("run"), r.Header.Get(runHeader)
		runID := cmp.Or(inPath, inHeader, g.Program)
		tenancy, err := g.tenancyOf(r)
		switch {
		case err != nil:
		case inHeader != "" && inHeader != runID:
			err = fmt.Errorf("the path and the header %s name different runs; send one of them", runHeader)
		case runID != "":
			err = refuse.BadID("run id", runID)
		}
		if err != nil {
			WriteError(w, r, http.StatusBadRequest, err.Error())
			return
		}
		if err := g.host.Admit(r.Context(), runID, tenancy.Caller); err != nil {
			status, code, message := describe(err)
			writeError(w, familyOf(r), status, code, message)
			return
		}
		if runID != g.Program {
			g.others.used.Store(true)
		}
		if r = r.WithContext(tracecontext.FromHeader(g.UnderProgram(engine.WithTenancy(r.Context(), tenancy)), r.Header)); openBody(w, r) {
			handler(w, r, runID)
		}
	})
}

// Shutdown abandons model requests and reads, and waits for writes in flight.
func (g *Gateway) Shutdown() { g.host.Shutdown() }
