package inspector

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func ask(serve func(http.ResponseWriter, *http.Request) bool, method, path string) (reply *httptest.ResponseRecorder, served bool) {
	reply = httptest.NewRecorder()
	return reply, serve(reply, httptest.NewRequest(method, path, nil))
}

func TestAllThatThePageNamesIsServedUnderThePolicy(t *testing.T) {
	t.Parallel()
	reference := regexp.MustCompile(`(?:href=|src=|from )"(?:\./|inspector/)([^"]+)"`)
	seen := map[string]bool{}
	for paths := []string{"/"}; len(paths) > 0; paths = paths[1:] {
		reply, served := ask(Serve, http.MethodGet, paths[0])
		if header := reply.Header(); !served || reply.Code != http.StatusOK || header.Get("X-Content-Type-Options") != "nosniff" ||
			!strings.Contains(header.Get("Content-Security-Policy"), "frame-ancestors 'none'") {
			t.Errorf("%s: got %d with %v", paths[0], reply.Code, header)
		}
		for _, match := range reference.FindAllStringSubmatch(reply.Body.String(), -1) {
			if !seen[match[1]] {
				seen[match[1]], paths = true, append(paths, assets+match[1])
			}
		}
	}
	files, _ := fs.ReadDir(web, "web")
	for _, file := range files {
		if !seen[file.Name()] && file.Name() != "index.html" {
			t.Errorf("nothing uses %s", file.Name())
		}
	}
}

func TestOtherRequestsAreLeftAlone(t *testing.T) {
	t.Parallel()
	for _, request := range []string{
		"POST /", "PUT /inspector/main.js", "GET /api/runs", "GET /main.js", "GET /inspector/", "GET /inspector/absent.js",
		"GET /inspector/index.html", "GET /inspector/../web/main.js", "GET /runs/r/inspector/main.js",
	} {
		method, path, _ := strings.Cut(request, " ")
		if reply, served := ask(ServeAnonymous, method, path); served || len(reply.Header()) > 0 {
			t.Errorf("%s was answered", request)
		}
	}
}

func TestWithoutTheTokenThePageIsA401(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]int{"/": http.StatusUnauthorized, "/inspector/main.js": http.StatusOK} {
		if reply, _ := ask(ServeAnonymous, http.MethodGet, path); reply.Code != want || reply.Body.Len() == 0 {
			t.Errorf("%s: got %d, want %d", path, reply.Code, want)
		}
	}
}
