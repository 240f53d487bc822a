package server

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
)

const testToken = "token-0123456789abcdef"

func refusePlainly(w http.ResponseWriter, _ *http.Request, status int, message string) {
	http.Error(w, message, status)
}

// through passes one request through a guard, with no socket. It returns the reply,
// and the request as the handler saw it, if it did.
func through(t *testing.T, config Config, target string, headers ...string) (reply *httptest.ResponseRecorder, seen *http.Request) {
	t.Helper()
	config.Refuse = refusePlainly
	g, err := newGuard(config)
	if err != nil {
		t.Fatal(err)
	}
	r, reply := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { seen = r })
	g.around(handler, handler).ServeHTTP(reply, r)
	return reply, seen
}

func TestOnlyLoopbackMayGoWithoutAToken(t *testing.T) {
	t.Parallel()
	for address, open := range map[string]bool{
		"127.0.0.1:80": true, "127.8.9.1:0": true, "[::1]:80": true, "LocalHost:80": true, "[::ffff:127.0.0.1]:80": true,
		":80": false, "0.0.0.0:80": false, "[::]:80": false, "192.0.2.1:80": false, "belay.example:80": false,
		"localhost.example:80": false, "127.0.0.1.example:80": false, "0:80": false,
	} {
		if _, err := newGuard(Config{Address: address}); open != (err == nil) || !open && !strings.Contains(err.Error(), "BELAY_TOKEN") {
			t.Errorf("%s without a token: got %v", address, err)
		}
		if _, err := newGuard(Config{Address: address, Token: testToken}); err != nil {
			t.Errorf("%s with a token: got %v", address, err)
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	t.Parallel()
	const at = "127.0.0.1:0"
	for _, config := range []Config{
		{Address: "8080"}, {Address: "http://127.0.0.1:80"}, {Address: "127.0.0.1:"}, {Address: "127.0.0.1:70000"},
		{Address: at, Token: "hunter2 two"}, {Address: at, Token: strings.Repeat("hunter2", access.MaxToken)},
		{Address: at, AllowHosts: []string{"*"}}, {Address: at, AllowHosts: []string{"https://a.example"}}, {Address: at, AllowHosts: []string{""}},
	} {
		if _, err := newGuard(config); !errors.Is(err, belay.ErrUsage) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v", config, err)
		}
	}
}

func TestTheTokenIsRequiredAndThenRemoved(t *testing.T) {
	t.Parallel()
	config := Config{Address: "127.0.0.1:1", Token: testToken}
	for headers, left := range map[string]string{
		"Belay-Token: T": "map[]", "Authorization: Bearer T": "map[]", "Authorization: bearer  T": "map[]", "X-Api-Key: T": "map[]",
		"Belay-Token: T|Authorization: Bearer own":            "map[Authorization:[Bearer own]]",
		"Belay-Token: T|Authorization: Bearer T|X-Api-Key: T": "map[]",
		"Belay-Token: wrong|X-Api-Key: own|X-Api-Key: T":      "map[]",
		"Accept: T": "", "Belay-Token: ": "", "Belay-Token: Tx": "", "Authorization: Bearer ": "", "Authorization: Basic T": "",
	} {
		sent := strings.Split(strings.ReplaceAll(headers, " T", " "+testToken), "|")
		switch reply, seen := through(t, config, "http://127.0.0.1:1/v1/messages", sent...); {
		case left == "" && (seen != nil || reply.Code != http.StatusUnauthorized):
			t.Errorf("%s: got %d", headers, reply.Code)
		case left != "" && (seen == nil || fmt.Sprint(seen.Header) != left):
			t.Errorf("%s: got %d and %v, want the headers %s", headers, reply.Code, seen, left)
		}
	}
	if _, seen := through(t, config, "http://127.0.0.1:1/healthz"); seen == nil {
		t.Error("a probe of health needs the token")
	}
}

func TestOnlyWhatIsAnonymousGoesWithoutTheToken(t *testing.T) {
	t.Parallel()
	config := Config{Address: "127.0.0.1:1", Token: testToken, Anonymous: func(_ http.ResponseWriter, r *http.Request) bool { return r.URL.Path == "/" }}
	for target, want := range map[string]int{
		"http://127.0.0.1:1/": http.StatusOK, "http://127.0.0.1:1/api/runs": http.StatusUnauthorized, "http://other.example/": http.StatusForbidden,
	} {
		if reply, seen := through(t, config, target); reply.Code != want || seen != nil {
			t.Errorf("%s: got %d, want %d; the handler saw %v", target, reply.Code, want, seen)
		}
	}
}

func TestAPassStandsInForTheToken(t *testing.T) {
	t.Parallel()
	config := Config{Address: "127.0.0.1:1", Token: testToken, Pass: "PASS"}
	if _, seen := through(t, config, "http://127.0.0.1:1/PASS/runs/a%2Fb/mcp?x=1"); seen == nil || seen.URL.RequestURI() != "/runs/a%2Fb/mcp?x=1" {
		t.Errorf("got %v", seen)
	}
	for _, path := range []string{"/runs/a/mcp", "/PASSx/runs/a/mcp", "/runs/PASS/mcp"} {
		if _, seen := through(t, config, "http://127.0.0.1:1"+path); seen != nil {
			t.Errorf("%s was served", path)
		}
	}
}

func TestForeignHostsAndPagesAreRefused(t *testing.T) {
	t.Parallel()
	local := Config{Address: "127.0.0.1:1", AllowHosts: []string{"Belay.example"}}
	exposed := Config{Address: ":1", Token: testToken}
	for _, c := range []struct {
		config  Config
		host    string
		headers string
		served  bool
	}{
		{local, "127.0.0.1:1", "", true},
		{local, "localhost.:9", "", true},
		{local, "[::1]:1", "", true},
		{local, "belay.EXAMPLE:443", "", true},
		{local, "other.example:1", "", false},
		{local, "other.example:1", "Origin: http://other.example:1", false},
		{local, "localhost.other.example", "", false},
		{local, "0.0.0.0:1", "", false},
		{exposed, "192.0.2.1:1", "", true},
		{exposed, "other.example:1", "", false},
		{local, "localhost:1", "Origin: http://localhost:1", true},
		{local, "127.0.0.1:1", "Origin: https://belay.example", true},
		{local, "localhost:1", "Origin: http://localhost:3000", false},
		{local, "belay.example", "Origin: https://belay.example:8443", false},
		{local, "localhost:1", "Origin: null", false},
		{local, "localhost:1", "Origin: ", false},
		{local, "localhost:1", "Origin: http://localhost:1|Origin: http://other.example", false},
		{exposed, "192.0.2.1:1", "Origin: http://192.0.2.2:1", false},
		{local, "localhost:1", "Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: image", false},
		{local, "localhost:1", "Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: iframe", false},
		{local, "localhost:1", "Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: document", true},
		{local, "localhost:1", "Sec-Fetch-Mode: cors", true},
	} {
		for _, path := range []string{"/api/runs", "/healthz"} {
			reply, seen := through(t, c.config, "http://"+c.host+path, strings.Split(c.headers+"|Belay-Token: "+testToken, "|")...)
			if c.served != (seen != nil) || !c.served && (reply.Code != http.StatusForbidden || !strings.Contains(reply.Body.String(), "--allow-host")) {
				t.Errorf("%s%s with %q: got %d %s", c.host, path, c.headers, reply.Code, reply.Body)
			}
		}
	}
}
