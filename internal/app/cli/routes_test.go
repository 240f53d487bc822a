package cli

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
)

// serveMCP prints its address, and then a line for each call of its one tool.
func serveMCP() {
	server := mcp.NewServer(&mcp.Implementation{Name: "pay"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "charge", Description: "Charges a service."},
		func(_ context.Context, _ *mcp.CallToolRequest, in struct {
			Service string `json:"service"`
		}) (*mcp.CallToolResult, any, error) {
			fmt.Println("charged", in.Service)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "by MCP"}}}, nil, nil
		})
	fmt.Println(httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)).URL)
	select {}
}

func startMCP(t *testing.T) (server *process, config string) {
	f := newFolder(t)
	f.env = []string{roleVariable + "=mcp"}
	server = f.prepare().start()
	server.out.await(t, "\n")
	return server, fmt.Sprintf("mcpServers: {pay: {url: %q}}\n", strings.TrimSpace(server.out.String()))
}

func TestOneToolFinishesOverEachProtocolInTurn(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var ledger []string
	enter := func(protocol string) {
		mu.Lock()
		defer mu.Unlock()
		ledger = append(ledger, protocol)
	}
	mcpServer, config := startMCP(t)
	restServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		enter("REST")
		// A write on a pooled connection that the server is just closing would rightly be in doubt.
		w.Header().Set("Connection", "close")
		fmt.Fprint(w, "by REST")
	}))
	defer restServer.Close()

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	grpcServer := grpc.NewServer(grpc.UnaryInterceptor(func(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) {
		enter("gRPC")
		return &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_SERVING}, nil
	}))
	grpc_health_v1.RegisterHealthServer(grpcServer, health.NewServer())
	reflection.Register(grpcServer)
	go func() { _ = grpcServer.Serve(listener) }()
	defer grpcServer.Stop()

	clerk := a2asrv.AgentExecutorFunc(func(context.Context, *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
		return func(yield func(a2a.Event, error) bool) {
			enter("A2A")
			yield(a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart("by A2A")), nil)
		}
	})
	a2aURL := listen(t, a2asrv.NewJSONRPCHandler(a2asrv.NewHandler(clerk, a2asrv.WithLogger(slog.New(slog.DiscardHandler)))).ServeHTTP)

	var script []reply
	for _, service := range []string{"a", "b", "c", "d"} {
		script = append(script, reply{tool: "bill", arguments: `{"service":"` + service + `"}`})
	}
	model := newModel(t, append(script, done)...)
	model.before = func(n int) {
		switch n {
		case 1:
			_ = mcpServer.Process.Kill()
			_ = mcpServer.Wait()
		case 2:
			restServer.Close()
		case 3:
			grpcServer.GracefulStop()
		}
	}
	f := configured(t, model, config+fmt.Sprintf(`tools:
  bill:
    effect: write
    routes:
      - mcp: {server: pay, tool: charge}
      - http: {url: %q}
      - grpc: {address: %q, method: grpc.health.v1.Health/Check, plaintext: true}
      - a2a: {url: %q}
`, restServer.URL, listener.Addr(), a2aURL))
	wantExactly(t, f.belay(0, "run", "--run-id", "r", "Bill them.").out, "done\n")

	wantExactly(t, strings.Count(mcpServer.out.String(), "charged"), "1")
	wantExactly(t, ledger, "[REST gRPC A2A]")
	wantAbsent(t, model.lastRequest(), "refused")
	wantInOrder(t, f.belay(0, "show", "r").out,
		"1.0", "ok  mcp:pay/charge", "by MCP",
		"2.0", "transient (not run) → next route  mcp:pay/charge", "ok  POST "+restServer.URL, "by REST",
		"3.0", "transient (not run) → next route  POST", "ok  grpc", "SERVING",
		"4.0", "transient (not run) → next route  grpc", "ok  a2a", "by A2A")
}

func TestAMisspeltPolicyStopsTheRun(t *testing.T) {
	t.Parallel()
	server, config := startMCP(t)
	f := configured(t, newModel(t, reply{tool: "charge", arguments: `{"service":"a"}`}, done), config+"tools: {chrage: {approve: true}}")
	for _, args := range [][]string{{"run", "Charge it."}, {"doctor"}} {
		wantInOrder(t, f.belay(2, args...).err, "belay.yaml:4", "chrage", `did you mean "charge"`)
	}
	wantAbsent(t, server.out, "charged")
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	server, config := startMCP(t)
	pay, model := newService(t), newModel(t, done)
	f := configured(t, model, config+strings.Replace(pay.tool("effect: keyed"), "charge", "refund", 1))
	wantInOrder(t, f.belay(0, "doctor").out, "ok", "store", "ok", "model", "ok", "server", "ok", "route",
		"refund", "keyed (stated in the configuration)", pay.url, "same key",
		"charge", "write (the default; the annotations of pay are not trusted)", "mcp:pay/charge", "pauses for a person")
	pay.wantCharges(t, 0)
	wantExactly(t, len(model.requests), "0")

	_ = server.Process.Kill()
	wantAbsent(t, server.exits(-1).out, "charged")
	wantInOrder(t, f.belay(1, "doctor", "--json").out, `{"ok":false`, `"kind":"server","name":"pay","ok":false`, `"name":"refund"`)
}
