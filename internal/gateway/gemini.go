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

var finalVersion = regexp.MustCompile(`/v\d\w*$`)

// handleBesideGemini passes on the requests that Google's clients make outside the API's version: uploads and the Live API.
func (g *Gateway) handleBesideGemini(prefix string) {
	for _, route := range []string{"/upload", "/ws"} {
		g.handle(prefix+route+"/{rest...}", func(w http.ResponseWriter, r *http.Request, _ string) {
			path, ok := restOf(w, r)
			if !ok {
				return
			}
			// The later requests of an upload may bear no key, and must go where the first went.
			to := target{Endpoint: g.upstreams.defaults[gemini.Format][0], clients: true}
			if configured := g.upstreams.usual[gemini.Format]; g.upstreams.configured && len(configured) > 0 {
				to = target{Endpoint: configured[0]}
			}
			root := to.Base()
			root.Path, root.RawPath = finalVersion.ReplaceAllString(root.Path, ""), finalVersion.ReplaceAllString(root.EscapedPath(), "")
			to.Endpoint = to.At(root)
			g.proxy(w, r, to, route+path)
		})
	}
}

// redirectUpload has the rest of an upload come to the program's own URL. Google's clients put the gateway's host
// into the address that the provider gives them, but not the path before the API's, which may be what lets them in.
func (g *Gateway) redirectUpload(resp *http.Response) error {
	const header = "X-Goog-Upload-Url"
	if _, rest, ok := strings.Cut(resp.Header.Get(header), "/upload/"); ok && g.ProgramURL != "" {
		resp.Header.Set(header, g.ProgramURL+"/upload/"+rest)
	}
	return nil
}
