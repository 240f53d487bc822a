//go:build unix

package cli

import (
	"context"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
)

const (
	callerSpan   = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	otherSpan    = "00-11111111111111111111111111111111-2222222222222222-01"
	collectorKey = "k3y-of-the-collector"
	withContent  = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"

	chatSpan, chargeSpan, runSpan = "chat scripted", "execute_tool charge", "invoke_agent billing"
)

func TestSpansReachACollectorOverEachProtocol(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			c, model := newCollector(t, protocol), newModel(t, reply{status: 503}, charge, done)
			f := configured(t, model, "name: billing\n"+newService(t).tool(""))
			f.env = c.envWith("OTEL_EXPORTER_OTLP_HEADERS=x-key="+collectorKey, "OTEL_RESOURCE_ATTRIBUTES=team=pay", "TRACEPARENT="+callerSpan)
			wantExactly(t, f.belay(0, "run", "-q", "--run-id", "r", "Charge it.").err, "")

			spans := c.received(chatSpan, chargeSpan, chatSpan, runSpan)
			wantExactly(t, parentOf(spans[3]), callerSpan)
			for _, step := range spans[:3] {
				wantExactly(t, parentOf(step), idOf(spans[3]))
			}
			wantExactly(t, spans[0].Kind, tracepb.Span_SPAN_KIND_CLIENT.String())
			wantInOrder(t, spelled(spans[0].Attributes), "belay.run.id=r", "gen_ai.provider.name=openai", "gen_ai.request.model=scripted",
				"finish_reasons=[tool_call]", "server.address=127.0.0.1 server.port="+strings.TrimPrefix(model.url, "http://127.0.0.1:"))
			wantInOrder(t, spelled(spans[0].Events[0].Attributes), "class=transient", "decision=retry", "number=1")
			wantInOrder(t, spelled(spans[1].Attributes), "gen_ai.tool.call.id=c1")
			wantInOrder(t, c.lastResource(), "service.name=belay ", "team=pay")
			wantInOrder(t, c.wire, "x-key=["+collectorKey+"]")
			for _, content := range []string{"Charge it", "invoice", "rcpt-1", "not now"} {
				wantAbsent(t, c.wire, content)
			}

			f.env = append(f.env, withContent, "OTEL_SERVICE_NAME=payments")
			f.belay(0, "run", "Use "+collectorKey)
			spans = c.received(chatSpan, chargeSpan, chatSpan, runSpan, chatSpan, runSpan)
			wantInOrder(t, c.lastResource(), "service.name=payments")
			wantInOrder(t, spelled(spans[5].Attributes), "gen_ai.input.messages=[{parts=[{content=Use ", " type=text}] role=user}]",
				"gen_ai.output.messages=[{finish_reason=stop parts=[{content=done type=text}] role=assistant}]")
			wantAbsent(t, spelled(spans[5].Attributes), collectorKey)
		})
	}
}

// overheard is the trace context that services were sent, a line for each request.
type overheard struct{ *transcript }

func (o overheard) note(service string, get func(field string) string) {
	fmt.Fprintln(o, service, get("traceparent"), get("tracestate"), get("baggage"))
}

func (o overheard) before(t *testing.T, service string, next http.Handler) string {
	return listen(t, func(w http.ResponseWriter, r *http.Request) {
		o.note(service, r.Header.Get)
		next.ServeHTTP(w, r)
	})
}

// model returns m behind a listener.
func (o overheard) model(t *testing.T, m *scriptedModel) *scriptedModel {
	target, _ := url.Parse(m.url)
	return &scriptedModel{url: o.before(t, "model", httputil.NewSingleHostReverseProxy(target))}
}

// tools starts a server of each protocol, and returns the configuration of a tool on each.
func (o overheard) tools(t *testing.T) string {
	mcpServer := mcp.NewServer(&mcp.Implementation{Name: "pay"}, nil)
	mcp.AddTool(mcpServer, &mcp.Tool{Name: "mcp"}, func(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		o.note("mcp", call.Extra.Header.Get)
		o.note("_meta", func(field string) string { value, _ := call.Params.Meta[field].(string); return value })
		return new(mcp.CallToolResult), nil, nil
	})
	grpcServer := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, in any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		o.note("grpc", func(field string) string { return strings.Join(metadata.ValueFromIncomingContext(ctx, field), ",") })
		return next(ctx, in)
	}))
	grpc_health_v1.RegisterHealthServer(grpcServer, health.NewServer())
	reflection.Register(grpcServer)
	agent := a2asrv.NewHandler(a2asrv.AgentExecutorFunc(func(context.Context, *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
		return func(yield func(a2a.Event, error) bool) {
			yield(a2a.NewMessage(a2a.MessageRoleAgent, a2a.NewTextPart("ok")), nil)
		}
	}), a2asrv.WithLogger(slog.New(slog.DiscardHandler)))
	empty := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

	return fmt.Sprintf(`name: billing
mcpServers: {pay: {url: %q}}
tools:
  rest: {routes: [{http: {url: %q}}]}
  fixed: {routes: [{http: {url: %q, headers: {traceparent: %s}}}]}
  grpc: {routes: [{grpc: {address: %q, method: grpc.health.v1.Health/Check, plaintext: true}}]}
  a2a: {routes: [{a2a: {url: %q}}]}
  command: {routes: [{command: [sh, -c, 'echo "command $TRACEPARENT $TRACESTATE $BAGGAGE"']}]}
`, listen(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return mcpServer }, nil).ServeHTTP),
		o.before(t, "rest", empty), o.before(t, "fixed", empty), otherSpan, serveGRPC(t, grpcServer), o.before(t, "a2a", a2asrv.NewJSONRPCHandler(agent)))
}

