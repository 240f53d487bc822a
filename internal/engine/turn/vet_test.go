package turn_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/route"
)

var needsCents = json.RawMessage(`{"type":"object","required":["cents"]}`)

// describe spells a rejection, or returns "" if there is none.
func describe(rejection *event.Result, err error) string {
	switch {
	case err != nil:
		return "error: " + err.Error()
	case rejection == nil:
		return ""
	case rejection.Fatal:
		return "fatal: " + rejection.Text
	case rejection.Invented:
		return "invented: " + rejection.Text
	}
	return string(rejection.Outcome) + ": " + rejection.Text
}

func guards(errs ...error) (guardrails []belaytype.Guardrail) {
	for _, err := range errs {
		guardrails = append(guardrails, func(context.Context, string) error { return err })
	}
	return guardrails
}

func newCall(id, arguments string, tool *belaytype.Tool) *turn.Call {
	return turn.NewCall(state.Step{ID: id, Tool: "pay", Arguments: mask.Sealed{Text: arguments}}, tool, func(s mask.Sealed) (string, error) {
		if s.Text == "a lost secret" {
			return "", mask.ErrSecretGone
		}
		return s.Text, nil
	})
}

func TestWhichCallsMayBeSent(t *testing.T) {
	plain := &belaytype.Tool{}
	inner := &belaytype.Tool{Routes: []route.Route{new(belaytype.Agent).Route()}}
	once := &belaytype.Tool{OnceBy: []string{"shop", "order"}}
	panics := []belaytype.Guardrail{func(context.Context, string) error { panic("oops") }}
	for _, rule := range []struct {
		name          string
		id, arguments string
		tool          *belaytype.Tool
		offer         turn.Offer
		want          string
	}{
		{name: "a valid call passes", arguments: `{"cents":5}`, tool: &belaytype.Tool{Parameters: needsCents, Guardrails: guards(nil)}},
		{name: "no text at all stands for no arguments", arguments: " ", tool: plain},
		{name: "bad JSON is not repaired", arguments: `{"cents":5`, tool: plain, want: "correction: the arguments are not valid JSON"},
		{name: "arguments must be an object", arguments: `[5]`, tool: plain, want: "correction: the arguments must be a JSON object"},
		{name: "the schema must hold", tool: &belaytype.Tool{Parameters: needsCents}, want: "correction: the arguments do not satisfy"},
		{name: "an unknown tool is answered with the known ones", offer: turn.Offer{Tools: []string{"a", "b"}}, want: `invented: there is no tool named "pay"; the tools are: a, b`},
		{name: "a tool whose server is down is not the model's mistake", offer: turn.Offer{Incomplete: true}, want: "failed: the tool pay is not available"},
		{name: "other tools work while a server is down", tool: plain, offer: turn.Offer{Incomplete: true}},
		{name: "no call of a truncated answer runs", tool: plain, offer: turn.Offer{Truncated: true}, want: "correction: the answer was cut off"},
		{name: "the marker of a masked value is not sent", arguments: `{"url":"?t=[masked]"}`, tool: plain, offer: turn.Offer{Masked: true}, want: "correction: " + turn.ErrMasked.Error()},
		{name: "nor is its escaped form", arguments: `{"url":"?t=%5Bmasked%5D"}`, tool: plain, offer: turn.Offer{Masked: true}, want: "correction: " + turn.ErrMasked.Error()},
		{name: "the marker is plain text in a run that has masked nothing", arguments: `{"text":"[masked]"}`, tool: plain},
		{name: "a call without the marker passes in a run that has", tool: plain, offer: turn.Offer{Masked: true}},
		{name: "a call whose secret is gone is not sent", arguments: "a lost secret", tool: plain, want: "correction: the call can no longer be sent"},
		{name: "every once_by argument is required", arguments: `{"shop":1,"order":null}`, tool: once, want: `correction: the argument "order" is required`},
		{name: "a call with all of them passes", arguments: `{"shop":1,"order":0}`, tool: once},
		{name: "agents nest eight deep", id: times("1.0/", 7) + "1.0", tool: inner},
		{name: "they nest no deeper", id: times("1.0/", 8) + "1.0", tool: inner, want: "correction: agents are already nested"},
		{name: "the deepest agent can call plain tools", id: times("1.0/", 8) + "1.0", tool: plain},
		{name: "the first guardrail that fails corrects the call", tool: &belaytype.Tool{Guardrails: guards(nil, errors.New("too much"), event.ErrStop)}, want: "correction: too much"},
		{name: "a guardrail's Stop is a tripwire", tool: &belaytype.Tool{Guardrails: guards(fmt.Errorf("fraud: %w", event.ErrStop))}, want: "fatal: fraud"},
		{name: "so is its panic", tool: &belaytype.Tool{Guardrails: panics}, want: "fatal: a guardrail panicked: oops"},
	} {
		t.Run(rule.name, func(t *testing.T) {
			if got := describe(newCall(rule.id, rule.arguments, rule.tool).Vet(t.Context(), rule.offer)); !holds(got, rule.want) {
				t.Errorf("got %q, want %q", got, rule.want)
			}
		})
	}
}

