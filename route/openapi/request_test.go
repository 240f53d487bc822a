package openapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/openapi"
)

// send makes one call of a document's first operation.
func send(t *testing.T, config openapi.Config, paths, args string) (*service, *belay.Tool, *failure.Error) {
	t.Helper()
	s := echo(t)
	config.BaseURL = s.url + config.BaseURL
	tool := mustOnly(t, config, head+"paths: "+paths)
	_, err := tool.Routes[0].Call(t.Context(), route.Call{Arguments: []byte(args), Key: "k1", Keyed: tool.Effect == belay.Keyed})
	return s, tool, failure.FromError(err)
}

func TestParameterStyles(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ parameter, want string }{
		{"in: path", "/a%2Cb /a,b /r,1,g,2"},
		{"in: path, explode: true", "/a%2Cb /a,b /r=1,g=2"},
		{"in: path, style: label", "/.a%2Cb /.a,b /.r,1,g,2"},
		{"in: path, style: label, explode: true", "/.a%2Cb /.a.b /.r=1.g=2"},
		{"in: path, style: matrix", "/;c=a%2Cb /;c=a,b /;c=r,1,g,2"},
		{"in: path, style: matrix, explode: true", "/;c=a%2Cb /;c=a;c=b /;r=1;g=2"},
		{"in: query", "/?c=a%2Cb /?c=a&c=b /?r=1&g=2"},
		{"in: query, explode: false", "/?c=a%2Cb /?c=a,b /?c=r,1,g,2"},
		{"in: query, style: spaceDelimited", "/?c=a%2Cb /?c=a%20b /?c=r%201%20g%202"},
		{"in: query, style: pipeDelimited", "/?c=a%2Cb /?c=a%7Cb /?c=r%7C1%7Cg%7C2"},
		{"in: query, style: deepObject", "/?c=a%2Cb /?c%5B0%5D=a&c%5B1%5D=b /?c%5Br%5D=1&c%5Bg%5D=2"},
		{"in: query, content: {application/json: {}}", "/?c=%22a%2Cb%22 /?c=%5B%22a%22%2C%22b%22%5D /?c=%7B%22r%22%3A1%2C%22g%22%3A2%7D"},
		{"in: header", "/a,b /a,b /r,1,g,2"},
		{"in: cookie, explode: false", "/c=a%2Cb /c=a,b /c=r,1,g,2"},
	} {
		path, got := "/", []string{}
		if strings.Contains(test.parameter, "path") {
			path = "/{c}"
		}
		for _, value := range []string{`"a,b"`, `["a", "b"]`, `{"r": 1, "g": 2}`} {
			s, _, failed := send(t, openapi.Config{}, fmt.Sprintf("{%q: {get: {parameters: [{name: c, %s}]}}}", path, test.parameter), `{"c": `+value+`}`)
			if failed != nil {
				t.Fatal(failed)
			}
			got = append(got, strings.TrimPrefix(s.requests(), "GET ")+s.header.Get("C")+s.header.Get("Cookie"))
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %s", test.parameter, got)
		}
	}
}

func post(mediaType, schema string) string {
	return fmt.Sprintf("{/a: {post: {requestBody: {content: {%q: {schema: %s}}}}}}", mediaType, schema)
}

func TestWhatIsSent(t *testing.T) {
	t.Parallel()
	const asJSON, asForm = "application/json", "application/x-www-form-urlencoded"
	for _, test := range []struct{ paths, args, want string }{
		{post(asJSON, "{properties: {n: {}}}"), `{"n": 12345678901234567890.10, "other": 1}`, `POST /a {"n":12345678901234567890.10}`},
		{post(asJSON, "{properties: {n: {}}}"), `{}`, `POST /a {}`},
		{post(asJSON, "{type: object}"), `{"any": 1}`, `POST /a {"any":1}`},
		{post(asJSON, "{type: array}"), `{"body": [1]}`, `POST /a [1]`},
		{post(asJSON, "{oneOf: [{properties: {a: {}}}, {properties: {b: {}}}]}"), `{"body": {"b": 1}}`, `POST /a {"b":1}`},
		{post("text/csv", "{}"), `{"body": "a,b"}`, `POST /a a,b`},
		{post(asForm, "{type: object}"), `{"a": [1, 2], "o": {"k": 1}, "z": null}`, `POST /a a=1&a=2&o=%7B%22k%22%3A1%7D`},
		{`{"/a/{n}": {put: {parameters: [{name: n, in: query}], requestBody: {content: {application/json: {schema: {properties: {n: {}}}}}}}}}`,
			`{"n": 1, "query_n": 2, "body_n": 3}`, `PUT /a/1?n=2 {"n":3}`},
		{`{"/a b/{x.y}:go?alt=json#other": {delete: {parameters: [{name: q, in: query}]}}}`, `{"x.y": "a/b", "q": null}`, `DELETE /a%20b/a%2Fb:go?alt=json`},
		{`{/a: {get: {parameters: [{name: f, in: query, style: deepObject}, {name: F, in: query}]}}}`, `{"F": ""}`, `GET /a?F=`},
	} {
		if s, _, failed := send(t, openapi.Config{}, test.paths, test.args); failed != nil || s.requests() != test.want {
			t.Errorf("%s: sent %s, %v", test.paths, s.requests(), failed)
		}
	}
	s, _, _ := send(t, openapi.Config{}, post("multipart/form-data", "{properties: {to: {}, file: {type: string, format: binary}}}"), `{"to": "x"}`)
	if _, boundary, _ := strings.Cut(s.header.Get("Content-Type"), "boundary="); !strings.Contains(s.requests(), "name=\"to\"\r\n\r\nx\r\n--"+boundary+"--") {
		t.Errorf("sent %q", s.requests())
	}
}

