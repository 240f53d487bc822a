package step_test

import (
	"context"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/model"
)

// A stream is a reply of a model. Its items are chunks, errors, and silences of some duration.
type stream []any

// A provider is a model that gives its streams in order, and then repeats the last.
type provider struct {
	hosted   []string
	streams  []stream
	requests int
}

func (p *provider) Info() model.Info { return model.Info{ID: "m", HostedTools: p.hosted} }

func (p *provider) Stream(ctx context.Context, _ *model.Request) iter.Seq2[model.Chunk, error] {
	items := p.streams[min(p.requests, len(p.streams)-1)]
	p.requests++
	return func(yield func(model.Chunk, error) bool) {
		for _, item := range items {
			chunk, _ := item.(model.Chunk)
			err, _ := item.(error)
			if silence, ok := item.(time.Duration); ok {
				err = breaker.Sleep(ctx, silence)
			}
			if !yield(chunk, err) {
				return
			}
		}
	}
}

var usage = model.Usage{InputTokens: 10}

func says(parts ...model.Part) model.Chunk {
	return model.Chunk{Answer: &model.Answer{Parts: parts, Usage: usage}}
}

func call(id, name, arguments string) model.Part {
	return model.Part{Call: &model.Call{ID: id, Name: name, Arguments: arguments}}
}

// ask returns the spec of step 1 as a request to a model, whose hosted tool "mcp" can write. The
// text that a reader sees is added to shown, with "|" for a reset.
func (o *owner) ask(m model.Model, request *model.Request, shown *string) *step.Spec {
	return &step.Spec{ID: "1", Policy: decide.Policy{Retry: retry, Model: true}, Targets: o.ModelTargets([]model.Model{m}, step.Prompt{
		Request:     func(state.Step) *model.Request { return request },
		OnText:      func(text string) { *shown += text },
		OnReset:     func() { *shown += "|" },
		HostedWrite: func(tool string) bool { return tool == "mcp" },
	})}
}

func TestModelRequests(t *testing.T) {
	hello := stream{says(model.Part{Text: "hello"})}
	cut := stream{model.Chunk{Text: "hel", Usage: usage}, model.Chunk{}}
	mostCalls := slices.Repeat([]model.Part{call("", "pay", "{}")}, 256)
	fails := func(class failure.Class, status int) stream {
		return stream{&failure.Error{Class: class, Status: status, NotRun: true, Message: "no."}}
	}
	for _, rule := range []struct {
		name, hosted     string
		streams          []stream
		want, shown      string
		requests, tokens int
	}{
		{"an answer that comes whole is shown whole", "", []stream{hello}, "succeeded", "hello", 1, 10},
		{"text that was streamed is not shown again", "", []stream{{model.Chunk{Text: "hello"}, hello[0]}}, "succeeded", "hello", 1, 10},
		{"a secret is masked across chunks", "", []stream{{model.Chunk{Text: secret[:5]}, model.Chunk{Text: secret[5:] + " hunt"}, hello[0]}}, "succeeded", mask.Placeholder + " hunt", 1, 10},
		{"a stream without its end is reset, and its tokens count", "", []stream{cut, hello}, "succeeded", "hel|hello", 2, 20},
		{"so is one that breaks", "", []stream{{cut[0], lost.err}, hello}, "succeeded", "hel|hello", 2, 20},
		{"so is one that falls silent", "", []stream{{cut[0], time.Hour}}, "error: m failed 3 times (transient): the stream was silent for 9m0s", "hel|hel|hel|", 3, 30},
		{"a stream that keeps going is not silent", "", []stream{{5 * time.Minute, 270 * time.Second, hello[0]}}, "succeeded", "hello", 1, 10},
		{"a model may think in silence for minutes", "", []stream{{8 * time.Minute, hello[0]}}, "succeeded", "hello", 1, 10},
		{"an answer may have 256 calls", "", []stream{{says(mostCalls...)}}, "succeeded", "", 1, 10},
		{"one with more is a correction, and its tokens count", "", []stream{{says(append(mostCalls, mostCalls[0])...)}}, "correction: the answer had 257 calls", "", 1, 10},
		{"a refusal fails the try", "", []stream{fails(failure.Refused, 400)}, "error: m refused the request: no.", "", 1, 0},
		{"a model that fails for good comes with advice", "", []stream{fails(failure.Auth, 401)}, "error: m failed once (auth): no (check its api_key)", "", 1, 0},
		{"a request with a hosted write is not sent again", "mcp", []stream{cut, hello}, "unknown: the provider may have run tools", "hel|", 1, 10},
		{"nor if it was rejected after its answer began", "mcp", []stream{fails(failure.RateLimited, 200), hello}, "unknown", "", 1, 0},
		{"it is if it was turned away", "mcp", []stream{fails(failure.RateLimited, 429), hello}, "succeeded", "hello", 2, 10},
		{"a request with a hosted read is", "search", []stream{cut, hello}, "succeeded", "hel|hello", 2, 20},
	} {
		run(t, rule.name, func(t *testing.T, o *owner) {
			m, shown := &provider{hosted: strings.Fields(rule.hosted), streams: rule.streams}, ""
			o.expect(o.ask(m, &model.Request{}, &shown), rule.want)
			if run, _ := o.stored(); shown != rule.shown || m.requests != rule.requests || run.Usage.InputTokens != rule.tokens {
				t.Errorf("showed %q, after %d requests for %d tokens", shown, m.requests, run.Usage.InputTokens)
			}
		})
	}
	run(t, "an interrupt lets a request with a hosted write finish", func(_ *testing.T, o *owner) {
		time.AfterFunc(time.Second, func() { o.halt(nil) })
		o.expect(o.ask(&provider{hosted: []string{"mcp"}, streams: []stream{{time.Minute, hello[0]}}}, &model.Request{}, new(string)), "succeeded")
	})
	for can, want := range map[bool]string{true: "succeeded", false: "error: m failed once (context_overflow)"} {
		run(t, "an overflow is retried only if the history can be halved", func(_ *testing.T, o *owner) {
			spec := o.ask(&provider{streams: []stream{fails(failure.ContextOverflow, 400), hello}}, &model.Request{}, new(string))
			spec.CanShrink = func(*state.Step) bool { return can }
			o.expect(spec, want)
		})
	}
}

