package mcp

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/semaphore"

	"github.com/belay/belay/failure"
)

const (
	// startTimeout leaves room for a first download by npx or uvx.
	startTimeout   = 3 * time.Minute
	connectTimeout = 30 * time.Second

	// statefulRevision is the last revision with an initialize request.
	statefulRevision = "2025-11-25"

	// allLogs is the lowest level of logging. Whoever is given the logs can filter them.
	allLogs = "debug"

	allSeats = math.MaxInt32
)

// session is one connection to a server, from its handshake to its end.
type session struct {
	server *Server

	// ready is closed once either client or failed is set.
	ready  chan struct{}
	client *sdk.ClientSession
	link   *tap
	failed *failure.Error

	// changes is raised whenever the tools may have changed, which makes the listing stale.
	changes atomic.Int64
	// listed holds the latest listing. Whoever takes it out may replace it.
	listed chan *listing
	// seats lets a call run alone, by taking all of them. Any other call takes one.
	seats   *semaphore.Weighted
	logging sync.Once
}

func newSession(server *Server) *session {
	c := &session{server: server, ready: make(chan struct{}), listed: make(chan *listing, 1), seats: semaphore.NewWeighted(allSeats)}
	c.listed <- nil
	return c
}

// run opens the session, and returns when nothing is left of it.
func (c *session) run() {
	ctx, cancel := context.WithCancel(c.server.life)
	defer cancel()
	open, limit := c.openURL, connectTimeout
	if c.server.endpoint == nil {
		open, limit = c.openCommand, startTimeout
	}
	// A deadline on ctx would also end the older transport's stream, which lasts as long as ctx.
	timer := time.AfterFunc(limit, cancel)
	c.failed = open(ctx)
	if !timer.Stop() {
		c.failed = c.server.notRun(failure.Transient, context.DeadlineExceeded,
			"did not answer within %v; check that it speaks MCP%s", limit, c.link.output())
	}
	if c.failed != nil {
		c.server.forget(c)
	}
	close(c.ready)
	if c.client == nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = c.link.Close() })
	_ = c.client.Wait() // each call in flight has been told why it ended
	c.server.forget(c)
	_ = c.client.Close()
}

func (c *session) stateless() bool {
	return c.client.InitializeResult().ProtocolVersion > statefulRevision
}

// askForLogs turns on the logs of a stateful server, which may send none until it is asked.
//
//nolint:staticcheck // Logs are deprecated, and servers still send them.
func (c *session) askForLogs(ctx context.Context) {
	c.logging.Do(func() {
		if !c.stateless() && c.about().Logging {
			ctx, cancel := context.WithTimeout(ctx, 4*closeTimeout)
			defer cancel()
			_ = c.client.SetLoggingLevel(ctx, &sdk.SetLoggingLevelParams{Level: allLogs}) // The call can do without.
		}
	})
}

// retire closes the session once its calls in flight have ended.
func (c *session) retire() {
	go func() { _ = c.client.Close() }()
}

// openCommand tries the older handshake first, because some older programs crash
// on a method that they don't know, and others never answer it.
func (c *session) openCommand(ctx context.Context) *failure.Error {
	s := c.server
	var failed *failure.Error
	for _, revision := range []string{statefulRevision, ""} {
		program, err := start(s.config)
		if err != nil {
			return s.notRun(failure.Permanent, err, "cannot be started: %v", err)
		}
		if failed = c.handshake(ctx, program, revision); failed == nil {
			return nil
		}
		if _, refused := errors.AsType[*jsonrpc.Error](failed); refused {
			continue
		}
		if ctx.Err() == nil && program.hungUp.Load() {
			return s.notRun(failure.Permanent, nil, "ended at its start (%v); check its command, args and env%s",
				program.cmd.ProcessState, c.link.output())
		}
		break
	}
	return c.unreached(failed)
}

// openURL follows one redirect within the origin, such as from /mcp to /mcp/.
func (c *session) openURL(ctx context.Context) *failure.Error {
	failed := c.dial(ctx, newEndpoint(c.server, c.server.endpoint))
	if moved, ok := errors.AsType[*movedError](failed); ok {
		failed = c.dial(ctx, newEndpoint(c.server, moved.to))
	}
	if failed == nil {
		return nil
	}
	return c.unreached(failed)
}

func (c *session) dial(ctx context.Context, to *endpoint) *failure.Error {
	if !c.server.config.SSE {
		return c.handshake(ctx, newStreamable(to, c.forgetTools), "")
	}
	link, err := to.openSSE(ctx)
	if err != nil {
		return lost(err)
	}
	return c.handshake(ctx, link, statefulRevision)
}

// handshake opens a session over link, or else closes it. An empty revision
// means the newest that both sides know.
func (c *session) handshake(ctx context.Context, link sdk.Connection, revision string) *failure.Error {
	capabilities := &sdk.ClientCapabilities{}
	if !c.server.config.NoElicitation {
		capabilities.Elicitation = &sdk.ElicitationCapabilities{Form: &sdk.FormElicitationCapabilities{}}
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "belay", Version: "1"}, &sdk.ClientOptions{
		Capabilities:   capabilities,
		MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true},
		// With a handler, the SDK subscribes to changes. The tap gets the notifications.
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) {},
	})
	client.AddSendingMiddleware(uncached)
	c.link = &tap{Connection: link, inbound: newInbound(link, c.forgetTools)}
	x := new(exchange)
	var err error
	if c.client, err = client.Connect(x.attach(ctx), c.link, &sdk.ClientSessionOptions{ProtocolVersion: revision}); err == nil {
		return nil
	}
	_ = link.Close()
	if _, failed := x.outcome(ctx, err); failed != nil {
		return failed
	}
	return lost(err)
}

// unreached rewords the failure of a request that came before any call.
func (c *session) unreached(cause *failure.Error) *failure.Error {
	failed := *cause
	failed.NotRun = true
	failed.Message = c.server.say("is unavailable: %v%s", cause, c.link.output())
	return &failed
}
