package config

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
	"github.com/belay/belay/model/gemini"
	"github.com/belay/belay/model/openai"
)

var providers = map[string]struct {
	build func(model.Config) (model.Model, error)
	host  string
	// variables usually hold the key to host.
	variables []string
}{
	"openai":           {openai.Chat, "api.openai.com", []string{"OPENAI_API_KEY"}},
	"openai-responses": {openai.Responses, "api.openai.com", []string{"OPENAI_API_KEY"}},
	"openai-auto":      {openAIAuto, "api.openai.com", []string{"OPENAI_API_KEY"}},
	"anthropic":        {anthropic.New, "api.anthropic.com", []string{"ANTHROPIC_API_KEY"}},
	"gemini":           {gemini.New, "generativelanguage.googleapis.com", []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"}},
}

// openAIAuto speaks Responses to OpenAI, whose current models take tools only there, and
// Chat Completions to any other server. One file can so serve both by its base_url.
func openAIAuto(config model.Config) (model.Model, error) {
	address := strings.TrimSpace(config.BaseURL)
	if base, err := url.Parse(address); address == "" || err == nil && strings.HasSuffix("."+strings.ToLower(base.Hostname()), ".api.openai.com") {
		return openai.Responses(config)
	}
	return openai.Chat(config)
}

// usualKey returns the key of a model that states none, and the variable that
// should hold it. Both are empty for any server but the provider's own, which
// must not be sent that key.
func (m *modelSpec) usualKey(getenv func(string) (string, bool)) (key, variable string) {
	provider, known := providers[m.Provider]
	if !known || m.has("api_key") {
		return "", ""
	}
	if base, err := url.Parse(m.BaseURL); m.BaseURL != "" && (err != nil || base.Scheme != "https" || !strings.EqualFold(base.Host, provider.host)) {
		return "", ""
	}
	for _, name := range provider.variables {
		if key, _ := getenv(name); key != "" {
			return key, name
		}
	}
	return "", provider.variables[0]
}

func (a *agentSpec) allModels() []*modelSpec {
	all := slices.Concat(a.Models, a.ReflectModels)
	if a.Interpreter != nil {
		all = append(all, a.Interpreter)
	}
	return all
}

func (b *builder) model(spec *modelSpec) model.Model {
	config := model.Config{
		Model: spec.Model, BaseURL: spec.BaseURL, APIKey: spec.APIKey, Headers: spec.Headers, Options: map[string]any{}, Price: b.priceOf(spec),
		Limits: model.Limits{
			Timeout: time.Duration(spec.Timeout), IdleTimeout: time.Duration(spec.IdleTimeout),
			Rate: float64(spec.Rate), Concurrency: int(spec.Concurrency),
		},
	}
	for name, value := range spec.Options {
		config.Options[name] = value
	}
	if key, variable := spec.usualKey(b.getenv); key != "" {
		config.APIKey = key
	} else if variable != "" && len(spec.Headers) == 0 {
		b.problems.add(spec.place, "the variable %s is not set; export it, or give api_key", variable)
	}
	built, err := providers[spec.Provider].build(config)
	if err != nil {
		b.problems.add(spec.place, "%v", err)
	}
	return built
}
