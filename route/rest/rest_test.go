package rest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/rest"
)

// service records each request as "METHOD URI KEY BODY".
type service struct {
	*httptest.Server
	mu  sync.Mutex
	log []string
}

func serve(t *testing.T, handler http.HandlerFunc) *service {
	s := new(service)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		s.mu.Lock()
		s.log = append(s.log, strings.Join(strings.Fields(fmt.Sprintln(req.Method, req.RequestURI, req.Header.Get("Idempotency-Key"), string(body))), " "))
		s.mu.Unlock()
		if handler != nil {
			handler(w, req)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *service) requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.log)
}

func mustNew(t testing.TB, config rest.Config) route.Route {
	t.Helper()
	r, err := rest.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// call makes one call, taking the configured URL as a path on the service.
func (s *service) call(t *testing.T, config rest.Config, args string, keyed bool) (route.Result, *failure.Error) {
	t.Helper()
	config.URL = s.URL + config.URL
	result, err := mustNew(t, config).Call(t.Context(), route.Call{Arguments: []byte(args), Key: "k1", Keyed: keyed})
	return result, failure.FromError(err)
}

func TestWhatIsSent(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		config     rest.Config
		args, want string
		keyed      bool
	}{
		{rest.Config{URL: "/pay"}, `{"n":12345678901234567890.10}`, `POST /pay {"n":12345678901234567890.10}`, false},
		{rest.Config{URL: "/pay/{id}"}, `{"id":7,"n":1}`, `POST /pay/7 k1 {"n":1}`, true},
		{rest.Config{URL: "/pay", KeyArg: "ref"}, `{"ref":"mine"}`, `POST /pay {"ref":"k1"}`, true},
		{rest.Config{URL: "/pay", KeyHeader: "X-Request-Id"}, `{}`, `POST /pay {}`, true},
		{rest.Config{URL: "/pay", Headers: map[string]string{"idempotency-key": `"{$key}"`}}, `{}`, `POST /pay "k1" {}`, true},
		{rest.Config{URL: "/pay", Headers: map[string]string{"Content-Type": "application/x-www-form-urlencoded"}}, `{"a":"b c"}`, `POST /pay a=b+c`, false},
		{rest.Config{Method: "get", URL: "/by/{$key}"}, `{"a":[1,"x&y"],"b":null,"c":{"d":true}}`, `GET /by/k1?a=1&a=x%26y&c=%7B%22d%22%3Atrue%7D`, false},
		{rest.Config{Method: "DELETE", URL: "/é/{id}"}, `{"id":"a/b?c#d","force":true}`, `DELETE /%C3%A9/a%2Fb%3Fc%23d?force=true`, false},
		{rest.Config{Method: "GET", URL: "/?q={q}&org_id=1&f[a]=1"}, `{"q":"x&org_id=2","org_id":3,"ORG.ID":4,"org_id[]":5,"f":6,"f[b]":7}`,
			`GET /?q=x%26org_id%3D2&org_id=1&f[a]=1&f%5Bb%5D=7`, false},
	} {
		s := serve(t, nil)
		if _, e := s.call(t, test.config, test.args, test.keyed); e != nil || !slices.Equal(s.requests(), []string{test.want}) {
			t.Errorf("sent %q, %v; want %q", s.requests(), e, test.want)
		}
	}
}

func TestArgumentsThatWouldLeaveThePathAreNotSent(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	for _, args := range []string{`{}`, `[]`, `{"id":null}`, `{"id":""}`, `{"id":"."}`, `{"id":".."}`, `{"id":"/"}`, `{"id":"a/../b"}`, `{"id":"..\\b"}`} {
		if _, e := s.call(t, rest.Config{URL: "/items/{id}"}, args, false); e == nil || e.Class != failure.InvalidRequest || !e.NotRun {
			t.Errorf("%s gave %#v", args, e)
		}
	}
	if sent := s.requests(); len(sent) > 0 {
		t.Errorf("sent %q", sent)
	}
}

func TestBadConfiguration(t *testing.T) {
	t.Parallel()
	const valid = "https://pay.example/?key=hush"
	for says, config := range map[string]rest.Config{
		"scheme or host":  {URL: "https://pay.example{path}?key=hush"},
		"must start with": {URL: "user:hush@pay.example/charges"},
		"stray %":         {URL: "https://pay.example/100%?key=hush"},
		"name of a query": {URL: valid + "&{name}=1"},
		"HTTP method":     {URL: valid, Method: "GET /"},
		"line break":      {URL: valid, Headers: map[string]string{"Authorization": "hush\nX: y"}},
		"header name":     {URL: valid, Headers: map[string]string{"Authorization: hush": ""}},
		"only one":        {URL: valid, KeyHeader: "A", KeyArg: "b"},
		"300 to 599":      {URL: valid, NotRun: []int{200}},
	} {
		if _, err := rest.New(config); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want an error saying %q", err, says)
		}
	}
}

func TestInfo(t *testing.T) {
	t.Parallel()
	info := func(query string) route.Info {
		return mustNew(t, rest.Config{
			URL:     "https://me:hush-password@pay.example/charges" + query,
			Headers: map[string]string{"X-Api-Key": "hush-header", "X-Auth-Token": "Bearer hush-bearer", "X-Version": "2026-01-01"},
		}).Info()
	}
	got := info("?api_key=hush-query")
	slices.Sort(got.Secrets)
	want := []string{"bWU6aHVzaC1wYXNzd29yZA==", "hush-bearer", "hush-header", "hush-password", "hush-query"}
	if got.ID != "POST https://pay.example/charges" || !slices.Equal(got.Secrets, want) {
		t.Errorf("got %+v", got)
	}
	if eu := info("?region=europe").ID; eu == info("?region=asia").ID || strings.Contains(eu, "europe") {
		t.Errorf("the ID %q must tell queries apart without showing them", eu)
	}
}

