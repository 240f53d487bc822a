package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

// recorded is the spans of a rig's runs.
type recorded struct {
	*tracetest.SpanRecorder
	r *rig
}

func (r *rig) traced(content bool) recorded {
	recorder := tracetest.NewSpanRecorder()
	r.config.Tracing = belay.Tracing{Provider: sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)), Content: content}
	r.restart()
	r.Cleanup(func() { r.equal("spans left open", len(recorder.Started())-len(recorder.Ended()), 0) })
	return recorded{recorder, r}
}

// tree has a line for each span, in the order of their starts, with its status and
// any error.type.
func (s recorded) tree() (lines []string) {
	indent := map[trace.SpanID]string{}
	for _, span := range s.Started() {
		lead := indent[span.Parent().SpanID()]
		indent[span.SpanContext().SpanID()] = lead + "  "
		attrs := attributesOf(span.Attributes())
		s.r.equal(span.Name()+" has the status of an error", span.Status().Code == codes.Error, attrs["error.type"] != nil)
		line := fmt.Sprint(lead, span.Name(), ": ", attrs["belay.status"])
		if kind := attrs["error.type"]; kind != nil {
			line += fmt.Sprint(" ", kind)
		}
		lines = append(lines, line)
	}
	return lines
}

func (s recorded) attributes(n int) args { return attributesOf(s.Started()[n].Attributes()) }

func (s recorded) events(n int) (events []args) {
	for _, e := range s.Started()[n].Events() {
		events = append(events, attributesOf(e.Attributes))
	}
	return events
}

// text is all that an exporter would be given.
func (s recorded) text() string {
	text, err := json.Marshal(tracetest.SpanStubsFromReadOnlySpans(s.Ended()))
	s.r.ok(err)
	return string(text)
}

func attributesOf(attrs []attribute.KeyValue) args {
	values := args{}
	for _, kv := range attrs {
		values[string(kv.Key)] = plainValue(kv.Value)
	}
	return values
}

func plainValue(v attribute.Value) any {
	switch v.Type() {
	case attribute.MAP:
		return attributesOf(v.AsMap())
	case attribute.SLICE:
		var items []any
		for _, item := range v.AsSlice() {
			items = append(items, plainValue(item))
		}
		return items
	case attribute.INT64:
		return int(v.AsInt64())
	case attribute.EMPTY:
		return nil
	}
	return v.AsInterface()
}

// hosted gives a scripted model the description of a real one.
type hosted struct {
	*belaytest.Model
	info model.Info
}

func (m hosted) Info() model.Info { return m.info }

