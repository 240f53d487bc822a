// Package gemini reaches Google's models, through the Gemini API or Vertex AI.
//
// It is not built on google.golang.org/genai, which mistakes a cut stream for a
// complete one, rounds large numbers in arguments, and links gRPC and Google's
// sign-in into every program. It is tested against that SDK instead.
package gemini

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/belay/belay/internal/wire/endpoint"
	"github.com/belay/belay/internal/wire/gemini"
	"github.com/belay/belay/model"
)

var version = regexp.MustCompile(`/v\d+((alpha|beta)\d*)?(/|$)`)

// New returns a model behind the generateContent API. BaseURL is what comes
// before "/models", and defaults to https://generativelanguage.googleapis.com.
// If it names no version, "/v1beta" is added.
func New(config model.Config) (model.Model, error) {
	config.Model = strings.TrimPrefix(config.Model, "models/")
	return endpoint.Provider{
		Name:       "gemini",
		Format:     gemini.Format,
		DefaultURL: "https://generativelanguage.googleapis.com/v1beta",
		Root: func(_, written string) string {
			if written = strings.TrimSuffix(written, "/models"); !version.MatchString(written) {
				written += "/v1beta"
			}
			return written
		},
		Path: func(model string) string {
			return "/models/" + url.PathEscape(model) + ":streamGenerateContent?alt=sse"
		},
		KeyHeader: func(key string, _ *url.URL) http.Header { return http.Header{"X-Goog-Api-Key": {key}} },
	}.New(config)
}
