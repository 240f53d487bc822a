package gateway_test

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/model"
)

func (r *rig) azureAt(endpoint string) {
	var err error
	r.config.AzureEndpoint, err = url.Parse(endpoint)
	r.ok(err)
}

const (
	deployment = "/openai/deployments/billing/chat/completions?api-version=2024-10-21"
	noModel    = `{"messages":[{"role":"user","content":"Hi."}]}`
)

func TestAzuresPathsAreJournaledAndReachTheResourceAsTheyWere(t *testing.T) {
	t.Parallel()
	r := newRig(t, chatFormat, false)
	r.azureAt(r.provider.URL + "/team/")
	r.start()
	var want []string
	for _, c := range [][3]string{
		{deployment, "/team" + deployment, noModel},
		{strings.Replace(deployment, "billing", "a%2Fb", 1), "/team" + strings.Replace(deployment, "billing", "a%2Fb", 1), noModel},
		{"/openai/v1/chat/completions", "/team/openai/v1/chat/completions", chatAsking("v1", "")},
		{"/openai/responses?api-version=preview", "/team/openai/responses?api-version=preview", `{"model":"m","input":"Hi."}`},
		{"/azure//models/chat/completions", "/models/chat/completions", chatAsking("foundry", "")},
	} {
		for range 2 { // The second is a replay.
			status, _ := r.post(r.Context(), c[0], c[2])
			r.equal("status, body", []any{status, r.provider.last()}, []any{200, c[2]})
		}
		want = append(want, c[1])
	}
	r.post(r.Context(), "/openai/deployments/billing/embeddings?api-version=1", "{}")
	status, _ := r.post(r.Context(), "/openai/deployments/billing/Chat/Completions", noModel)
	r.equal("addresses, the status of another spelling", []any{r.provider.targets, status}, []any{append(want, "/team/openai/deployments/billing/embeddings?api-version=1"), 404})
	r.counts(text(r.provider.headers), map[string]int{clientKey: 6})
}

func TestADeploymentHasFallbacksByItsName(t *testing.T) {
	t.Parallel()
	r := newRig(t, chatFormat, false)
	spare, m := r.spare(chatFormat, nil, say("spare"))
	r.azureAt(r.provider.URL)
	r.config.Fallbacks = map[string][]model.Model{"billing": {m}}
	r.start(down)
	_, body := r.post(r.Context(), deployment, noModel)
	r.equal("the answer, the fallback's address", []any{gjson.Get(body, "choices.0.message.content").Str, spare.targets}, []any{"spare", []string{"/v1/chat/completions"}})
}

func TestWithoutAResourceAzuresPathsNeedModels(t *testing.T) {
	t.Parallel()
	r := newRig(t, chatFormat, false)
	r.start()
	_, body := r.post(r.Context(), deployment, noModel)
	r.counts(body, map[string]int{"AZURE_OPENAI_ENDPOINT": 1})

	m, err := chatFormat.model(model.Config{Model: "ours", BaseURL: r.provider.URL + "/openai/deployments/ours?api-version=1"})
	r.ok(err)
	r.config.Agent.Models = []model.Model{m}
	r.start()
	r.post(r.Context(), deployment, noModel)
	r.equal("addresses", r.provider.targets, []string{"/openai/deployments/ours/chat/completions?api-version=1"})
}

func TestAProgramKeepsItsOwnGeminiAndAzureBeforeOtherModels(t *testing.T) {
	t.Parallel()
	for path, body := range map[string]string{deployment: noModel, "/v1beta" + geminiPath: `{"contents":[{"parts":[{"text":"Hi."}]}]}`} {
		r := newRig(t, chatFormat, false)
		spare, m := r.spare(messagesFormat, nil, say("spare"))
		r.azureAt(r.provider.URL)
		r.config.Program, r.config.Agent.Models = "other", []model.Model{m}
		r.start(say("own"), down)
		_, first := r.post(r.Context(), path, body)
		_, second := r.post(r.Context(), path, strings.Replace(body, "Hi.", "More.", 1))
		r.equal("who has answered", []bool{strings.Contains(first, `"own"`), strings.Contains(second, `"spare"`)}, []bool{true, true})
		r.counts(text(spare.headers), map[string]int{clientKey: 0})
	}
}

func TestUploadsAndLiveSessionsPassThrough(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Upgrade") == "" {
			w.Header().Set("X-Goog-Upload-URL", "http://"+req.Host+req.URL.Path+"?upload_id=7")
			return
		}
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"+req.URL.Path+"\n")
			conn.Close()
		}
	}))
	defer upstream.Close()
	r := newRig(t, signedGemini, false)
	r.azureAt(upstream.URL)
	r.config.GeminiBaseURL, r.config.ProgramURL = upstream.URL, "http://127.0.0.1/pass"
	r.start()

	resp, err := http.Post(r.url+"/upload/v1beta/files", "", nil)
	r.ok(err)
	resp.Body.Close()
	r.equal("where the upload goes on", resp.Header.Get("X-Goog-Upload-URL"), "http://127.0.0.1/pass/upload/v1beta/files?upload_id=7")

	const live = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
	for path, want := range map[string]int{live: 101, "/openai/realtime": 101, "/openai/v1/responses": 426} {
		req, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, r.url+path, nil)
		req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
		resp, err := http.DefaultClient.Do(req)
		r.ok(err)
		line, _ := bufio.NewReader(resp.Body).ReadString('\n')
		resp.Body.Close()
		r.equal("status, whether the provider has spoken", []any{resp.StatusCode, line == path+"\n"}, []any{want, want == 101})
	}
}
