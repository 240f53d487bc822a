package gateway_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/model"
)

func TestThinkingIsOffForTheRestOfALoopWhoseThinkingWasRejected(t *testing.T) {
	r := newRig(t, formats[2], false)
	r.provider.rejects("messages.1.content.0: Invalid `signature` in `thinking` block", func(body string) bool {
		return strings.Contains(body, "SEALED") || gjson.Get(body, "thinking").Exists()
	})
	r.start(done)
	status, reply := r.post(t.Context(), "/v1/messages", `{"model":"m","thinking":{"type":"enabled","budget_tokens":1024},"messages":[{"role":"user","content":"Hi."},
		{"role":"assistant","content":[{"type":"thinking","thinking":"","signature":"SEALED"},{"type":"tool_use","id":"t1","name":"look","input":{}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"t1","content":"ok"}]}]}`)
	r.equal("the status of "+reply, status, http.StatusOK)
}

func TestAReferenceToReasoningThatIsGoneIsLeftOut(t *testing.T) {
	r := newRig(t, responsesFormat, false)
	r.provider.rejects("Item with id 'rs_9' not found.", holds("rs_9"))
	r.start(done)
	status, reply := r.post(t.Context(), "/v1/responses", `{"model":"m","input":[{"role":"user","content":"Hi."},{"type":"item_reference","id":"rs_9"},
		{"role":"assistant","content":"Hello."},{"role":"user","content":"Go on."}]}`)
	r.equal("the status of "+reply, status, http.StatusOK)
}

func lacksBesideCalls(field string) func(string) bool {
	return func(body string) bool {
		for _, message := range gjson.Get(body, "messages").Array() {
			if message.Get("tool_calls.0").Exists() && message.Get(field).Str == "" {
				return true
			}
		}
		return false
	}
}

const noReasoningContent = "thinking is enabled but reasoning_content is missing in assistant tool call message at index 1"

func TestAFieldThatTheClientHasDroppedGetsAPlaceholder(t *testing.T) {
	for field, message := range map[string]string{
		"reasoning_content": noReasoningContent,
		"tool_calls.0.extra_content.google.thought_signature": "Function call is missing a thought_signature in functionCall parts.",
	} {
		r := newRig(t, chatFormat, false)
		r.provider.rejects(message, lacksBesideCalls(field))
		r.start(done)
		status, reply := r.post(t.Context(), "/v1/chat/completions", `{"model":"m","messages":[{"role":"user","content":"Hi."},
			{"role":"assistant","tool_calls":[{"id":"c1","type":"function","function":{"name":"look","arguments":"{}"}}]},{"role":"tool","tool_call_id":"c1","content":"ok"}]}`)
		r.equal("the status of "+reply, status, http.StatusOK)
	}
}

func TestAModelThatDemandsReasoningFinishesAnothersLoop(t *testing.T) {
	scenario(t, func(r *rig) {
		spare := r.fallBackOn(chatFormat, nextCharge(2), done)
		rejections := spare.rejects(noReasoningContent, lacksBesideCalls("reasoning_content"))
		r.start(nextCharge(1), down)
		a := r.agent(prompt, "charge")
		a.gets("Next. <charge>")
		a.reports("rcpt-1").gets("Next. <charge>")
		a.reports("rcpt-2").gets("done")
		r.equal("the rejections", rejections.Load(), int64(1))
		r.counts(spare.last(), map[string]int{"sig-100": 1, "sig-0": 0})
	})
}

func TestRepeatedIDsOfALiveResponseAreReplacedThroughout(t *testing.T) {
	sameIDs := regexp.MustCompile(`"(resp|rs|msg)_\d+"`)
	r := newRig(t, responsesFormat, true)
	spare, m := r.spare(responsesFormat, nil, nextCharge(2), done)
	for _, p := range []*provider{r.provider, spare} {
		p.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			p.ServeHTTP(rewriting{w, func(data []byte) []byte { return sameIDs.ReplaceAll(data, []byte(`"${1}_0"`)) }}, req)
		})
	}
	r.config.Fallbacks, r.config.Agent.Retry.Attempts = map[string][]model.Model{"*": {m}}, 1
	r.start(say("One."), say("Two."), nextCharge(1), down)

	seen := map[string]bool{}
	for _, words := range []string{"a", "b"} {
		_, stream := r.post(t.Context(), "/v1/responses", `{"model":"theirs","stream":true,"input":"`+words+`"}`)
		for _, id := range regexp.MustCompile(`"(resp|rs|msg)_\w+"`).FindAllString(stream, -1) {
			seen[id] = true
		}
	}
	r.equal("the ids in two streams of a response, its reasoning and its message", len(seen), 6)

	a := r.agent(prompt, "charge")
	a.gets("Next. <charge>")
	a.reports("rcpt-1").gets("Next. <charge>")
	a.reports("rcpt-2").gets("done")
	r.counts(spare.last(), map[string]int{"sig-100": 1, "sig-2": 0})
}

type rewriting struct {
	http.ResponseWriter
	rewrite func([]byte) []byte
}

func (w rewriting) Write(data []byte) (int, error) {
	_, err := w.ResponseWriter.Write(w.rewrite(data))
	return len(data), err
}
