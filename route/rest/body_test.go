package rest_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/route/rest"
)

func TestNestedForms(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ method, args, want string }{
		{"POST", `{"metadata": {"order": "A&1=2"}, "items": [{"price": "p", "n": 12345678901234567890}, {"on": true}]}`,
			"POST /?v=1 items[0][price]=p&items[0][n]=12345678901234567890&items[1][on]=true&metadata[order]=A&1=2"},
		{"POST", `{"a": null, "b": {}, "c": [], "d": ""}`, "POST /?v=1 c=&d="},
		{"POST", `{"a": [0,1,2,3,4,5,6,7,8,9,10]}`, "POST /?v=1 a[0]=0&a[1]=1&a[2]=2&a[3]=3&a[4]=4&a[5]=5&a[6]=6&a[7]=7&a[8]=8&a[9]=9&a[10]=10"},
		{"GET", `{"created": {"gte": 5}, "v": {"x": 2}}`, "GET /?v=1&created[gte]=5"},
	} {
		s := serve(t, func(_ http.ResponseWriter, req *http.Request) {
			if kind := req.Header.Get("Content-Type"); (kind == "application/x-www-form-urlencoded") != (req.Method == http.MethodPost) {
				t.Errorf("%s has the type %q", req.Method, kind)
			}
		})
		_, failed := s.call(t, rest.Config{Method: test.method, URL: "/?v=1", Body: rest.Form}, test.args, false)
		sent := strings.Join(s.requests(), "\n")
		if got, _ := url.QueryUnescape(sent); failed != nil || got != test.want || strings.Contains(sent, "A&1") {
			t.Errorf("%s: sent %s, %v", test.args, sent, failed)
		}
	}
}

func TestAKeyCannotReshapeAForm(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	for _, args := range []string{`{"m": {"a][b": 1}}`, `{"m": {"": 1}}`, `{"m": {"a": 1}, "m[a]": 2}`,
		`{"` + strings.Repeat("k", 1<<20) + `": [` + strings.Repeat("1,", 100) + `1]}`} {
		if _, failed := s.call(t, rest.Config{Body: rest.Form}, args, false); failed == nil || !failed.NotRun || failed.Class != failure.InvalidRequest {
			t.Errorf("%.40s: got %v", args, failed)
		}
	}
	if sent := s.requests(); len(sent) > 0 {
		t.Errorf("sent %.100q", sent)
	}
}

func TestArgumentsInHeaders(t *testing.T) {
	t.Parallel()
	config := rest.Config{URL: "/{id}", AllPlaceholders: true, OptionalArgs: []string{"etag"}, Headers: map[string]string{
		"X-Who": "{id} of {tenant} {$key}", "If-Match": "{etag}", "X-Text": `{"a":{other}} {{id}}`, "Cookie": "t={tenant}",
	}}
	s := serve(t, func(_ http.ResponseWriter, req *http.Request) {
		_, sent := req.Header["If-Match"]
		if who, text := req.Header.Get("X-Who"), req.Header.Get("X-Text"); sent || who != "7 of {$key} k1" || text != `{"a":{other}} {{id}}` {
			t.Errorf("the header is %v", req.Header)
		}
	})
	if _, failed := s.call(t, config, `{"id": 7, "tenant": "{$key}", "n": 1}`, false); failed != nil {
		t.Fatal(failed)
	}
	for _, tenant := range []string{`a\r\nX-Admin: 1`, `a;admin=1`} {
		if _, failed := s.call(t, config, `{"id": 7, "tenant": "`+tenant+`"}`, false); failed == nil || !failed.NotRun || failed.Class != failure.InvalidRequest {
			t.Errorf("%s: got %v", tenant, failed)
		}
	}
	if got := strings.Join(s.requests(), "\n"); got != `POST /7 {"n":1}` {
		t.Errorf("sent %s", got)
	}
}
