// Package gateway gives Belay's guarantees to an agent that knows nothing of it.
//
// The agent keeps its own loop, and sends its model requests and tool calls here.
// The gateway finds each one's place in the run's journal, and either answers from
// there or has the one executor make the step. It holds a run's lease only while it
// has a request for it, so any number of gateways can share a store.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/door"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/journal"
)

const (
	runHeader = "Belay-Run-Id"
	maxBody   = 32 << 20
	// maxFolds is how many runs' states are kept between their requests.
	maxFolds = 256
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
	OpenAIBaseURL, AnthropicBaseURL string
	// Program is the id of the only run to serve. Only [Gateway.End] ends that run.
	Program string
}

// Gateway is an [http.Handler]. It authenticates nobody.
type Gateway struct {
	Config
	engine    door.Engine
	store     journal.Store
	upstreams *upstreams
	catalog   *catalog
	mux       *http.ServeMux
	// heardMCP is set once a client has used the MCP endpoint.
	heardMCP atomic.Bool
	trace    atomic.Pointer[programTrace]

	// ctx is that of the work, which outlasts the request that began it.
	ctx  context.Context
	stop context.CancelCauseFunc

	mu    sync.Mutex
	runs  map[string]*tenure
	folds *lru.Cache[string, fold]
	busy  sync.WaitGroup
}

var errShutdown = errors.New("the gateway is shutting down")

// New returns a gateway.
func New(config Config) (*Gateway, error) {
	engine, err := door.Of(config.Runtime, config.Agent)
	if err != nil {
		return nil, err
	}
	if config.Program != "" {
		if err := engine.CheckID(config.Program); err != nil {
			return nil, err
		}
	}
	g := &Gateway{Config: config, engine: engine, store: engine.Shared().Store, runs: map[string]*tenure{}, mux: http.NewServeMux()}
	if g.upstreams, err = newUpstreams(config); err != nil {
		return nil, err
	}
	g.folds, _ = lru.New[string, fold](maxFolds)
	g.ctx, g.stop = context.WithCancelCause(context.Background())
	g.catalog = &catalog{ctx: g.ctx}

	mcp := g.mcpHandler()
	for _, prefix := range []string{"", "/runs/{run}"} {
		for _, d := range []wire.Dialect{chat.Dialect, responses.Dialect, anthropic.Dialect} {
			// Clients disagree on whether a base URL ends in /v1.
			for _, version := range []string{"", "/v1", "/v1/v1"} {
				g.handle("POST "+prefix+version+d.Path(), func(w http.ResponseWriter, r *http.Request, runID string) { g.relay(w, r, d, runID) })
			}
		}
		g.handle(prefix+"/v1/{rest...}", g.passThrough)
		g.handle(prefix+"/mcp", mcp)
		g.handle(prefix+"/mcp/{$}", mcp)
		g.handle("POST "+prefix+"/claim", g.claim)
		g.handle("POST "+prefix+"/report", g.report)
	}
	g.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		WriteError(w, r, http.StatusNotFound, "nothing is served here; a base URL looks like /runs/ID/v1, and an MCP URL like /runs/ID/mcp")
	})
	return g, nil
}

// ServeHTTP implements [http.Handler].
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) { g.mux.ServeHTTP(w, r) }

// handle gives a handler the request's run id, which is empty if it names none.
func (g *Gateway) handle(pattern string, handler func(http.ResponseWriter, *http.Request, string)) {
	g.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		inPath, inHeader := r.PathValue("run"), r.Header.Get(runHeader)
		runID := cmp.Or(inPath, inHeader, g.Program)
		var err error
		switch {
		case inHeader != "" && inHeader != runID:
			err = fmt.Errorf("the path and the header %s name different runs; send one of them", runHeader)
		case g.Program != "" && runID != g.Program:
			err = fmt.Errorf("this gateway serves only run %q", g.Program)
		case runID != "":
			err = g.engine.CheckID(runID)
		}
		switch {
		case err != nil:
			WriteError(w, r, http.StatusBadRequest, err.Error())
		case r.ContentLength > maxBody:
			tooLarge(w, r)
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxBody)
			handler(w, r.WithContext(tracecontext.FromHeader(g.UnderProgram(r.Context()), r.Header)), runID)
		}
	})
}

// Shutdown abandons model requests and reads, and waits for writes in flight.
func (g *Gateway) Shutdown() {
	g.mu.Lock()
	g.stop(errShutdown)
	g.mu.Unlock()
	g.busy.Wait()
}

// readBody answers the request itself if it cannot.
func readBody(w http.ResponseWriter, r *http.Request) (string, bool) {
	var body strings.Builder
	body.Grow(int(min(max(r.ContentLength, 0), 1<<20)))
	_, err := io.Copy(&body, r.Body)
	switch _, over := errors.AsType[*http.MaxBytesError](err); {
	case over:
		tooLarge(w, r)
	case err != nil:
		WriteError(w, r, http.StatusBadRequest, "the request's body cannot be read: "+err.Error())
	}
	return body.String(), err == nil
}

func tooLarge(w http.ResponseWriter, r *http.Request) {
	WriteError(w, r, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is larger than the limit of %d MiB; send less", maxBody>>20))
}
