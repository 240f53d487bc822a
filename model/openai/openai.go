// Package openai reaches OpenAI's models, and the many servers that speak its
// formats: Azure, OpenRouter, Ollama, vLLM, llama.cpp and others.
package openai

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/endpoint"
	"github.com/belay/belay/internal/wire/responses"
	"github.com/belay/belay/model"
)

// Chat returns a model behind the Chat Completions API. BaseURL is what comes
// before "/chat/completions", and defaults to https://api.openai.com/v1.
func Chat(config model.Config) (model.Model, error) {
	return provider("openai", chat.Format, "/chat/completions").New(config)
}

// Responses returns a model behind the Responses API. It stores nothing on the
// server: reasoning comes back encrypted and is kept in the history. BaseURL is
// what comes before "/responses", and has the same default as for [Chat].
func Responses(config model.Config) (model.Model, error) {
	return provider("openai-responses", responses.Format, "/responses").New(config)
}

func provider(name string, format *wire.Format, path string) endpoint.Provider {
	return endpoint.Provider{
		Name:       name,
		Format:     format,
		DefaultURL: "https://api.openai.com/v1",
		Root: func(host, written string) string {
			switch {
			case written == "" && host == "api.openai.com":
				return "/v1"
			case written == "" && strings.HasSuffix(host, ".openai.azure.com"):
				return "/openai/v1"
			}
			return strings.TrimSuffix(written, path)
		},
		Path:      func(string) string { return path },
		KeyHeader: keyHeader,
	}
}

func keyHeader(key string, base *url.URL) http.Header {
	header := http.Header{"Authorization": {"Bearer " + key}}
	// Azure's APIs that are versioned by date accept only a sign-in token as the bearer,
	// and look for an API key in this header.
	if base.Query().Has("api-version") || strings.HasSuffix(base.Hostname(), ".azure.com") {
		header.Set("Api-Key", key)
	}
	return header
}
