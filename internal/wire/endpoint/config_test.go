package endpoint_test

import (
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/model"
)

func TestBaseURLs(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		provider            provider
		written, root, path string
	}{
		{chat, "/v1", "/v1", "/chat/completions"},
		{chat, "/v1//", "/v1", "/chat/completions"},
		{chat, "", "", "/chat/completions"},
		{chat, "/v1/chat/completions", "/v1", "/chat/completions"},
		{chat, "/openai/deployments/a%2Fb/?api-version=1#top", "/openai/deployments/a%2Fb", "/chat/completions?api-version=1"},
		{responses, "/v1/responses", "/v1", "/responses"},
		{claude, "", "/v1", "/messages"},
		{claude, "/v1/", "/v1", "/messages"},
		{claude, "/anthropic/v1/messages?beta=true", "/anthropic/v1", "/messages?beta=true"},
		{google, "/", "/v1beta", "/models/m:streamGenerateContent?alt=sse"},
		{google, "/v1beta/models?key=k", "/v1beta", "/models/m:streamGenerateContent?key=k&alt=sse"},
		{google, "/v1beta1/publishers/google", "/v1beta1/publishers/google", "/models/m:streamGenerateContent?alt=sse"},
	} {
		s := serve(t, respond(http.StatusOK, ""))
		m := c.provider.open(t, model.Config{BaseURL: s.URL + c.written, APIKey: key + "\n"})
		_, _, _ = ask(t, m, prompt())
		r := s.only(t)
		if r.RequestURI != c.root+c.path {
			t.Errorf("%s %q: asked %s", c.provider.name, c.written, r.RequestURI)
		}
		if want := c.provider.name + "/m@" + r.Host + c.root; m.Info().ID != want {
			t.Errorf("ID is %s, want %s", m.Info().ID, want)
		}
		if azure := strings.Contains(c.written, "api-version"); azure != (r.Header.Get("Api-Key") == key) {
			t.Errorf("%s %q: headers %v", c.provider.name, c.written, r.Header)
		}
	}
}

func TestThePublicAddressIsLeftOutOfTheID(t *testing.T) {
	t.Parallel()
	for i, written := range []string{"https://API.openai.com", "https://api.openai.com/v1/", "https://api.anthropic.com", "https://generativelanguage.googleapis.com/"} {
		p := providers[i]
		for _, base := range []string{"", written} {
			if id := p.open(t, model.Config{BaseURL: base}).Info().ID; id != p.name+"/m" {
				t.Errorf("%q gives %s", base, id)
			}
		}
	}
}

func TestAModelsNameStaysInItsPathSegment(t *testing.T) {
	t.Parallel()
	s, p := serve(t, respond(http.StatusOK, "")), google
	p.model = "models/../a?b"
	_, _, _ = ask(t, p.at(t, s), prompt())
	if got := s.only(t).RequestURI; got != "/v1/models/..%2Fa%3Fb:streamGenerateContent?alt=sse" {
		t.Errorf("asked %s", got)
	}
}

func TestInfo(t *testing.T) {
	eachProvider(t, func(t *testing.T, p provider) {
		limits := model.Limits{Rate: 2, Concurrency: 3}
		info := p.open(t, model.Config{
			BaseURL: "https://ann:password@models.example/v1?api-version=2025-01-01&sig=signature",
			APIKey:  key,
			Headers: map[string]string{"X-Proxy": "Bearer token-12", "X-Api-Token": "other-token", "X-Key": "none", "X-Title": "billing-agent"},
			Limits:  limits,
		}).Info()
		if info.ID != p.name+"/m@models.example/v1" || info.Limits != limits {
			t.Errorf("got %+v", info)
		}
		if want := []string{"Bearer token-12", "YW5uOnBhc3N3b3Jk", "other-token", "password", "signature", key, "token-12"}; !slices.Equal(info.Secrets, want) {
			t.Errorf("secrets are %q, want %q", info.Secrets, want)
		}
	})
}

func TestBadConfigurationIsNamedAndNotQuoted(t *testing.T) {
	eachProvider(t, func(t *testing.T, p provider) {
		for _, c := range []struct {
			config model.Config
			want   string
		}{
			{model.Config{}, "model is empty"},
			{model.Config{Model: "a\nb"}, "model holds"},
			{model.Config{Model: "m", BaseURL: "localhost:8080/?k=" + key}, "base_url"},
			{model.Config{Model: "m", BaseURL: "http://a:" + key + "@b:c"}, "base_url"},
			{model.Config{Model: "m", BaseURL: "ftp://models.example"}, "base_url"},
			{model.Config{Model: "m", APIKey: key + "\nx"}, "api_key"},
			{model.Config{Model: "m", Headers: map[string]string{"Authorization: " + key: ""}}, "headers"},
			{model.Config{Model: "m", Headers: map[string]string{"X-A": key + "\r\nX-B: c"}}, "X-A"},
			{model.Config{Model: "m", Options: map[string]any{"stream": false}}, `"stream"`},
			{model.Config{Model: "m", Options: map[string]any{"messages": nil, "input": nil, "contents": nil}}, "Belay's to set"},
			{model.Config{Model: "m", Options: map[string]any{"temperature": math.NaN()}}, `"temperature"`},
			{model.Config{Model: "m", Options: map[string]any{"tools": "search"}}, "list"},
			{model.Config{Model: "m", Limits: model.Limits{Timeout: -1}}, "negative"},
		} {
			m, err := p.new(c.config)
			if m != nil || err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), key) {
				t.Errorf("%+v: got %v, want an error about %s", c.config, err, c.want)
			}
		}
	})
}

func TestInfoNamesHostedTools(t *testing.T) {
	t.Parallel()
	tools := []any{map[string]any{"type": "web_search"}, map[string]any{"type": "mcp", "server_label": "pay", "require_approval": "never"}}
	info := responses.open(t, model.Config{Options: map[string]any{"tools": tools}}).Info()
	if !slices.Equal(info.HostedTools, []string{"pay"}) {
		t.Errorf("got %q", info.HostedTools)
	}
}
