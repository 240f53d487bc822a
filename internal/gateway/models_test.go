package gateway_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

const prompt = "Charge invoice 17."

func TestAnAgentWithoutFaultsSendsWhatItWouldHave(t *testing.T) {
	scenario(t, func(r *rig) {
		look := func(id string) reply {
			return reply{text: "Looking. ", calls: []model.Call{{ID: id, Name: "look", Arguments: `{"n":9007199254740993}`}}}
		}
		converse := func() []string {
			r.provider.requests = nil
			a := r.agent(prompt, "look")
			a.request.Instructions = ""
			a.gets("Looking. <look>")
			a.reports("first").gets("Looking. <look>")
			a.reports("second").gets("done")
			a.says(prompt).gets("again")
			return r.provider.requests
		}
		r.start(look("call_a"), look("call_b"), done, say("again"))
		through := converse()
		r.url = r.provider.URL
		r.equal("requests", through, converse())
		r.equal("the key", r.provider.headers[0].Get("Authorization")+r.provider.headers[0].Get("X-Api-Key")+r.provider.headers[0].Get("X-Goog-Api-Key") != "", true)
		r.equal("usage", r.show().Usage, model.Usage{InputTokens: 40, OutputTokens: 20})
	})
}

func TestFailuresAreAbsorbedAndUnknownFieldsPass(t *testing.T) {
	scenario(t, func(r *rig) {
		cut := down
		if r.stream {
			cut = reply{calls: charge.calls, cut: true}
		}
		r.start(down, cut, done)
		for range 2 {
			status, body := r.post(r.Context(), "/v1"+r.path(), r.request("Hi."))
			r.equal("status, the provider's field, the client's", []any{status, strings.Contains(body, `"vendor":"kept"`), gjson.Get(r.provider.last(), "mine").Raw}, []any{200, true, "1"})
		}
		r.equal("requests", r.provider.count(), 3)
	})
}

func TestWithoutARunIDThereAreRetriesAndNoReplay(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(down, charge, charge)
		r.url = strings.TrimSuffix(r.url, "/runs/r1")
		r.agent(prompt, "charge").gets("<charge>")
		r.agent(prompt, "charge").gets("<charge>")
		runs, err := r.store.List(r.Context(), journal.Query{Kind: "run"})
		r.ok(err)
		r.equal("requests, runs", []int{r.provider.count(), len(runs)}, []int{3, 0})
	})
}

func TestTextStreamsAndABrokenStreamIsAborted(t *testing.T) {
	t.Parallel()
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			r, seen := newRig(t, f, true), make(chan struct{})
			r.start(reply{text: "Half", calls: charge.calls, cut: true, gate: seen}, say("Whole"))
			_, err := r.agent(prompt, "charge").try(r.Context(), sync.OnceFunc(func() { close(seen) }))
			if err == nil || !strings.Contains(err.Error(), "unexpected EOF") {
				t.Fatalf("the stream ended with %v, want a broken connection", err)
			}
			r.agent(prompt, "charge").gets("Whole")
			r.equal("requests", r.provider.count(), 2)
		})
	}
}

func TestARepeatJoinsARequestWhoseClientHasLeft(t *testing.T) {
	scenario(t, func(r *rig) {
		ctx, leave := context.WithCancel(r.Context())
		release := make(chan struct{})
		r.provider.script = func(int, string) reply {
			leave()
			return reply{calls: charge.calls, gate: release}
		}
		r.start()
		if _, err := r.agent(prompt, "charge").try(ctx, nil); err == nil {
			r.Fatal("the client did not leave")
		}
		<-r.ended
		close(release)
		r.agent(prompt, "charge").gets("<charge>")
		r.equal("requests", r.provider.count(), 1)
	})
}

func TestAnAnswerThatMustNotBeActedOnIsCorrected(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(calls("charge", `{}`, "invented", `{}`), calls("charge", `{"amount": 1`), charge, done)
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-1").gets("done")
		r.counts(r.provider.last(), map[string]int{"no tool named": 1, "another call in the same answer": 1, "not valid JSON": 1, "rcpt-1": 1})
	})
}

func (r *rig) models(providers ...*provider) (models []model.Model) {
	for _, p := range providers {
		m, err := r.format.model(model.Config{Model: "ours", BaseURL: p.URL + "/v1", APIKey: "our-key-0123456789"})
		r.ok(err)
		models = append(models, m)
	}
	return models
}