func TestSpansFollowTheConventions(t *testing.T) {
	scenario(t, func(r *rig) {
		spans := r.traced(false)
		r.in.Session = "s1"
		asked := belaytest.Reply{Calls: []model.Call{{ID: "toolu_7", Name: "charge", Arguments: `{}`}}}
		agent := agentOf(hosted{script(belaytest.Failure(failure.Quota)), model.Info{ID: "a", Provider: "openai", Model: "first", Address: "a.example:1"}},
			new(service).tool("charge", belay.Keyed, belaytest.Throttled(time.Second)))
		agent.Models = append(agent.Models, hosted{turns(asked, done), model.Info{ID: "b", Provider: "gemini", Model: "second", Address: "b.example:443"}})
		r.run(agent, belay.StatusSucceeded)

		r.equal("spans", spans.tree(), []string{
			"invoke_agent billing: succeeded", "  chat second: succeeded", "  execute_tool charge: succeeded", "  chat second: succeeded"})
		for i, kind := range []trace.SpanKind{trace.SpanKindInternal, trace.SpanKindClient, trace.SpanKindInternal} {
			r.equal("kind", spans.Started()[i].SpanKind(), kind)
		}
		r.equal("the run", spans.attributes(0), args{"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "billing",
			"gen_ai.conversation.id": "s1", "belay.run.id": "r1", "belay.run.try": 1, "belay.status": "succeeded"})
		r.equal("the request", spans.attributes(1), args{"gen_ai.operation.name": "chat", "gen_ai.agent.name": "billing",
			"gen_ai.conversation.id": "s1", "gen_ai.provider.name": "gcp.gemini", "gen_ai.request.model": "second", "gen_ai.request.stream": true,
			"server.address": "b.example", "server.port": 443, "gen_ai.response.finish_reasons": []string{"tool_call"},
			"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 5,
			"belay.run.id": "r1", "belay.step.id": "1", "belay.step.kind": "model", "belay.step.attempts": 2, "belay.route": "b", "belay.status": "succeeded"})
		r.equal("its first decision", spans.events(1)[0]["belay.attempt.decision"], "next_route")
		route := agent.Tools[0].Routes[0].Info().ID
		r.equal("the call", spans.attributes(2), args{"gen_ai.operation.name": "execute_tool", "gen_ai.agent.name": "billing",
			"gen_ai.conversation.id": "s1", "gen_ai.tool.name": "charge", "gen_ai.tool.type": "function", "gen_ai.tool.call.id": "toolu_7",
			"belay.run.id": "r1", "belay.step.id": "1.0", "belay.step.kind": "tool", "belay.step.attempts": 2, "belay.route": route, "belay.status": "succeeded"})
		first := r.show().Steps[1].Attempts[0]
		r.equal("its attempts", spans.events(2), []args{
			{"belay.route": route, "belay.attempt.number": 1, "belay.attempt.duration_ms": 0, "belay.attempt.class": "rate_limited", "belay.attempt.rule": first.Rule,
				"belay.attempt.delivery": "not_run", "belay.attempt.decision": "retry", "belay.attempt.wait_ms": int(first.WaitMS)},
			{"belay.route": route, "belay.attempt.number": 2, "belay.attempt.duration_ms": 0, "belay.attempt.class": "ok"}})
	})
}

func TestSpansInventNoIDs(t *testing.T) {
	scenario(t, func(r *rig) {
		spans := r.traced(false)
		r.run(agentOf(turns(belaytest.Reply{Calls: []model.Call{{Name: "charge", Arguments: `{}`}}}, done), new(service).tool("charge", belay.Write)), belay.StatusSucceeded)
		r.lacks(spans.text(), "gen_ai.conversation.id", "gen_ai.tool.call.id", "server.address")
	})
}

func TestAPauseIsNoErrorAndTheRestLinksToIt(t *testing.T) {
	scenario(t, func(r *rig) {
		spans := r.traced(false)
		inner := agentOf(turns(charge, done).Named("small"), with(new(service).tool("charge", belay.Write), func(t *belay.Tool) { t.NeedsApproval = belay.Always }))
		inner.Name = "clerk"
		agent := agentOf(turns(call("clerk", args{"prompt": "Charge it."}), done), inner.Tool())
		r.ok(r.Approve(r.Context(), "r1", r.pending(agent, belay.PendingKind("approval")).Step))
		r.restart()
		r.run(agent, belay.StatusSucceeded)
		r.run(agent, belay.StatusSucceeded) // A stored result is no work.

		r.equal("spans", spans.tree(), []string{
			"invoke_agent billing: paused",
			"  chat scripted: succeeded",
			"  execute_tool clerk: paused",
			"    invoke_agent clerk: paused",
			"      chat small: succeeded",
			"      execute_tool charge: approval",
			"invoke_agent billing: succeeded",
			"  execute_tool clerk: succeeded",
			"    invoke_agent clerk: succeeded",
			"      execute_tool charge: succeeded",
			"      chat small: succeeded",
			"  chat scripted: succeeded",
		})
		r.equal("the inner call's agent", spans.attributes(5)["gen_ai.agent.name"], "clerk")
		before, links := spans.Started()[0], spans.Started()[6].Links()
		if len(before.Links()) != 0 || len(links) != 1 || !links[0].SpanContext.WithRemote(false).Equal(before.SpanContext()) {
			r.Errorf("the second part links to %+v, want %+v", links, before.SpanContext())
		}
	})
}

