package mcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/mcp"
)

// TestMain lets the test binary stand in for a server's program.
func TestMain(m *testing.M) {
	switch mode := os.Getenv("TEST_SERVER"); mode {
	case "":
		os.Setenv("PARENT_API_KEY", "parents-own")
		os.Setenv("npm_config__authToken", "parents-own")
		os.Setenv("npm_config_color", "false")
		os.Exit(m.Run())
	case "broken":
		fmt.Fprintln(os.Stderr, strings.Repeat("noise\n", 5000)+"bad token "+os.Getenv("PAY_TOKEN"))
		os.Exit(3)
	case "idle":
		time.Sleep(time.Minute)
	default:
		fmt.Println("Server listening\n{\"level\":\"info\"}")
		server := newPayments(ledger(os.Getenv("TEST_LEDGER")))
		if mode == "stateless" {
			server.AddReceivingMiddleware(refuseInitialize)
		}
		_ = server.Run(context.Background(), &sdk.StdioTransport{})
		if mode == "stubborn" {
			time.Sleep(time.Minute)
		}
	}
}

func refuseInitialize(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
		if method == "initialize" {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "only 2026-07-28"}
		}
		return next(ctx, method, req)
	}
}

// ledger is a file in which a server notes each call that reaches it.
type ledger string

func (l ledger) note(entry string) {
	file, err := os.OpenFile(string(l), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		defer file.Close()
		fmt.Fprintln(file, entry)
	}
}

func (l ledger) count(entry string) int {
	text, _ := os.ReadFile(string(l))
	return strings.Count(string(text), entry+"\n")
}

// eventually waits for something that happens in another process.
func eventually(ctx context.Context, happened func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for !happened() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(2 * time.Millisecond):
		}
	}
	return true
}

func (l ledger) await(t *testing.T, entry string) {
	t.Helper()
	if !eventually(t.Context(), func() bool { return l.count(entry) > 0 }) {
		t.Fatalf("%s never reached the server", entry)
	}
}

func text(s string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: s}}}
}

func newPayments(calls ledger) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "pay", Version: "1"}, &sdk.ServerOptions{PageSize: 4})
	add := func(name string, hints *sdk.ToolAnnotations, run func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult) {
		tool := &sdk.Tool{Name: name, Annotations: hints, InputSchema: json.RawMessage(schema)}
		server.AddTool(tool, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			calls.note(name)
			return run(ctx, req), nil
		})
	}
	echo := func(_ context.Context, req *sdk.CallToolRequest) *sdk.CallToolResult {
		return &sdk.CallToolResult{StructuredContent: req.Params.Arguments}
	}
	add("charge", nil, echo)
	add("ledger.read", &sdk.ToolAnnotations{ReadOnlyHint: true}, echo)
	add("set", &sdk.ToolAnnotations{IdempotentHint: true}, echo)
	add("hold", nil, func(ctx context.Context, _ *sdk.CallToolRequest) *sdk.CallToolResult {
		eventually(ctx, func() bool { return calls.count("release") > 0 })
		return text("released")
	})
	add("decline", nil, func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult {
		result := text("the card was declined")
		result.IsError = true
		return result
	})
	add("flood", nil, func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult {
		return text(strings.Repeat("x", httpx.MaxBody+1<<16))
	})
	add("grow", nil, func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult {
		add("refund", nil, echo)
		return text("grown")
	})
	add("ask", nil, func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult {
		return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{}}
	})
	add("revision", nil, func(_ context.Context, req *sdk.CallToolRequest) *sdk.CallToolResult {
		return text(req.Session.InitializeParams().ProtocolVersion)
	})
	add("environment", nil, func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult {
		return text(strings.Join(os.Environ(), "\n"))
	})
	add("pid", nil, func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult {
		return text(fmt.Sprint(os.Getpid()))
	})
	add("spawn", nil, func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult {
		child := exec.Command(os.Args[0])
		child.Env, child.Stdout, child.Stderr = []string{"TEST_SERVER=idle"}, os.Stdout, os.Stderr
		if err := child.Start(); err != nil {
			return text(err.Error())
		}
		return text(fmt.Sprint(child.Process.Pid))
	})
	return server
}

