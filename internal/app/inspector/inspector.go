// Package inspector serves the web page on which runs are watched and settled. Its
// files are the same for everyone: all that it shows comes from the run API.
package inspector

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed web
var web embed.FS

// assets is where the page's scripts and styles are served.
const assets = "/inspector/"

// policy lets the page load its own files and call its own server, and forbids
// every way of turning a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// assetTypes stands in for package mime, whose answers the machine's settings change.
var assetTypes = map[string]string{".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}

// Serve answers a request for one of the inspector's files, and reports whether it
// was one.
func Serve(w http.ResponseWriter, r *http.Request) bool { return serve(w, r, http.StatusOK) }

// ServeAnonymous is [Serve] for a request that lacks the token. The page then comes
// with the status 401, and asks for the token.
func ServeAnonymous(w http.ResponseWriter, r *http.Request) bool {
	return serve(w, r, http.StatusUnauthorized)
}

func serve(w http.ResponseWriter, r *http.Request, pageStatus int) bool {
	name, isAsset := strings.CutPrefix(r.URL.Path, assets)
	kind, status := assetTypes[path.Ext(name)], http.StatusOK
	if r.URL.Path == "/" {
		name, kind, status = "index.html", "text/html; charset=utf-8", pageStatus
	} else if !isAsset || kind == "" {
		return false
	}
	content, err := web.ReadFile("web/" + name)
	if err != nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	header := w.Header()
	header.Set("Content-Type", kind)
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	w.WriteHeader(status)
	_, _ = w.Write(content) // The client has gone.
	return true
}