func TestEachServiceIsToldOfItsSpan(t *testing.T) {
	t.Parallel()
	var script []reply
	var names []string
	for _, tool := range []string{"rest", "fixed", "grpc", "a2a", "mcp", "command"} {
		script, names = append(script, reply{tool: tool, arguments: "{}"}), append(names, chatSpan, "execute_tool "+tool)
	}
	script = append(script, done)
	c, heard, model := newCollector(t, "http/protobuf"), overheard{newTranscript()}, newModel(t, append(script, script...)...)
	f := configured(t, heard.model(t, model), heard.tools(t))

	f.belay(0, "run", "Call them.")
	wantAbsent(t, strings.Replace(heard.String(), otherSpan, "", 1)+model.lastRequest(), "00-")

	f.env = c.envWith("TRACEPARENT="+callerSpan, "TRACESTATE=a=1", "BAGGAGE=team=pay")
	f.belay(0, "run", "Call them.")
	spans := c.received(append(names, chatSpan, runSpan)...)
	told := func(service string, span int) string { return service + " " + idOf(spans[span]) + " a=1 team=pay" }
	wantInOrder(t, heard, told("model", 0), told("rest", 1), "fixed "+otherSpan+"  team=pay", told("grpc", 5), told("a2a", 7), told("mcp", 9), told("_meta", 9))
	wantInOrder(t, model.lastRequest(), told("command", 11))
}

func TestARunThatWasKilledIsLinkedToByItsRest(t *testing.T) {
	t.Parallel()
	c, pay := newCollector(t, "grpc"), newSlowService(t)
	f := configured(t, newModel(t, charge, done), "name: billing\n"+pay.tool("effect: keyed"))
	f.env = c.env
	p := f.prepare("run", "--run-id", "r", "Charge it.").start()
	pay.awaitCharge(t)
	c.wire.await(t, chatSpan)
	_ = p.Process.Kill()
	p.exits(-1)
	close(pay.release)
	f.belay(0, "resume", "r")

	spans := c.received(chatSpan, chargeSpan, chatSpan, runSpan)
	wantExactly(t, linksOf(spans[3]), parentOf(spans[0]))
	wantInOrder(t, spelled(spans[3].Attributes), "belay.run.crashes=1", "belay.status=succeeded")
	wantInOrder(t, spelled(spans[1].Events[0].Attributes), "belay.attempt.number=2")
}

func TestTheGatewayWorksUnderItsCallersSpans(t *testing.T) {
	t.Parallel()
	c, heard := newCollector(t, "http/protobuf"), overheard{newTranscript()}
	f := configured(t, heard.model(t, newModel(t, charge)), newService(t).tool("effect: read"))
	f.env = c.envWith("TRACEPARENT=" + otherSpan) // A server belongs to no caller's trace.
	s := f.serve()
	withMeta := strings.Replace(callCharge, `"name"`, `"_meta": {"traceparent": "`+otherSpan+`"}, "name"`, 1)
	wantInOrder(t, fetch(t, s.url+"/runs/r/v1/chat/completions", askCharge, "Traceparent: "+callerSpan), "200")
	wantInOrder(t, fetch(t, s.url+"/runs/r/mcp", withMeta, "Traceparent: "+callerSpan), "rcpt-1")
	wantInOrder(t, fetch(t, s.url+"/mcp", callCharge, "Traceparent: "+callerSpan), "rcpt-1")
	wantInOrder(t, fetch(t, s.url+"/v1/chat/completions", askCharge, "Traceparent: nonsense"), "200")
	_ = s.Process.Signal(syscall.SIGTERM)
	s.exits(0)

	spans := c.received(chatSpan, chargeSpan, chargeSpan, chatSpan)
	for i, parent := range []string{callerSpan, otherSpan, callerSpan, traceparent(spans[3].TraceId, nil)} {
		wantExactly(t, parentOf(spans[i]), parent)
	}
	wantExactly(t, linksOf(spans[0])+linksOf(spans[1]), idOf(spans[0]))
	wantInOrder(t, heard, "model "+idOf(spans[0]), "model "+idOf(spans[3]))
}

