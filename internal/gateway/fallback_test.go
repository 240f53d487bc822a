package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/model"
)

const spareKey = "spare-key-0123456789"

// spare returns a provider of another make, and its model. Its signatures differ from those of the rig's provider.
func (r *rig) spare(f *format, options obj, replies ...reply) (*provider, model.Model) {
	p := newProvider(r.T, replies...)
	p.first = 100
	if f.isGemini() {
		p.gemini = f
	}
	if options == nil {
		options = obj{"vendor_option": nil} // The rig's agents send that field, which no other format has.
	}
	m, err := f.model(model.Config{Model: "spare", BaseURL: p.URL + "/v1", APIKey: spareKey, Options: options})
	r.ok(err)
	return p, m
}

func (r *rig) fallBackOn(f *format, replies ...reply) *provider {
	p, m := r.spare(f, nil, replies...)
	r.config.Fallbacks, r.config.Agent.Retry.Attempts = map[string][]model.Model{"*": {m}}, 1
	return p
}

// pairs runs a test for each format of a client and of a provider, streamed and not.
func pairs(t *testing.T, test func(r *rig, other *format)) {
	t.Parallel()
	for _, other := range formats {
		t.Run("on "+other.name, func(t *testing.T) { scenario(t, func(r *rig) { test(r, other) }) })
	}
}

func (f *format) speaksLike(other *format) bool {
	return f == other || f.isGemini() && other.isGemini()
}

func nextCharge(invoice int) reply {
	r := calls("charge", fmt.Sprintf(`{"invoice":%d}`, invoice))
	r.text = "Next. "
	return r
}

func TestALoopGoesToAnyProviderAndBackWithEachModelsOwnSignatures(t *testing.T) {
	pairs(t, func(r *rig, other *format) {
		spare := r.fallBackOn(other, nextCharge(2), nextCharge(3), done)
		r.start(nextCharge(1), down, down, nextCharge(4), down)
		a := r.agent(prompt, "charge")
		for n := 1; n <= 4; n++ {
			a.gets("Next. <charge>")
			a.reports(fmt.Sprint("rcpt-", n))
		}
		a.gets("done")

		signed := func(f *format) int {
			if f == bareGemini {
				return 0
			}
			return 1
		}
		own, others := signed(r.format), signed(other)
		r.counts(r.provider.last(), map[string]int{"rcpt-": 4, "Next.": 4, "sig-0": own, "sig-3": own, "sig-10": 0})
		r.counts(spare.last(), map[string]int{"rcpt-": 4, "Next.": 4, "sig-100": others, "sig-101": others, "sig-": 2 * others, prompt: 1})
		r.counts(text(r.provider.headers)+text(r.provider.requests), map[string]int{spareKey: 0})
		r.counts(text(spare.headers)+text(spare.targets)+text(spare.requests), map[string]int{clientKey: 0, spareKey: 3})
		r.equal("usage", r.show().Usage, model.Usage{InputTokens: 50, OutputTokens: 25})

		// A new start is taken past the finished calls, whoever asked for them.
		r.agent(prompt, "charge").gets("done")
		r.equal("requests", []int{r.provider.count(), spare.count()}, []int{5, 3})
	})
}

func TestTranslatedTextStreamsAndABrokenStreamIsAborted(t *testing.T) {
	pairs(t, func(r *rig, other *format) {
		if !r.stream || r.format.speaksLike(other) || !r.format.isGemini() && !other.isGemini() && r.format.name != "messages" && other.name != "messages" {
			return
		}
		first, second := make(chan struct{}), make(chan struct{})
		_, m := r.spare(other, nil, reply{text: "Half", calls: charge.calls, cut: true, gate: first}, reply{text: "Whole", calls: charge.calls}, reply{text: "Live", gate: second})
		r.config.Agent.Models = []model.Model{m}
		r.start()
		if _, err := r.agent(prompt, "charge").try(r.Context(), sync.OnceFunc(func() { close(first) })); err == nil || !strings.Contains(err.Error(), "unexpected EOF") {
			r.Fatalf("the stream ended with %v, want a broken connection", err)
		}
		a := r.agent(prompt, "charge")
		a.gets("Whole<charge>")
		answer, err := a.reports("rcpt-1").try(r.Context(), sync.OnceFunc(func() { close(second) }))
		r.ok(err)
		r.equal("the text", model.Text(answer.Parts), "Live")
	})
}

func TestABrokenCallOfAnotherFormatIsCorrected(t *testing.T) {
	pairs(t, func(r *rig, other *format) {
		spare := r.fallBackOn(other, calls("charge", `{"invoice":`), calls("refund", `{}`), charge)
		r.start(down)
		r.equal("arguments", r.agent(prompt, "charge").gets("<charge>")[0].Arguments, `{"invoice":"17"}`)
		r.equal("requests", spare.count(), 3)
	})
}

var chatFormat, responsesFormat, messagesFormat = formats[0], formats[1], formats[2]

