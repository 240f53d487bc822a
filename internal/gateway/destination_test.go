package gateway_test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

const programKey = "program-key-0123456789"

// askAt makes a model request that names an upstream. Headers holds further names and values.
func (r *rig) askAt(upstream, query, prompt string, headers ...string) (status int, reply string) {
	r.Helper()
	req, err := http.NewRequestWithContext(r.Context(), http.MethodPost, r.url+"/v1"+r.path()+query, strings.NewReader(r.request(prompt)))
	r.ok(err)
	req.Header = http.Header{"Belay-Upstream": {upstream}, "Authorization": {"Bearer " + clientKey}, "X-Theirs": {"kept"}}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	r.ok(err)
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data)
}

func (r *rig) list(upstream string) {
	base, err := url.Parse(upstream)
	r.ok(err)
	r.config.Upstreams = append(r.config.Upstreams, base)
}

func TestTheProgramsUpstreamGetsItsRequestAsItWasMeant(t *testing.T) {
	scenario(t, func(r *rig) {
		named := newProvider(r.T, done)
		r.config.ProgramKey, r.config.Agent.Models = programKey, r.models(r.provider)
		r.start()
		query := "?api-version=2024-10-21&key=a%2Fb"
		if strings.Contains(r.path(), "?") {
			query = "&" + query[1:]
		}
		var want []string
		for _, base := range []string{"", "/v1", "/openai/deployments/a%2Fb", "/v1/messages"} {
			status, _ := r.askAt(named.URL+base, query, "At "+base, "Belay-Program-Key", programKey)
			r.equal("status", status, 200)
			want = append(want, base+r.path()+query)
		}
		r.equal("addresses", named.targets, want)
		r.counts(named.last()+text(named.headers[0]), map[string]int{`"theirs"`: 1, clientKey: 1, "X-Theirs": 1, "our-key": 0, "Belay-": 0, programKey: 0})
		r.counts(text(r.show()), map[string]int{clientKey: 0})
		r.equal("requests to the configured model", r.provider.count(), 0)

		r.askAt(strings.ToUpper(r.provider.URL)+"/v1/", "", prompt, "Belay-Program-Key", programKey)
		r.counts(r.provider.last()+text(r.provider.targets)+text(r.provider.headers), map[string]int{"ours": 1, "our-key": 1, clientKey: 0})
	})
}

func TestASharedGatewayTakesOnlyTheUpstreamsThatItKnows(t *testing.T) {
	t.Parallel()
	r, listed, other := newRig(t, formats[0], false), newProvider(t, done), newProvider(t, done)
	r.config.OpenAIBaseURL = strings.Replace(r.provider.URL, "//", "//user:our-password@", 1) + "/v1?key=our-key"
	r.list(listed.URL + "/v1")
	r.start()
	self := strings.TrimSuffix(r.url, "/runs/r1")
	for upstream, want := range map[string]string{
		other.URL + "/v1":           "list upstreams",
		listed.URL:                  "list upstreams",
		listed.URL + "/v10":         "list upstreams",
		listed.URL + "/v1/../admin": "list upstreams",
		strings.Replace(listed.URL, "http", "https", 1) + "/v1":        "list upstreams",
		strings.Replace(listed.URL, "//", "//user:secret@", 1) + "/v1": "without a user",
		listed.URL + "/v1?a=secret":                                    "a query",
		listed.URL + "/v1#":                                            "a fragment",
		listed.URL + "/" + strings.Repeat("a", 2048):                   "2048 bytes",
		"http://127.0.0.1:65536":                                       "a port",
		"/v1":                                                          "http or https",
		"":                                                             "http or https",
		r.url + "/v1":                                                  "names this gateway",
		strings.Replace(self, "127.0.0.1", "localhost", 1): "names this gateway",
	} {
		// This gateway has no program, so an empty key must not pass for the right one.
		if status, body := r.askAt(upstream, "", prompt, "Belay-Program-Key", ""); status != 400 || !strings.Contains(body, want) || strings.Contains(body, "secret") {
			t.Errorf("%.60s: got %d %s, want a 400 with %q", upstream, status, body, want)
		}
	}
	_, body := r.askAt(listed.URL+"/v1", "", prompt, "Belay-Upstream", other.URL)
	r.counts(body, map[string]int{"more than once": 1})
	r.equal("requests", listed.count()+other.count()+r.provider.count(), 0)

	r.askAt(listed.URL+"/v1/", "", "One.")
	r.askAt(r.provider.URL+"/v1", "", "Two.")
	r.equal("addresses", append(listed.targets, r.provider.targets...), []string{"/v1/chat/completions", "/v1/chat/completions"})
	r.counts(text(listed.headers)+text(r.provider.headers), map[string]int{clientKey: 2})
}

func TestAWrongProgramKeyAllowsNothing(t *testing.T) {
	t.Parallel()
	r, other := newRig(t, formats[0], false), newProvider(t, done)
	r.config.ProgramKey = programKey
	r.start()
	status, _ := r.askAt(other.URL, "", prompt, "Belay-Program-Key", programKey[1:])
	r.equal("status, requests", []int{status, other.count() + r.provider.count()}, []int{400, 0})
}

func TestUpstreamsShareAnswersButNoBreaker(t *testing.T) {
	scenario(t, func(r *rig) {
		dead, first, second := newProvider(r.T, down), newProvider(r.T, say("first")), newProvider(r.T, say("second"))
		r.config.Program = "r1" // One gateway then has all the breakers.
		for _, p := range []*provider{dead, first, second} {
			r.list(p.URL)
		}
		r.start()
		r.askAt(dead.URL, "", prompt, "Belay-Start", "1")
		r.askAt(first.URL, "", prompt, "Belay-Start", "2")
		_, body := r.askAt(second.URL, "", prompt, "Belay-Start", "3")
		r.equal("replayed, requests", []any{strings.Contains(body, "first"), first.count(), second.count()}, []any{true, 1, 0})
		r.counts(text(r.show()), map[string]int{"theirs@" + second.Listener.Addr().String(): 0})
		for _, p := range []*provider{dead, first} {
			r.equal("has a route of its own", strings.Contains(text(r.show()), "theirs@"+p.Listener.Addr().String()), true)
		}
	})
}

func TestOtherPathsGoToTheNamedUpstreamToo(t *testing.T) {
	t.Parallel()
	r, listed, other := newRig(t, formats[0], false), newProvider(t, done), newProvider(t, done)
	r.list(listed.URL + "/api")
	r.start()
	r.format = &format{path: "/embeddings"}
	_, body := r.askAt(listed.URL+"/api", "?a=1", prompt)
	status, _ := r.askAt(other.URL, "", prompt)
	r.equal("reply, status, requests", []any{body, status, other.count() + r.provider.count()}, []any{`{"asked":"/api/embeddings?a=1"}`, 400, 0})
}