func TestWhatIsKeptOfAnAnswer(t *testing.T) {
	answer := func(o *owner, request *model.Request, parts ...model.Part) []model.Part {
		o.expect(o.ask(&provider{streams: []stream{{says(parts...)}}}, request, new(string)), "succeeded")
		return o.step().Result.Answer.Parts
	}
	run(t, "each call has an id of its own and a name", func(t *testing.T, o *owner) {
		long := strings.Repeat("x", 200)
		calls := model.Calls(answer(o, &model.Request{Tools: []model.Tool{{Name: long}}}, call("call_0_1", long, ""), call("call_0_1", "", ""), call("", long+"y", "")))
		if ids := map[string]bool{"": true, calls[0].ID: true, calls[1].ID: true, calls[2].ID: true}; len(ids) != 4 || calls[0].ID != "call_0_1" ||
			calls[0].Name != long || calls[1].Name == "" || len(calls[2].Name) > 128 {
			t.Errorf("got %+v", calls)
		}
	})
	run(t, "secrets are masked, and restored for the tool", func(t *testing.T, o *owner) {
		parts := answer(o, &model.Request{}, model.Part{Text: secret, Opaque: []byte(`"` + secret + `"`)}, call("a", "pay", secret), call("b", secret, secret))
		if parts[0].Text != mask.Placeholder || parts[0].Opaque != nil || parts[1].Call.Arguments != mask.Placeholder || parts[2].Call.Name != mask.Placeholder {
			t.Errorf("got %+v", parts)
		}
		for _, call := range o.Log.Turn("1").Calls {
			if got, err := o.Unseal(call.Arguments); got != secret {
				t.Errorf("call %s gets %q, %v", call.ID, got, err)
			}
		}
	})
	run(t, "empty parts, and calls where none is allowed, are dropped", func(t *testing.T, o *owner) {
		parts := answer(o, &model.Request{NoCalls: true}, call("a", "pay", ""), model.Part{}, model.Part{Text: "a"}, model.Part{Opaque: []byte("1")}, model.Part{Media: &model.Media{}})
		if len(parts) != 3 || parts[0].Text != "a" || parts[1].Opaque == nil || parts[2].Media == nil {
			t.Errorf("got %+v", parts)
		}
	})
}