func TestAClaimedCallHasOneSpan(t *testing.T) {
	t.Parallel()
	c, f := newCollector(t, "grpc"), configured(t, newModel(t, charge), "")
	f.env = c.env
	s := f.serve()
	wantInOrder(t, fetch(t, s.url+"/runs/r/v1/chat/completions", askCharge), "200")
	wantInOrder(t, fetch(t, s.url+"/runs/r/claim", `{"tool": "charge", "effect": "write", "arguments": {"invoice": "17"}}`), `"run"`)
	wantInOrder(t, fetch(t, s.url+"/runs/r/report", `{"step": "1.0", "attempt": 1, "result": "paid"}`), "200")
	_ = s.Process.Signal(syscall.SIGTERM)
	s.exits(0)

	spans := c.received(chatSpan, chargeSpan)
	wantExactly(t, linksOf(spans[1]), idOf(spans[0]))
	wantInOrder(t, spelled(spans[1].Attributes), "belay.status=succeeded", "belay.step.attempts=1")
}

func TestExecHoldsItsProgramsStepsTogether(t *testing.T) {
	t.Parallel()
	c, heard := newCollector(t, "http/protobuf"), overheard{newTranscript()}
	f := withProvider(t, heard.model(t, newModel(t, charge, done)).url)
	f.write("belay.yaml", "name: billing\n")
	f.env = append(f.env, c.envWith("TRACEPARENT="+callerSpan, withContent)...)
	p := f.prepare("exec", "--run-id", "r", "--", "sh", "-c", `echo "$BELAY_URL $TRACEPARENT"; read line`)
	p.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin, _ := p.StdinPipe()
	p.start().out.await(t, "\n")
	base, given, _ := strings.Cut(strings.TrimSpace(p.out.String()), " ")

	wantInOrder(t, fetch(t, base+"/v1/chat/completions", askCharge, "Traceparent: "+given), "200")
	wantInOrder(t, fetch(t, base+"/v1/chat/completions", strings.Replace(askCharge, `"Charge it."}`, `"Charge it."},
		{"role": "assistant", "tool_calls": [{"id": "c0", "type": "function", "function": {"name": "charge", "arguments": "{}"}}]},
		{"role": "tool", "tool_call_id": "c0", "content": "paid"}`, 1)), "done")
	fmt.Fprintln(stdin)
	p.exits(0)

	spans := c.received(chatSpan, chargeSpan, chatSpan, runSpan)
	wantExactly(t, []string{idOf(spans[3]), parentOf(spans[3]), linksOf(spans[3])}, fmt.Sprint([]string{given, callerSpan, ""}))
	for _, step := range spans[:3] {
		wantExactly(t, parentOf(step)+linksOf(step), given)
	}
	wantInOrder(t, heard, "model "+idOf(spans[0]))
	wantInOrder(t, spelled(spans[2].Attributes), "content=Charge it.", "role=user", "arguments={invoice=17} id=c0 name=charge", "response=paid", "content=done")
	wantInOrder(t, spelled(spans[3].Attributes), "belay.status=succeeded")
}

func TestNoTroubleWithTracingStopsARun(t *testing.T) {
	t.Parallel()
	silent := listen(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	hostile := listen(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "\x1b[2J\nbad key "+r.Header.Get("X-Key"), http.StatusUnauthorized)
	})
	for name, c := range map[string]struct {
		env   string
		spans int
		want  string
	}{
		"a silent collector":  {"OTEL_EXPORTER_OTLP_ENDPOINT=" + silent, 0, "did not take the last spans within 2s"},
		"a hostile collector": {"OTEL_EXPORTER_OTLP_ENDPOINT=" + hostile, 0, "bad key"},
		"a bad sampler":       {"OTEL_TRACES_SAMPLER=dice", 2, "check OTEL_TRACES_SAMPLER"},
		"a bad header":        {"OTEL_EXPORTER_OTLP_TRACES_HEADERS=" + collectorKey, 2, "OTEL_EXPORTER_OTLP_TRACES_HEADERS"},
		"a bad attribute":     {"OTEL_RESOURCE_ATTRIBUTES=team", 2, "check OTEL_RESOURCE_ATTRIBUTES"},
		"a bad delay":         {"OTEL_BSP_SCHEDULE_DELAY=soon", 2, "OTEL_BSP_SCHEDULE_DELAY"},
		"a huge queue":        {"OTEL_BSP_MAX_QUEUE_SIZE=999999999999999", 2, "over the limit"},
		"a bad parent":        {"TRACEPARENT=nonsense", 2, ""},
		"no sampling":         {"OTEL_TRACES_SAMPLER=always_off", 0, ""},
		"no SDK":              {"OTEL_SDK_DISABLED=true", 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			receiver, f := newCollector(t, "http/protobuf"), configured(t, newModel(t, done), "name: billing\n")
			f.env = receiver.envWith("OTEL_EXPORTER_OTLP_HEADERS=x-key="+collectorKey, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1", c.env)
			p := f.belay(0, "run", "-q", "--run-id", "r", "Hello.")
			wantExactly(t, p.out, "done\n")
			receiver.received([]string{chatSpan, runSpan}[:c.spans]...)
			wantInOrder(t, p.err, c.want)
			wantExactly(t, strings.Count(p.err.String(), "\n"), fmt.Sprint(min(len(c.want), 1)))
			wantAbsent(t, p.err, "\x1b")
			wantAbsent(t, p.err, collectorKey)
		})
	}
}