func TestSpansSayHowWorkFailed(t *testing.T) {
	scenario(t, func(r *rig) {
		spans := r.traced(false)
		agent := agentOf(script(call("made_up", args{}), charge, done, belaytest.Failure(failure.Refused), belaytest.Reply{Hang: true}),
			replying(classed(failure.Permanent)).tool("charge", belay.Write))
		agent.OutputGuardrails = []belay.Guardrail{func(context.Context, string) error { return errors.New("too short") }}
		r.run(agent, belay.StatusFailed)
		ctx, interrupt := context.WithCancel(r.Context())
		wait := r.background(ctx, r.Runtime, agent)
		interrupt()
		_, _ = wait()
		wait = r.background(r.Context(), r.Runtime, agent)
		r.ok(r.Cancel(r.Context(), "r1"))
		_, _ = wait()

		r.equal("spans", spans.tree(), []string{
			"invoke_agent billing: failed failed",
			"  chat scripted: succeeded",
			"  execute_tool: correction correction",
			"  chat scripted: succeeded",
			"  execute_tool charge: failed permanent",
			"  chat scripted: succeeded",
			"  belay.vet_answer: correction correction",
			"  chat scripted: failed refused",
			"invoke_agent billing: interrupted interrupted",
			"  chat scripted: interrupted interrupted",
			"invoke_agent billing: cancelled cancelled",
			"  chat scripted: cancelled cancelled",
		})
		r.equal("the refusal", spans.attributes(7)["gen_ai.response.finish_reasons"], []string{"content_filter"})
		r.equal("tries", []any{spans.attributes(0)["belay.run.try"], spans.attributes(8)["belay.run.try"], spans.attributes(10)["belay.run.try"]}, []any{1, 2, 2})
	})
}

const tracedSecret = "hunter2-hunter2"

// talkative runs an agent that says "private" and the secret wherever it can.
func talkative(r *rig, content bool) recorded {
	r.config.Secrets = []string{tracedSecret}
	spans := r.traced(content)
	said := "private " + tracedSecret
	r.in.Prompt = "prompt " + said
	tool := replying(&failure.Error{Class: failure.Transient, NotRun: true, Message: "error " + said}, `{"result":"`+said+`"}`).tool("charge", belay.Write)
	tool.Description, tool.Parameters = "description "+said, json.RawMessage(`{"type":"object"}`)
	asked := belaytest.Reply{Text: "answer " + said, Calls: []model.Call{{ID: "c1", Name: "charge",
		Arguments: `{"note":"private \u0068unter2-hunter2","cents":9007199254740993,"card":12345678901234567890123,"rate":0.25,"tags":[true,null]}`}}}
	agent := agentOf(script(asked, belaytest.Reply{Err: &failure.Error{Class: failure.Permanent, Message: "refusal " + said}}), tool)
	agent.Instructions = "instructions " + said
	r.run(agent, belay.StatusFailed)
	return spans
}

func TestSpansHoldNoContentByDefault(t *testing.T) {
	scenario(t, func(r *rig) {
		text := talkative(r, false).text()
		r.contains(text, "execute_tool charge", "transient")
		r.lacks(text, "private", "unter2", "9007199254740993")
	})
}

func TestContentIsMaskedAndStructured(t *testing.T) {
	scenario(t, func(r *rig) {
		spans := talkative(r, true)
		r.lacks(spans.text(), "unter2")
		said := strings.TrimPrefix(r.show().Prompt, "prompt ")
		text := func(kind string) args { return args{"type": "text", "content": kind + " " + said} }
		arguments := args{"note": said, "cents": 9007199254740993, "card": "12345678901234567890123", "rate": 0.25, "tags": []any{true, nil}}
		prompt := args{"role": "user", "parts": []any{text("prompt")}}
		answer := []any{text("answer"), args{"type": "tool_call", "id": "c1", "name": "charge", "arguments": arguments}}

		r.equal("the run's input", spans.attributes(0)["gen_ai.input.messages"], []any{prompt})
		r.equal("instructions", spans.attributes(1)["gen_ai.system_instructions"], []any{text("instructions")})
		r.equal("tools", spans.attributes(1)["gen_ai.tool.definitions"],
			[]any{args{"type": "function", "name": "charge", "description": "description " + said, "parameters": args{"type": "object"}}})
		r.equal("the answer", spans.attributes(1)["gen_ai.output.messages"], []any{args{"role": "assistant", "parts": answer, "finish_reason": "tool_call"}})
		r.equal("arguments", spans.attributes(2)["gen_ai.tool.call.arguments"], arguments)
		r.equal("the result", spans.attributes(2)["gen_ai.tool.call.result"], args{"result": said})
		r.equal("the error", spans.events(2)[0]["belay.attempt.error"], "error "+said)
		r.equal("the history", spans.attributes(3)["gen_ai.input.messages"], []any{prompt, args{"role": "assistant", "parts": answer},
			args{"role": "tool", "parts": []any{args{"type": "tool_call_response", "id": "c1", "response": args{"result": said}}}}})
		r.contains(spans.Started()[0].Status().Description, "refusal "+said)
	})
}

