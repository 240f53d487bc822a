// Package gateway puts Belay's gateway inside a Go program, for agents whose loop belongs to another
// framework. It is the gateway of the belay command, with no process or port of its own.
//
// As an [http.RoundTripper], a [Gateway] is the transport of a model's SDK. The model requests that
// are made inside [Gateway.Run] then belong to that run. As an [http.Handler], it serves agents in
// other processes, under the same paths as belay serve.
package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"net/http"

	"google.golang.org/grpc/test/bufconn"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	core "github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/wire/endpoint"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

// Config configures a [Gateway]. Only Runtime must be set.
type Config struct {
	Runtime *belay.Runtime
	// Agent gives the runs their name, limits and retry settings. Its tools are offered over MCP. If it
	// has models, they answer the handler's requests, and those that are addressed to one of them.
	// The default is an agent that is named "agent" and has nothing else.
	Agent *belay.Agent
	// Fallbacks holds the models to try after the one that a request names, by that name. Those under "*"
	// follow any other. They may be of any provider, and must come from package openai, anthropic or gemini.
	Fallbacks map[string][]model.Model
	// ClientLimits bound each request to a model that a client brings, as against one of the agent's.
	ClientLimits model.Limits
	// ClientPrices holds the prices of such models, by the names that requests give them.
	ClientPrices map[string]model.Price
	// Declared holds the policies of the tools that the framework runs itself. Each has the name that
	// the model calls, and no routes. Any other such tool counts as a write.
	Declared []*belay.Tool
	// Upstreams are the base URLs that the handler's clients may name in the header Belay-Upstream.
	// A request that comes through [Gateway.RoundTrip] may go anywhere.
	Upstreams []string
	// Transport sends the requests that leave the process. It must not retry. By default, model
	// requests use Belay's own transport, and all others [http.DefaultTransport].
	Transport http.RoundTripper
}

// Gateway journals the model requests and tool calls of agents that know nothing of Belay. It is safe
// for concurrent use.
type Gateway struct {
	core    *core.Gateway
	outside http.RoundTripper
	// inside reaches server, which is the gateway behind connections in memory. So a stream, its abort
	// and a client that leaves all work as they do over a socket.
	inside *http.Transport
	server *http.Server
}

// New returns a gateway. The caller must call [Gateway.Close].
func New(config Config) (*Gateway, error) {
	settings, err := config.settings()
	if err != nil {
		return nil, err
	}
	g := &Gateway{outside: cmp.Or(config.Transport, http.DefaultTransport)}
	if g.core, err = core.New(settings); err != nil {
		return nil, err
	}
	listener := bufconn.Listen(32 << 10)
	g.inside = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return listener.DialContext(ctx) }}
	g.server = &http.Server{Handler: g.core}
	go func() { _ = g.server.Serve(listener) }()       // It ends only with Close.
	if settings.Agent.OnFailure == belay.FailureUndo { // A client of the handler may fail with no start to end.
		go g.core.Tend(nil)
	}
	return g, nil
}

func (c Config) settings() (core.Config, error) {
	settings := core.Config{Runtime: c.Runtime, Agent: cmp.Or(c.Agent, &belay.Agent{Name: "agent"}),
		Fallbacks: c.Fallbacks, ClientLimits: c.ClientLimits, ClientPrices: c.ClientPrices, Declared: map[string]*belay.Tool{}, ProgramKey: rand.Text()}
	if c.Runtime == nil {
		return settings, refuse.Usagef("the gateway has no runtime; set Config.Runtime to one from belay.New")
	}
	for _, tool := range c.Declared {
		if tool == nil || len(tool.Routes) > 0 || settings.Declared[tool.Name] != nil {
			return settings, refuse.Usagef("each declared tool needs a name of its own and no routes; put a tool with routes among the agent's")
		}
		if err := engine.ValidateDeclared(*tool); err != nil {
			return settings, err
		}
		settings.Declared[tool.Name] = tool
	}
	for _, upstream := range c.Upstreams {
		base, err := endpoint.ParseBase(upstream)
		if err != nil {
			return settings, refuse.Usagef("one of the upstreams is not valid; %w", err)
		}
		settings.Upstreams = append(settings.Upstreams, base)
	}
	if c.Transport != nil {
		settings.HTTPClient = &http.Client{Transport: c.Transport}
	}
	return settings, nil
}

// ServeHTTP serves the model requests, MCP calls and claims under /runs/ID. It authenticates nobody, so
// put it on loopback or behind a check of your own.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) { g.core.ServeHTTP(w, r) }

// Run calls fn as one start of a run. The model requests that fn sends through the gateway, with the
// context that it is given, belong to that run. If the run has been started before, they are answered
// from its journal as far as that goes. While another start of the run is at work, Run waits.
//
// The run succeeds or fails with fn. If it is paused, the error matches [*belay.PausedError], and fn
// is not called again until the pause is settled. The result is nil if fn was not called, or if its
// end could not be recorded.
//
// If fn returns [belay.Stop] and the agent has [belay.FailureUndo], the run is undone before Run returns.
// For a run that is being undone, Run carries that on in place of calling fn, and returns what [Gateway.Undo] does.
func (g *Gateway) Run(ctx context.Context, runID string, fn func(context.Context) error) (*belay.Result, error) {
	return g.RunJob(ctx, Job{RunID: runID}, fn)
}

// Job names a run, and says whose it is. The fields are as in [belay.Input].
type Job struct {
	RunID    string
	Scope    string
	Metadata map[string]string
}

// RunJob is [Gateway.Run] for a run that has a scope, such as a tenant, or metadata. Inside fn,
// [belay.CurrentRun] gives those of the run's first start.
func (g *Gateway) RunJob(ctx context.Context, job Job, fn func(context.Context) error) (*belay.Result, error) {
	s := &scope{runID: job.RunID, start: rand.Text()}
	return g.core.RunScope(ctx, belay.Input{RunID: job.RunID, Scope: job.Scope, Metadata: job.Metadata}, s.start, func(run route.RunInfo) error {
		defer s.over.Store(true)
		return fn(context.WithValue(engine.WithRunInfo(ctx, run), scopeKey{g}, s))
	})
}

// Close abandons the model requests in flight, and waits for the writes that the gateway is making and
// for the calls of [Gateway.Run] to return. It does not close the runtime's store.
func (g *Gateway) Close() error {
	g.core.Shutdown()
	g.inside.CloseIdleConnections()
	return g.server.Close()
}
