package gateway

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/responses"
)

// Azure serves OpenAI's formats at an address of the customer's own, with the model in the path or in the
// body. A client can reach that address in two ways. Under /azure lies all of its host, so that a program's
// endpoint can be replaced whatever its path. Under /openai lies what Azure's SDKs put after an endpoint.

var errNoAzure = errors.New("this gateway does not know your Azure resource; set AZURE_OPENAI_ENDPOINT where Belay runs, or configure models")

// azureRequest is what the path of a request for Azure says.
type azureRequest struct {
	// base is the base URL that the client would have called, or nil if the gateway knows no resource.
	base *url.URL
	// deployment is empty if the path names none.
	deployment string
}

var (
	azureModelPath = regexp.MustCompile(`^(.*)(/chat/completions|/responses)$`)
	deploymentPath = regexp.MustCompile(`/deployments/([^/]+)$`)
)

// deploymentIn returns the deployment that a base URL ends with, or "".
func deploymentIn(base string) (name string) {
	if found := deploymentPath.FindStringSubmatch(strings.TrimRight(base, "/")); found != nil {
		name, _ = url.PathUnescape(found[1])
	}
	return name
}

func (g *Gateway) handleAzure(prefix string) {
	resource := ""
	if g.AzureEndpoint != nil {
		resource, _, _ = strings.Cut(strings.TrimRight(g.AzureEndpoint.EscapedPath(), "/")+"/", "/openai/")
	}
	for route, root := range map[string]string{"/azure": "", "/openai": strings.TrimSuffix(resource, "/") + "/openai"} {
		g.handle(prefix+route+"/{rest...}", func(w http.ResponseWriter, r *http.Request, runID string) {
			if path, ok := restOf(w, r); ok {
				g.serveAzure(w, r, runID, root+path)
			}
		})
	}
}

// serveAzure serves an escaped path on Azure's host.
func (g *Gateway) serveAzure(w http.ResponseWriter, r *http.Request, runID, path string) {
	found := azureModelPath.FindStringSubmatch(path)
	switch {
	case r.Method == http.MethodPost && found != nil:
		d := chat.Dialect
		if found[2] == responses.Dialect.Path("") {
			d = responses.Dialect
		}
		g.relay(w, r, d, runID, &azureRequest{g.atAzure(found[1]), deploymentIn(found[1])})
	case r.Method == http.MethodPost && azureModelPath.MatchString(strings.ToLower(r.URL.Path)):
		WriteError(w, r, http.StatusNotFound, misspeltPath)
	case g.AzureEndpoint == nil:
		WriteError(w, r, http.StatusBadRequest, errNoAzure.Error())
	default:
		g.proxy(w, r, g.upstreams.clientsAt(chat.Dialect, g.atAzure("")), path)
	}
}

var doubledSlash = regexp.MustCompile(`^((?:/runs/[^/]+)?/azure)//`)

// withSingleSlash mends the path of a program that has added a slash to an endpoint that ends in one, as
// Azure's do. The router would redirect it, and a client need not follow.
func withSingleSlash(r *http.Request) *http.Request {
	if !strings.Contains(r.URL.Path, "/azure//") {
		return r
	}
	r = r.Clone(r.Context())
	r.URL.RawPath = doubledSlash.ReplaceAllString(r.URL.EscapedPath(), "$1/")
	r.URL.Path, _ = url.PathUnescape(r.URL.RawPath) // It has come from a URL.
	return r
}

// atAzure returns the URL of an escaped path on Azure's host, or nil if the gateway knows none.
func (g *Gateway) atAzure(path string) *url.URL {
	if g.AzureEndpoint == nil {
		return nil
	}
	unescaped, _ := url.PathUnescape(path) // It has come from a URL.
	return &url.URL{Scheme: g.AzureEndpoint.Scheme, Host: strings.ToLower(g.AzureEndpoint.Host), Path: unescaped, RawPath: path}
}

// needsAPIVersion reports whether a configured model must be passed a client's api-version. It must if its
// address is of Azure's older kind, and has no version of its own.
func (t target) needsAPIVersion() bool {
	base := t.Base()
	return !base.Query().Has("api-version") && (deploymentIn(base.Path) != "" || strings.HasSuffix(base.Path, "/openai"))
}
