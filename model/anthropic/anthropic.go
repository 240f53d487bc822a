// Package anthropic reaches Anthropic's models, and other servers that speak
// its Messages API.
package anthropic

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/endpoint"
	"github.com/belay/belay/model"
)

// New returns a model behind the Messages API. BaseURL may end in "/v1" or not,
// and defaults to https://api.anthropic.com. Unless the options set max_tokens,
// it is 8192 more than any thinking budget.
//
// Prompts are cached, unless the options have cache_control. Set it to nil for no caching.
func New(config model.Config) (model.Model, error) {
	return endpoint.Provider{
		Name:       "anthropic",
		Format:     anthropic.Format,
		DefaultURL: "https://api.anthropic.com/v1",
		Root: func(_, written string) string {
			return strings.TrimSuffix(strings.TrimSuffix(written, "/v1/messages"), "/v1") + "/v1"
		},
		Path:      func(string) string { return "/messages" },
		Header:    http.Header{"Anthropic-Version": {"2023-06-01"}},
		KeyHeader: func(key string, _ *url.URL) http.Header { return http.Header{"X-Api-Key": {key}} },
	}.New(config)
}