const schema = `{"type":"object","properties":{"z":{"type":"integer","maximum":12345678901234567890},"account":{"type":"string","x-mcp-header":"Account"}}}`

// fixture is a client and the server behind it.
type fixture struct {
	*mcp.Server
	calls ledger
	// crash ends the server abruptly. A new one takes its place.
	crash func()
}

var transports = []string{"stdio", "stdio stateless", "http", "http json", "http stateless", "sse"}

func eachTransport(t *testing.T, test func(*testing.T, string, *fixture)) {
	t.Helper()
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			test(t, transport, newFixture(t, transport))
		})
	}
}

func newFixture(t *testing.T, transport string) *fixture {
	t.Helper()
	f := &fixture{calls: ledger(filepath.Join(t.TempDir(), "ledger"))}
	if mode, ok := strings.CutPrefix(transport, "stdio"); ok {
		config := program("serve")
		if mode != "" {
			config = program(mode[1:])
		}
		config.Env["TEST_LEDGER"] = string(f.calls)
		f.Server = connect(t, config)
		return f
	}
	site := serve(t, func() http.Handler {
		server := newPayments(f.calls)
		get := func(*http.Request) *sdk.Server { return server }
		if transport == "sse" {
			return sdk.NewSSEHandler(get, nil)
		}
		return sdk.NewStreamableHTTPHandler(get, &sdk.StreamableHTTPOptions{
			Stateless: transport == "http stateless", JSONResponse: transport == "http json",
		})
	})
	f.crash = site.restart
	f.Server = connect(t, mcp.Config{URL: site.url, SSE: transport == "sse", HTTPClient: site.client})
	return f
}

func program(mode string) mcp.Config {
	return mcp.Config{Command: os.Args[0], Env: map[string]string{"TEST_SERVER": mode, "GORACE": "atexit_sleep_ms=0"}}
}

func connect(t *testing.T, config mcp.Config) *mcp.Server {
	t.Helper()
	config.Name = "pay"
	server, err := mcp.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	return server
}

// site is an HTTP server that can lose its connections and state, but keeps its
// port.
type site struct {
	url    string
	client *http.Client
	build  func() http.Handler

	mu      sync.Mutex
	handler http.Handler
	conns   []net.Conn
}

func serve(t *testing.T, build func() http.Handler) *site {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &site{url: "http://" + listener.Addr().String() + "/mcp", build: build, handler: build()}
	s.client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	server := &http.Server{Handler: s, ReadHeaderTimeout: time.Minute, ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.conns = append(s.conns, conn)
		return ctx
	}}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return s
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	handler := s.handler
	s.mu.Unlock()
	handler.ServeHTTP(w, r)
}

func (s *site) restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = s.build()
	for _, conn := range s.conns {
		conn.Close()
	}
}

func succeed(t *testing.T, f *fixture, tool string) string {
	t.Helper()
	result, err := f.Route(tool).Call(t.Context(), route.Call{})
	if err != nil {
		t.Fatalf("%s: %v", tool, err)
	}
	return result.Text
}

// begin starts a call, and returns where its error will be.
func begin(ctx context.Context, r route.Route) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := r.Call(ctx, route.Call{})
		done <- err
	}()
	return done
}

const unknown, notRun = false, true

func wantFailure(t *testing.T, err error, class failure.Class, wantNotRun bool, mentions ...string) failure.Error {
	t.Helper()
	failed, ok := errors.AsType[*failure.Error](err)
	if !ok {
		t.Fatalf("error = %v, want a failure", err)
	}
	if failed.Class != class || failed.NotRun != wantNotRun {
		t.Fatalf("%s, not run = %v; want %s, %v: %v", failed.Class, failed.NotRun, class, wantNotRun, failed)
	}
	for _, mention := range mentions {
		if !strings.Contains(failed.Error(), mention) {
			t.Errorf("%q does not mention %q", failed, mention)
		}
	}
	return *failed
}
