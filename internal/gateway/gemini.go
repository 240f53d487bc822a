package gateway

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/wire/endpoint"
	"github.com/belay/belay/internal/wire/gemini"
)

// geminiVersions are the versions of an API that only Google has. It has v1 too.
var geminiVersions = []string{"v1beta", "v1beta1", "v1alpha"}

var versionInPath = regexp.MustCompile(`^(?:.*?/runs/[^/]*)?/([^/]*)/`)

// versionOf returns the first segment of a request's path after that of its run.
func versionOf(r *http.Request) string {
	if found := versionInPath.FindStringSubmatch(r.URL.EscapedPath()); found != nil {
		return found[1]
	}
	return ""
}

// isGeminis reports whether a request is from a client of Gemini's own API.
func isGeminis(r *http.Request) bool {
	version := versionOf(r)
	return slices.Contains(geminiVersions, version) || version == "models" || gemini.Resembles(r.URL.Path) ||
		r.Header.Get("X-Goog-Api-Key") != "" && r.Header.Get("Authorization") == ""
}

// inClientsVersion returns a default upstream as the client would have called it. Google's clients
// put a version of their own choice after the base URL.
func inClientsVersion(upstream *endpoint.Endpoint, r *http.Request) *endpoint.Endpoint {
	const usual = "/v1beta"
	base, version := upstream.Base(), versionOf(r)
	if upstream.Format != gemini.Format || !strings.HasSuffix(base.Path, usual) || version != "v1" && !slices.Contains(geminiVersions, version) {
		return upstream
	}
	base.Path, base.RawPath = strings.TrimSuffix(base.Path, usual)+"/"+version, strings.TrimSuffix(base.EscapedPath(), usual)+"/"+version
	return upstream.At(base)
}