func chatAsking(name, more string) string {
	return `{"model":"` + name + `","messages":[{"role":"user","content":"Hi."}]` + more + `}`
}

func TestEachRequestedModelHasItsOwnFallbacks(t *testing.T) {
	t.Parallel()
	for _, configured := range []bool{false, true} {
		r := newRig(t, chatFormat, false)
		_, forStrong := r.spare(messagesFormat, nil, say("for strong"))
		_, forAny := r.spare(signedGemini, nil, say("for any"))
		r.config.Fallbacks = map[string][]model.Model{"strong": {forStrong}, "alone": {}, "*": {forAny}}
		r.config.Agent.Retry.Attempts = 1
		for _, name := range []string{"cheap", "strong", "alone"} {
			if m, err := chatFormat.model(model.Config{Model: name, BaseURL: r.provider.URL + "/v1"}); configured {
				r.ok(err)
				r.config.Agent.Models = append(r.config.Agent.Models, m)
			}
		}
		r.start(down)
		for i, c := range [][2]string{{"strong", "for strong"}, {"cheap", "for any"}, {"alone", ""}} {
			_, body := r.post(r.Context(), "/v1/chat/completions", chatAsking(c[0], ""))
			r.equal("the answer, the model asked first, requests", []any{gjson.Get(body, "choices.0.message.content").Str, gjson.Get(r.provider.last(), "model").Str, r.provider.count()},
				[]any{c[1], c[0], i + 1})
		}
	}
}

func TestModelsOfTheClientsFormatComeFirstAndGetItsBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t, chatFormat, false)
	foreign, first := r.spare(messagesFormat, nil, say("foreign"))
	own, second := r.spare(chatFormat, nil, say("own"))
	r.config.Agent.Models = []model.Model{first, second}
	r.start()
	r.post(r.Context(), "/v1/chat/completions", chatAsking("spare", `, "mine" : 1`))
	r.equal("requests", [][]string{foreign.requests, own.requests}, [][]string{nil, {chatAsking("spare", `, "mine" : 1`)}})
}

func TestFallbacksFollowANamedUpstream(t *testing.T) {
	t.Parallel()
	r := newRig(t, chatFormat, false)
	named, spare := newProvider(t, down), r.fallBackOn(chatFormat, say("spare"))
	r.list(named.URL)
	r.start()
	_, body := r.askAt(named.URL, "?api-version=1&key="+clientKey, prompt)
	r.equal("the answer, requests", []any{gjson.Get(body, "choices.0.message.content").Str, named.count(), spare.targets}, []any{"spare", 1, []string{"/v1/chat/completions"}})
	r.counts(text(spare.headers), map[string]int{clientKey: 0, "X-Theirs": 0})
}

func TestAModelIsSkippedWithItsReason(t *testing.T) {
	t.Parallel()
	const reason = `the field \"logit_bias\"`
	asking := chatAsking("m", `,"logit_bias":{"1":5}`)
	for _, failure := range []reply{down, {status: http.StatusUnauthorized}} {
		r := newRig(t, chatFormat, false)
		spare := r.fallBackOn(messagesFormat, done)
		r.start(failure)
		status, body := r.post(r.Context(), "/v1/chat/completions", asking)
		r.equal("status, requests", []int{status, spare.count()}, []int{map[int]int{500: 400, 401: 401}[failure.status], 0})
		r.counts(body, map[string]int{reason: 1, clientKey: 0})
		r.counts(text(r.show().Steps[0].Attempts), map[string]int{reason: 1, `"untranslatable"`: 1})
	}

	r := newRig(t, chatFormat, false)
	_, skipped := r.spare(messagesFormat, nil, done)
	_, told := r.spare(signedGemini, obj{"logit_bias": nil}, say("without"))
	r.config.Agent.Models = []model.Model{skipped, told}
	r.start()
	_, body := r.post(r.Context(), "/v1/chat/completions", asking)
	r.equal("the answer of a model that may do without", gjson.Get(body, "choices.0.message.content").Str, "without")
}

func TestAnotherFormatsErrorGetsTheClientsShape(t *testing.T) {
	t.Parallel()
	r := newRig(t, messagesFormat, false)
	_, m := r.spare(chatFormat, nil, reply{status: http.StatusTooManyRequests, header: http.Header{"Retry-After": {"7200"}}})
	r.config.Agent.Models = []model.Model{m}
	r.start()
	resp, err := http.Post(r.url+"/v1/messages", "application/json", strings.NewReader(chatAsking("m", "")))
	r.ok(err)
	defer resp.Body.Close()
	r.equal("status, wait", []any{resp.StatusCode, resp.Header.Get("Retry-After")}, []any{429, "7200"})
	_, body := r.post(r.Context(), "/v1/messages", chatAsking("m", ""))
	r.counts(body, map[string]int{`"type":"rate_limit_error"`: 1, spareKey: 0})
}

