package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/gemini"
)

const (
	geminiPrompt = `{"role":"user","parts":[{"text":"Charge it."}]}`
	geminiTools  = `"tools":[{"function_declarations":[{"name":"charge"}]}]`
)

func (r *rig) askGemini(path string, contents ...string) (status int, reply string) {
	r.Helper()
	status, reply, _ = r.send(http.MethodPost, path, `{`+geminiTools+`,"contents":[`+strings.Join(append([]string{geminiPrompt}, contents...), ",")+`]}`)
	return status, reply
}

func TestGeminisAnswersArriveAsTheyWereSent(t *testing.T) {
	t.Parallel()
	answer := reply{text: "One moment.", calls: calls("charge", `{"n":9007199254740993}`, "charge", `{}`).calls}
	whole, head, tail := signedGemini.write(0, answer)
	list := "[" + strings.TrimSuffix(strings.NewReplacer("data: ", "", "\n\n", ",").Replace(head+tail), ",") + "]"
	for method, want := range map[string]string{"generateContent": whole, "streamGenerateContent?alt=sse": head + tail, "streamGenerateContent": list} {
		r := newRig(t, signedGemini, false)
		declare(r, &belay.Tool{Name: "charge", Effect: belay.Read})
		r.start(reply{whole: want})
		for range 2 {
			_, got := r.askGemini("/v1beta/models/m:" + method)
			r.equal(method, got, want)
		}
		r.equal("requests", r.provider.count(), 1)
	}
}

func TestAStreamedAnswerOfGeminisCanBeServedWhole(t *testing.T) {
	t.Parallel()
	r, answer := newRig(t, signedGemini, false), reply{text: "One moment.", calls: charge.calls}
	declare(r, &belay.Tool{Name: "charge", Effect: belay.Read})
	r.start(charge, answer)
	turn := []string{`{"role":"model","parts":[{"functionCall":{"name":"charge","args":{"invoice":"17"}}}]}`, `{"parts":[{"functionResponse":{"name":"charge","response":{}}}]}`}
	r.askGemini("/v1beta/models/m:generateContent")
	r.askGemini("/v1beta/models/m:streamGenerateContent?alt=sse", turn...)
	_, got := r.askGemini("/v1beta/models/m:generateContent")
	want, _, _ := signedGemini.write(1, answer)
	r.equal("the answer", gjson.Parse(got).Value(), gjson.Parse(want).Value())
}

func TestGeminisPathsReachTheProviderAsTheyWereWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t, signedGemini, false)
	r.start()
	paths := []string{"/v1beta/models/a:generateContent?key=" + clientKey, "/v1alpha/models/b:generateContent", "/v1/models/c%2Fd:generateContent",
		"/v1beta/tunedModels/e:generateContent", "/v1beta1/projects/p/locations/l/publishers/google/models/f:generateContent"}
	for range 2 {
		for _, path := range paths {
			r.askGemini(path)
		}
		r.askGemini("/models/g:generateContent")
	}
	r.askGemini("/v1beta/models/a:countTokens")
	r.send(http.MethodGet, "/v1alpha/models?pageSize=1", "")
	r.equal("addresses", r.provider.targets, append(paths, "/v1beta/models/g:generateContent", "/v1beta/models/a:countTokens", "/v1alpha/models?pageSize=1"))
	r.counts(r.stored(), map[string]int{clientKey: 0})
}

func TestGeminisClientsAreRefusedInGooglesShape(t *testing.T) {
	t.Parallel()
	r := newRig(t, signedGemini, false)
	r.start()
	const path = "/v1beta/models/m:generateContent"
	for _, c := range []struct{ path, fields, want string }{
		{path, `"contents":"Hi."`, "must be a list"},
		{path, `"contents":[],"generation_config":{"candidate_count":2}`, "candidateCount"},
		{path, `"contents":[],"toolConfig":{"functionCallingConfig":{"streamFunctionCallArguments":true}}`, "in pieces"},
		{path + "?%24alt=json%3Benum-encoding%3Dint", `"contents":[]`, "plain JSON"},
		{"/v1beta/models/m:GenerateContent", `"contents":[]`, "own case"},
		{"/v1beta/models/m%3AgenerateContent", `"contents":[]`, "without escapes"},
		{"/v1beta/%2e%2e/m:generateContent", `"contents":[]`, "segment"},
	} {
		status, body := r.post(t.Context(), c.path, "{"+geminiTools+","+c.fields+"}")
		if refusal := gjson.Get(body, "error"); refusal.Get("code").Int() != int64(status) || refusal.Get("details.0.reason").Str != "belay_refused" ||
			!strings.Contains(refusal.Get("message").Str, c.want) {
			t.Errorf("%s: got %d %s, want %q", c.path, status, body, c.want)
		}
	}
	r.equal("requests", r.provider.count(), 0)
}

func TestAConfiguredGeminiKeepsTheClientsOtherSettings(t *testing.T) {
	t.Parallel()
	r := newRig(t, signedGemini, false)
	ours, err := gemini.New(model.Config{Model: "ours", BaseURL: r.provider.URL, APIKey: "our-key-0123456789", Options: obj{"generationConfig": obj{"maxOutputTokens": 9}}})
	r.ok(err)
	r.config.Agent.Models = []model.Model{ours}
	r.start()
	r.post(t.Context(), "/v1/models/theirs:generateContent?key="+clientKey, `{"contents":[],"generation_config":{"max_output_tokens":1,"seed":2}}`)
	r.equal("address, body", []string{r.provider.targets[0], r.provider.last()},
		[]string{"/v1beta/models/ours:generateContent", `{"contents":[],"generationConfig":{"seed":2,"maxOutputTokens":9}}`})
}

func TestAResultMayBeTheObjectThatGeminiIsGivenOrItsOneValue(t *testing.T) {
	t.Parallel()
	for response, kept := range map[string]bool{`{"result":5}`: true, `{"output":{"result":5}}`: true, `{"name":"charge","content":{"result":5}}`: true,
		`{"result":6}`: false, `{"error":"Timed out."}`: false} {
		r := newRig(t, signedGemini, false)
		r.start(charge, done)
		_, answer := r.askGemini("/v1" + geminiPath)
		r.claim(belay.Write, "a")
		r.ask("/report", obj{"step": "1.0", "attempt": 1, "result": obj{"result": 5}})
		r.askGemini("/v1"+geminiPath, gjson.Get(answer, "candidates.0.content").Raw, `{"parts":[{"function_response":{"name":"charge","response":`+response+`}}]}`)
		r.equal(response+" is kept", strings.Contains(r.provider.last(), response), kept)
	}
}

func TestAnErrorOfAGeminiClientsWriteIsNoSuccess(t *testing.T) {
	t.Parallel()
	r := newRig(t, signedGemini, false)
	declare(r, &belay.Tool{Name: "charge", Effect: belay.Write})
	r.start(charge, done)
	_, answer := r.askGemini("/v1" + geminiPath)
	_, refusal := r.askGemini("/v1"+geminiPath, gjson.Get(answer, "candidates.0.content").Raw, `{"parts":[{"functionResponse":{"name":"charge","response":{"error":"Timed out."}}}]}`)
	r.equal("the code", gjson.Get(refusal, "error.details.0.reason").Str, "belay_paused")
}