func TestFallbackKeepsKeysAndReasoningWhereTheyBelong(t *testing.T) {
	scenario(t, func(r *rig) {
		second := newProvider(r.T, done)
		r.config.Agent.Models = r.models(r.provider, second)
		r.start(charge, reply{status: http.StatusPaymentRequired})
		a := r.agent(prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-1").gets("done")
		r.equal("the signature is kept", strings.Contains(r.provider.last(), "sig-0"), r.format != bareGemini)
		r.counts(second.last()+text(second.targets)+text(second.headers)+text(r.provider.headers[1]), map[string]int{"sig-0": 0, "rcpt-1": 1, "ours": 1, "our-key": 2, clientKey: 0})
	})
}

func TestProviderSideStateIsExpandedFromTheJournal(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[1], false)
	r.start(charge, down, down, down, down, done, say("again"))
	ask := func(want int, previous string, input ...any) gjson.Result {
		t.Helper()
		body := obj{"input": input, "tools": []obj{{"type": "function", "name": "charge"}}}
		if previous != "" {
			body["previous_response_id"] = previous
		}
		status, answer := r.post(r.Context(), "/v1/responses", text(body))
		r.equal("status of "+answer, status, want)
		return gjson.Parse(answer)
	}
	user, result := obj{"role": "user", "content": prompt}, obj{"type": "function_call_output", "call_id": "call_0", "output": "rcpt-1"}
	first := ask(200, "", user)
	ask(400, first.Get("id").Str, result)
	final := ask(200, "", user)
	ask(200, final.Get("id").Str, obj{"role": "user", "content": "Thanks."})
	r.counts(r.provider.last(), map[string]int{prompt: 1, "sig-0": 1, "rcpt-1": 1, `"done"`: 1, "Thanks.": 1, "previous_response_id": 0})

	referred := ask(200, "", user, obj{"type": "item_reference", "id": first.Get("output.1.id").Str}, result)
	r.equal("the answer, requests", []any{referred.Get("id").Str, r.provider.count()}, []any{final.Get("id").Str, 7})
}

func TestOtherPathsPassThroughAndBadRequestsDoNot(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.start()
	resp, err := http.Get(r.url + "/v1/models?limit=1")
	r.ok(err)
	body, _ := io.ReadAll(resp.Body)
	r.ok(resp.Body.Close())
	r.equal("the list of models", string(body), `{"asked":"/v1/models?limit=1"}`)

	for _, c := range []struct {
		path, body, want string
		status           int
	}{
		{"/v1/%2e%2e/admin", "{}", "segment", 400},
		{"/v1/chat%2Fcompletions", "{}", "without escapes", 404},
		{"/v1/chat/completions", "[", "not a JSON object", 400},
		{"/v1/chat/completions", strings.Repeat("[", 1e6), "not a JSON object", 400},
		{"/v1/chat/completions", `{"messages":[],"n":2,"tools":[{"function":{"name":"a"}}]}`, "n above 1", 400},
		{"/v1/chat/completions", strings.Repeat(" ", 32<<20+1), "32 MiB", 413},
		{"/v1/chat/completions", `{"messages":[],"functions":[{"name":"a"}]}`, "legacy functions", 400},
		{"/v1/responses", `{"background":true,"tools":[{"type":"shell"}]}`, "background", 400},
		{"/v1/responses", `{"conversation":"conv_1","tools":[{"type":"shell"}]}`, "conversation", 400},
		{"/v1/messages", `{"messages":[],"thread":{"type":"continue"}}`, `"type":"error"`, 400},
		{strings.Repeat("x", 200) + "/v1/messages", "{}", "limit is 200", 400},
	} {
		if status, body := r.post(r.Context(), c.path, c.body); status != c.status || !strings.Contains(body, c.want) {
			t.Errorf("%.40s: got %d %s, want %d and %q", c.path, status, body, c.status, c.want)
		}
	}
	r.equal("requests", r.provider.count(), 1)
}

func TestFailuresThatAConversationRecoversFromUseUpNoTries(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Agent.Limits.Tries = 2
		r.provider.script = func(n int, _ string) reply { return []reply{{status: http.StatusRequestEntityTooLarge}, done}[n%2] }
		r.start()
		a := r.agent(prompt)
		for range 4 {
			if _, err := a.try(r.Context(), nil); err == nil || !strings.Contains(err.Error(), "413") {
				r.Fatalf("the error is %v, want the provider's 413", err)
			}
			a.gets("done")
			a.says("More.")
		}
	})
}

func TestAKeyGoesOnlyToItsProviderAndADummyGarblesNothing(t *testing.T) {
	t.Parallel()
	r, other := newRig(t, formats[0], false), newProvider(t, done)
	r.config.AnthropicBaseURL = other.URL
	r.start()
	send := func(method, path, header, key, body string) {
		req, _ := http.NewRequestWithContext(t.Context(), method, r.url+path, strings.NewReader(body))
		req.Header.Set(header, key)
		resp, err := http.DefaultClient.Do(req)
		r.ok(err)
		r.ok(resp.Body.Close())
	}
	send(http.MethodGet, "/v1/threads/t1/messages", "Authorization", "Bearer for-openai", "")
	send(http.MethodGet, "/v1/models", "X-Api-Key", "for-anthropic", "")
	send(http.MethodPost, "/v1/chat/completions", "Authorization", "Bearer anything", `{"messages":[{"role":"user","content":"Is there anything?"}]}`)
	r.counts(text(r.provider.headers)+r.provider.last(), map[string]int{"for-openai": 1, "for-anthropic": 0, "Is there anything?": 1})
	r.counts(text(other.headers), map[string]int{"for-openai": 0, "for-anthropic": 1})
}

func TestAFailureThatCannotBeAbsorbedIsA400AndNeverUsesTheRunUp(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Agent.Limits.Tries = 1
		r.start(down)
		r.agent(prompt).isRefused("failed 4 times")
		r.agent(prompt).isRefused("failed 4 times")
		r.equal("requests", r.provider.count(), 8)
		r.counts(text(r.show()), map[string]int{clientKey: 0})

		r.provider.script = inOrder(done)
		r.agent(prompt).gets("done")
	})
}