func TestASettingThatAModelRejectsIsLeftOutAndNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, chatFormat, false)
	spare, m := r.spare(messagesFormat, nil)
	spare.script = func(_ int, body string) reply {
		for field, limit := range map[string]float64{"temperature": 0, "max_tokens": 64000} {
			if gjson.Get(body, field).Num > limit {
				return reply{status: http.StatusBadRequest, whole: `{"error":{"type":"invalid_request_error","message":"` + field + `: not for this model"}}`}
			}
		}
		return done
	}
	r.config.Agent.Models = []model.Model{m}
	r.start()
	resp, err := http.Post(r.url+"/v1/chat/completions", "application/json", strings.NewReader(chatAsking("m", `,"temperature":0.2,"max_tokens":128000,"seed":1,"top_p":0.5`)))
	r.ok(err)
	defer resp.Body.Close()
	r.equal("status, requests, top_p", []any{resp.StatusCode, spare.count(), gjson.Get(spare.last(), "top_p").Num}, []any{200, 3, 0.5})
	r.counts(resp.Header.Get("Belay-Left-Out"), map[string]int{"temperature": 1, "max_tokens": 1, "seed": 1, "top_p": 0})
	r.post(t.Context(), "/v1/chat/completions", strings.Replace(chatAsking("m", `,"temperature":0.2,"max_tokens":128000,"seed":1`), `"m"`, `"n"`, 1))
	r.counts(text(r.show().Warnings), map[string]int{"without these settings of the request: max_tokens, seed, temperature": 1})
}

func TestAServerWithOnlyChatCompletionsAnswersAResponsesClient(t *testing.T) {
	t.Parallel()
	r := newRig(t, responsesFormat, true)
	spare, m := r.spare(chatFormat, nil, reply{status: http.StatusNotFound}, charge, reply{status: http.StatusNotFound}, done)
	r.config.Agent.Models = []model.Model{m}
	r.start()
	a := r.agent(prompt, "charge")
	a.gets("<charge>")
	a.reports("rcpt-1").gets("done")
	r.equal("paths", spare.targets, []string{"/v1/responses", "/v1/chat/completions", "/v1/responses", "/v1/chat/completions"})
	r.counts(spare.last(), map[string]int{"sig-101": 1})
}

func TestStoredResponsesCrossProvidersAndUnknownOnesDoNot(t *testing.T) {
	t.Parallel()
	r := newRig(t, responsesFormat, false)
	spare := r.fallBackOn(messagesFormat, nextCharge(2))
	r.start(nextCharge(1), down, done, down)
	const tools = `{"model":"m","tools":[{"type":"function","name":"charge"}],`
	_, body := r.post(r.Context(), "/v1/responses", tools+`"input":"Hi."}`)
	for n := range 2 {
		_, body = r.post(r.Context(), "/v1/responses", fmt.Sprintf(tools+`"previous_response_id":%s,"input":[{"type":"function_call_output","call_id":%s,"output":"rcpt-%d"}]}`,
			gjson.Get(body, "id").Raw, gjson.Get(body, `output.#(type=="function_call").call_id`).Raw, n))
	}
	r.counts(spare.last(), map[string]int{"Hi.": 1, "rcpt-": 1, "sig-": 0})
	r.counts(r.provider.last(), map[string]int{"Hi.": 1, "rcpt-": 2, "previous_response_id": 0, `"fc_`: 1, `"msg_`: 1})

	_, body = r.post(r.Context(), "/v1/responses", tools+`"previous_response_id":"resp_elsewhere","input":"More."}`)
	r.counts(body, map[string]int{"previous_response_id that only its provider knows": 1})
	r.equal("requests", spare.count(), 1)
}

func TestClaudeFinishesWithoutThinkingALoopThatAnotherBegan(t *testing.T) {
	t.Parallel()
	r := newRig(t, messagesFormat, false)
	r.fallBackOn(chatFormat, charge)
	r.start(down, done)
	const head = `{"model":"m","max_tokens":2000,"thinking":{"type":"enabled","budget_tokens":1024},"tools":[{"name":"charge"}],"messages":[{"role":"user","content":"Hi."}`
	_, body := r.post(r.Context(), "/v1/messages", head+"]}")
	history := fmt.Sprintf(`%s,{"role":"assistant","content":%s},{"role":"user","content":[{"type":"tool_result","tool_use_id":%s,"content":"rcpt-1"}]}`,
		head, gjson.Get(body, "content").Raw, gjson.Get(body, "content.0.id").Raw)
	r.post(r.Context(), "/v1/messages", history+"]}")
	r.counts(r.provider.last(), map[string]int{"budget_tokens": 0, "rcpt-1": 1})
	r.post(r.Context(), "/v1/messages", history+`,{"role":"assistant","content":"done"},{"role":"user","content":"More."}]}`)
	r.counts(r.provider.last(), map[string]int{"budget_tokens": 1, "More.": 1})
}