func TestAnInterruptedGuardrailRejectsNothing(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errors.New("shutdown"))
	if got := describe(turn.Guard(ctx, guards(ctx.Err()), "")); got != "error: shutdown" {
		t.Errorf("got %q", got)
	}
}

func TestAGuardrailKeepsAPromptFromTheModel(t *testing.T) {
	for want, verdict := range map[string]error{"": nil, "a guardrail rejected the prompt: rude": errors.New("rude")} {
		if got, err := turn.VetPrompt(t.Context(), &belaytype.Agent{InputGuardrails: guards(verdict)}, "hello"); got != want || err != nil {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}

func TestWhichCallsNeedApproval(t *testing.T) {
	ifLarge := func(_ context.Context, arguments json.RawMessage) bool { return string(arguments) == `{"large":true}` }
	for _, rule := range []struct {
		name, arguments string
		predicate       func(context.Context, json.RawMessage) bool
		approved, want  bool
	}{
		{name: "none by default"},
		{name: "one that the predicate picks", predicate: ifLarge, arguments: `{"large":true}`, want: true},
		{name: "not one that it lets pass", predicate: ifLarge},
		{name: "not one that has been approved", predicate: ifLarge, arguments: `{"large":true}`, approved: true},
		{name: "one whose predicate panics", predicate: func(context.Context, json.RawMessage) bool { panic("oops") }, want: true},
	} {
		call := newCall("1.0", rule.arguments, &belaytype.Tool{NeedsApproval: rule.predicate})
		if call.Approved = rule.approved; call.NeedsApproval(t.Context()) != rule.want {
			t.Errorf("%s: want %v", rule.name, rule.want)
		}
	}
}

func TestWhichAnswersMayEndARun(t *testing.T) {
	const required = "fatal: the tool required is required"
	typed := belaytype.Agent{Output: needsCents}
	for _, rule := range []struct {
		name, script, output string
		agent                belaytype.Agent
		want                 string
	}{
		{name: "any text, after any failure of a plain tool", script: "a:failed"},
		{name: "not an empty one", output: " \n", want: "correction: it was empty"},
		{name: "typed output that fits its schema", agent: typed, output: `{"cents":5}`},
		{name: "not typed output that is no JSON", agent: typed, want: "correction: it must be JSON"},
		{name: "not typed output that breaks its schema", agent: typed, output: `{}`, want: "correction: it does not satisfy"},
		{name: "not one that a guardrail rejects", agent: belaytype.Agent{OutputGuardrails: guards(errors.New("rude"))}, want: "correction: rude"},
		{name: "none after a required tool's last call failed", script: "required:ok, required:failed, a:ok", want: required},
		{name: "none after that call was denied", script: "required:denied", want: required},
		{name: "any after it has succeeded again", script: "required:failed, required:ok"},
		{name: "none if it failed before a success of the same turn", script: "required:failed required:ok", want: required},
		{name: "none if it failed after a success of the same turn", script: "required:ok required:failed", want: required},
		{name: "none if the required tool is no longer offered", script: "gone:needed", want: "fatal: the tool gone is required"},
		{name: "any if the tool is no longer required", script: "a:needed"},
		{name: "any after a call of a tool that never existed", script: "gone:invented"},
	} {
		t.Run(rule.name, func(t *testing.T) {
			rules := agentRules(belaytype.Limits{})
			p, _ := play(rule.script, rules)
			if got := describe(p.VetAnswer(t.Context(), &rule.agent, turn.Answer{Text: cmp.Or(rule.output, "done")}, rules)); !holds(got, rule.want) {
				t.Errorf("got %q, want %q", got, rule.want)
			}
		})
	}
}