func TestArgumentsStayText(t *testing.T) {
	t.Parallel()
	const paths = `{"/a/{id}": {delete: {parameters: [{name: h, in: header}, {name: o, in: query}, {name: user, in: query, required: true}]}}}`
	for _, args := range []string{`"id": ".."`, `"id": ""`, `"id": []`, `"id": null`, `"id": "a/../b"`, `"id": 1, "h": "a\r\nb: c"`, `"id": 1, "o": {"user": "root"}`} {
		if s, _, failed := send(t, openapi.Config{}, paths, `{"user": "u", `+args+`}`); failed == nil || !failed.NotRun || s.requests() != "" {
			t.Errorf("%s: sent %q, %v", args, s.requests(), failed)
		}
	}
	s, _, _ := send(t, openapi.Config{BaseURL: "/v1/?tenant=acme"}, paths, `{"id": "{$key}", "user": "u", "h": "{$key}", "o": {"tenant": "other"}}`)
	if s.requests() != "DELETE /v1/a/%7B$key%7D?tenant=acme&user=u" || s.header.Get("H") != "{$key}" {
		t.Errorf("sent %s with %v", s.requests(), s.header)
	}
}

func TestEffectsAndKeys(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ paths, keyHeader, want string }{
		{"{/a: {post: {parameters: [{name: X-Idempotency-Key, in: header}]}}}", "", "keyed POST /a X-Idempotency-Key"},
		{"{/a: {parameters: [{name: idempotencyKey, in: query}], delete: {}}}", "", "keyed DELETE /a?idempotencyKey=k1"},
		{post("application/json", "{required: [idempotency_key], properties: {idempotency_key: {type: string}}}"), "", `keyed POST /a {"idempotency_key":"k1"}`},
		{post("application/json", "{properties: {idempotency_key: {type: string, maxLength: 32}}}"), "", `write POST /a {}`},
		{"{/a: {post: {parameters: [{name: X-Request-Id, in: header}]}}}", "", "write POST /a"},
		{"{/a: {post: {}}}", "Idempotency-Key", "keyed POST /a Idempotency-Key"},
		{"{/a: {put: {}}}", "Idempotency-Key", "write PUT /a"},
		{"{/a: {get: {parameters: [{name: idempotency_key, in: query}]}}}", "Idempotency-Key", "read GET /a"},
	} {
		s, tool, _ := send(t, openapi.Config{KeyHeader: test.keyHeader}, test.paths, "{}")
		parts := []string{string(tool.Effect), s.requests()}
		for name := range s.header {
			if s.header.Get(name) == "k1" {
				parts = append(parts, name)
			}
		}
		if got := strings.Join(parts, " "); got != test.want || tool.Effect == belay.Keyed && strings.Contains(string(tool.Parameters), "dempotency") {
			t.Errorf("%s: got %s, with %s", test.paths, got, tool.Parameters)
		}
	}
}

func TestCredentialsGoWhereTheOperationWantsThem(t *testing.T) {
	t.Parallel()
	const schemes = `
components: {securitySchemes: {q: {type: apiKey, in: query, name: k}, c: {type: apiKey, in: cookie, name: s},
  basic: {type: http, scheme: basic}, bearer: {type: http, scheme: Bearer}, lacking: {type: http, scheme: basic}}}`
	config := openapi.Config{Credentials: map[string]string{"q": "query-key", "c": "cookie-key", "basic": "user:password", "bearer": "bearer-key\n"}}
	for security, want := range map[string]string{
		"[]":                           "GET /a||",
		"[{}, {q: [], c: []}]":         "GET /a?k=query-key||s=cookie-key",
		"[{lacking: []}, {basic: []}]": "GET /a|Basic dXNlcjpwYXNzd29yZA==|",
		"[{bearer: []}, {q: []}]":      "GET /a|Bearer bearer-key|",
	} {
		s, tool, _ := send(t, config, "{/a: {get: {security: "+security+"}}}"+schemes, "{}")
		if got := s.requests() + "|" + s.header.Get("Authorization") + "|" + s.header.Get("Cookie"); got != want || strings.Contains(tool.Routes[0].Info().ID, "-key") {
			t.Errorf("%s: sent %s", security, got)
		}
	}
}
