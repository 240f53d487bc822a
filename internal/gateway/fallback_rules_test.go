package gateway_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
)

// These tests show that the engine's rules hold for a translated request as they do for any other.

func TestASkipTellsABreakerNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, chatFormat, false)
	spare, m := r.spare(messagesFormat, nil, down)
	r.config.Agent.Models, r.config.Program = []model.Model{m}, "other" // With a program, one gateway gets all requests.
	r.start()
	health := func() []belay.RouteHealth { return r.gateways[0].Runtime.Health() }
	r.post(r.Context(), "/v1/chat/completions", chatAsking("m", ""))
	before, sent := health(), spare.count()
	for n := range 5 {
		r.post(r.Context(), "/v1/chat/completions", chatAsking(fmt.Sprint("m", n), `,"logprobs":true`))
	}
	r.equal("open, health, requests", []any{before[0].Open, health(), spare.count()}, []any{true, before, sent})
}

func TestAnEmptyAnswerGoesOnToAnotherFormat(t *testing.T) {
	pairs(t, func(r *rig, other *format) {
		r.fallBackOn(other, done)
		r.start(say("\n\n"))
		r.agent(prompt).gets("done")
	})
}

func TestReasoningThatAFallbackRejectsIsLeftOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, chatFormat, true)
	spare := r.fallBackOn(messagesFormat, charge, done)
	rejections := spare.rejects("messages.1.content.0: Invalid `signature` in `thinking` block", holds("sig-100"))
	r.start(down)
	a := r.agent(prompt, "charge")
	a.gets("<charge>")
	a.reports("rcpt-1").gets("done")
	r.equal("rejections", rejections.Load(), int64(1))
	r.counts(spare.last(), map[string]int{"rcpt-1": 1})
}

func TestAFallbackGetsItsSignatureBackOnWhatTheClientHasKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, chatFormat, false)
	both := calls("charge", `{"invoice":"17"}`, "charge", `{"invoice":"18"}`)
	both.text = "Private words."
	spare := r.fallBackOn(messagesFormat, both, done)
	r.start(down)
	a := r.agent(prompt, "charge")
	a.gets("Private words.<charge><charge>")
	a.request.Messages[1].Parts[0].Text = "Other words."
	a.reports("rcpt-1", "rcpt-2").gets("done")
	r.counts(spare.last(), map[string]int{"sig-100": 1, "Private": 0, "Other words.": 1, `"call_0"`: 2, `"call_1"`: 2})
}

func TestAFallbacksRefusalIsReportedAsOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, chatFormat, false)
	r.fallBackOn(messagesFormat, reply{whole: `{"type":"message","content":[],"stop_reason":"refusal"}`})
	r.start(reply{status: http.StatusUnauthorized})
	status, body := r.post(r.Context(), "/v1/chat/completions", chatAsking("m", ""))
	r.equal("status, code", []any{status, gjson.Get(body, "error.code").Str}, []any{400, "content_filter"})
}