func TestNotRunStatuses(t *testing.T) {
	t.Parallel()
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	for status, want := range map[int]bool{502: true, 503: false} {
		if _, e := s.call(t, rest.Config{NotRun: []int{status}}, `{}`, false); e == nil || e.NotRun != want {
			t.Errorf("a 502 with NotRun %d gave %#v", status, e)
		}
	}
}

func TestRedirects(t *testing.T) {
	t.Parallel()
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request left its origin") })
	for _, test := range []struct {
		method   string
		status   int
		location string
		requests int
		result   string // empty for a failure
	}{
		{"POST", 307, "/receipt", 1, ""},
		{"POST", 308, "/receipt", 1, ""},
		{"POST", 302, "/receipt", 1, ""},
		{"POST", 303, "/receipt", 2, "paid"},
		{"POST", 303, "/missing", 2, "accepted"},
		{"POST", 303, other.URL, 1, "accepted"},
		{"POST", 303, "/login", 1, ""},
		{"GET", 307, "/receipt", 2, "paid"},
		{"GET", 302, "/missing", 2, ""},
		{"GET", 302, "/", 6, ""},
		{"GET", 302, other.URL + "?key=hush", 1, ""},
		{"GET", 303, other.URL, 1, ""},
	} {
		s := serve(t, func(w http.ResponseWriter, req *http.Request) {
			switch req.URL.Path {
			case "/":
				http.Redirect(w, req, test.location, test.status)
			case "/receipt":
				fmt.Fprint(w, "paid")
			default:
				http.NotFound(w, req)
			}
		})
		result, e := s.call(t, rest.Config{Method: test.method, URL: "/", NotRun: []int{404}}, `{}`, true)
		sent := s.requests()
		if len(sent) != test.requests || slices.ContainsFunc(sent[1:], func(r string) bool { return strings.HasPrefix(r, "POST") }) {
			t.Errorf("%v: sent %q", test, sent)
		}
		if (e != nil) != (test.result == "") || !strings.Contains(result.Text, test.result) || e != nil && (e.NotRun || strings.Contains(e.Message, "hush")) {
			t.Errorf("%v: got %q, %#v", test, result.Text, e)
		}
	}
}

func TestResults(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		method, declared, body, want string
		media                        int
	}{
		{"GET", "application/json", "", "", 0},
		{"GET", "application/octet-stream", "plain", "plain", 0},
		{"GET", "text/plain; charset=iso-8859-1", "caf\xe9", "café", 0},
		{"GET", "application/octet-stream", "\x89PNG\r\n\x1a\n", "[image/png, 8 bytes]", 1},
		{"GET", "application/zip", "PK\x03\x04\x00", "[binary data, not shown: application/zip, 5 bytes]", 0},
		{"HEAD", "text/csv", "", "HTTP 200 OK: text/csv", 0},
	} {
		s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", test.declared)
			fmt.Fprint(w, test.body)
		})
		if result, e := s.call(t, rest.Config{Method: test.method}, `{}`, false); e != nil || result.Text != test.want || len(result.Media) != test.media {
			t.Errorf("%q gave %v, %v", test.body, result, e)
		}
	}
}

func TestPingSendsNoRequest(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") }))
	defer server.Close()
	r := mustNew(t, rest.Config{URL: server.URL + "/{id}", HTTPClient: server.Client()})
	if err := r.(interface{ Ping(context.Context) error }).Ping(t.Context()); err != nil {
		t.Error(err)
	}
}

type urlRecorder struct{ url *url.URL }

func (r *urlRecorder) RoundTrip(req *http.Request) (*http.Response, error) {
	r.url = req.URL
	return nil, io.EOF
}

func FuzzArgumentsStayInPlace(f *testing.F) {
	f.Add("id", "a/b")
	f.Add("org", "..")
	f.Add("x&org", "%2e%2e/#?@")
	f.Fuzz(func(t *testing.T, name, value string) {
		var sent urlRecorder
		r := mustNew(t, rest.Config{Method: "GET", URL: "https://pay.example/a b/{id}/c?org=1", HTTPClient: &http.Client{Transport: &sent}})
		args, _ := json.Marshal(map[string]string{"id": value, name: value})
		_, _ = r.Call(t.Context(), route.Call{Arguments: args})
		if u := sent.url; u != nil && (u.Host != "pay.example" || strings.Count(u.EscapedPath(), "/") != 3 ||
			strings.Contains(u.Path, "/../") || !slices.Equal(u.Query()["org"], []string{"1"})) {
			t.Errorf("%s made %s", args, u)
		}
	})
}

func ExampleNew() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, req.URL.Path, " under the key ", req.Header.Get("Idempotency-Key"))
	}))
	defer server.Close()

	charge, err := rest.New(rest.Config{Method: "POST", URL: server.URL + "/invoices/{invoice}/charge"})
	if err != nil {
		panic(err)
	}
	result, err := charge.Call(context.Background(), route.Call{Arguments: []byte(`{"invoice": 17}`), Key: "k1", Keyed: true})
	fmt.Println(result.Text, err)
	// Output: /invoices/17/charge under the key k1 <nil>
}