func TestContentIsBounded(t *testing.T) {
	scenario(t, func(r *rig) {
		spans := r.traced(true)
		var replies []belaytest.Reply
		for i := range 8 {
			replies = append(replies, call("read", args{"page": i}))
		}
		r.run(agentOf(turns(append(replies, done)...), replying(strings.Repeat("x", 40<<10)).tool("read", belay.Read)), belay.StatusSucceeded)
		history := fmt.Sprint(spans.attributes(len(spans.Started()) - 1)["gen_ai.input.messages"])
		if len(history) > 70<<10 {
			r.Errorf("the history takes %d bytes", len(history))
		}
		r.contains(history, "page:7", "cut from 40960 bytes")
		r.lacks(history, "page:0")
	})
}

func TestAToolWorksUnderItsSpan(t *testing.T) {
	scenario(t, func(r *rig) {
		spans := r.traced(false)
		provider := r.config.Tracing.Provider
		ctx, request := provider.Tracer("test").Start(r.Context(), "request")
		_, err := r.RunFlow(ctx, &belay.Agent{Name: "billing"}, r.in, func(ctx context.Context, flow *belay.Flow) (string, error) {
			return belay.Do(ctx, flow, belay.Task{Name: "charge", Effect: belay.Write}, 17, func(ctx context.Context, _ int) (string, error) {
				_, query := provider.Tracer("test").Start(ctx, "query")
				query.End()
				return "paid", nil
			})
		})
		r.ok(err)
		request.End()
		r.equal("spans", spans.tree(), []string{"request: <nil>", "  invoke_agent billing: succeeded", "    execute_tool charge: succeeded", "      query: <nil>"})
	})
}

// It is not parallel, so no other test sees the globals that it sets.
func TestTheLibraryNeitherSetsNorUsesGlobals(t *testing.T) {
	if _, untouched := otel.GetTracerProvider().Tracer("test").Start(t.Context(), "probe"); untouched.IsRecording() && globalSpans == nil ||
		len(otel.GetTextMapPropagator().Fields()) > 0 {
		t.Fatal("a provider or a propagator has been registered")
	}
	globalSpans = tracetest.NewSpanRecorder()
	provider, propagator, handler := sdk.NewTracerProvider(sdk.WithSpanProcessor(globalSpans)), otel.GetTextMapPropagator(), otel.GetErrorHandler()
	otel.SetTracerProvider(provider)
	var logged strings.Builder
	logger := slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(logger)

	for _, own := range []bool{false, true} {
		r := newRig(t, journal.NewMemory())
		if own {
			r.config.Logger = slog.New(slog.DiscardHandler)
			r.traced(true)
		}
		r.run(agentOf(turns(charge, done), replying(classed(failure.Permanent)).tool("charge", belay.Write)), belay.StatusSucceeded)
		r.equal("globals that were replaced", slices.Index([]bool{otel.GetTracerProvider() != provider, otel.GetTextMapPropagator() != propagator,
			otel.GetErrorHandler() != handler, slog.Default() != logger}, true), -1)
		r.equal("spans of the global provider", len(globalSpans.Started()), 0)
		r.equal("the default log", logged.String(), "")
	}
}

// globalSpans is nil until the test above has run once. A global provider cannot be unset.
var globalSpans *tracetest.SpanRecorder
