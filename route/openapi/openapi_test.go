package openapi_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route/openapi"
)

const shop = "testdata/shop.yaml"

// save writes files, given as names and texts in turn, and returns the path of the first.
func save(t *testing.T, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		name := filepath.Join(dir, files[i])
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(files[i+1]), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, files[0])
}

const head = "openapi: 3.0.3\nservers: [{url: 'https://api.example'}]\n"

// only loads a document, and returns the tool of its first operation.
func only(t *testing.T, config openapi.Config, text string) (*belay.Tool, error) {
	t.Helper()
	if text != "" {
		config.Spec = save(t, "api.yaml", text)
	}
	api, err := openapi.Load(t.Context(), config)
	if err != nil {
		return nil, err
	}
	return api.Operations()[0].Tool()
}

func mustOnly(t *testing.T, config openapi.Config, text string) *belay.Tool {
	t.Helper()
	tool, err := only(t, config, text)
	if err != nil {
		t.Fatal(err)
	}
	return tool
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

// The model is scripted. Every first reply is lost, so what is sent again shows each effect.
func TestAnAgentDrivesAServerGeneratedFromTheDocument(t *testing.T) {
	t.Parallel()
	s := generate(t, shop)
	api, err := openapi.Load(t.Context(), openapi.Config{Spec: shop, BaseURL: s.url, Credentials: map[string]string{"key": shopKey}})
	if err != nil {
		t.Fatal(err)
	}
	scripted := belaytest.Turns(
		belaytest.Call("listOrders", `{"ids": ["a", "b"], "created": {"after": 5}}`),
		belaytest.Call("getOrder", `{"id": "a/b c"}`),
		belaytest.Call("payments_charge", `{"amount": 0}`),
		belaytest.Call("payments_charge", `{"amount": 5, "metadata": {"order": "A&1"}}`),
		belaytest.Call("createOrder", `{"reference": "A1", "note": null, "items": [{"sku": "x", "parts": [{"sku": "y"}]}]}`),
	)
	runtime, err := belay.New(belay.Config{Store: journal.NewMemory()})
	if err != nil {
		t.Fatal(err)
	}
	agent := &belay.Agent{Name: "clerk", Models: []model.Model{scripted}, Toolsets: []belay.Toolset{api}, Retry: belay.Retry{Base: time.Millisecond}}
	_, err = runtime.Run(t.Context(), agent, belay.Input{Prompt: "Order."})
	if paused, ok := errors.AsType[*belay.PausedError](err); !ok || paused.Pending[0].Tool != "createOrder" {
		t.Errorf("got %v, want a pause at the write", err)
	}
	want := strings.Repeat("GET /orders?created%5Bafter%5D=5&ids=a,b\n", 2) + strings.Repeat("GET /orders/a%2Fb%20c\n", 2) +
		strings.Repeat("POST /charges amount=5&metadata%5Border%5D=A%261\n", 2) +
		`POST /orders {"items":[{"sku":"x","parts":[{"sku":"y"}]}],"note":null,"reference":"A1"}`
	if got := s.requests(); got != want {
		t.Errorf("the service got:\n%s", got)
	}
	if seen := belaytest.Transcript(scripted.Requests()[4]); strings.Contains(seen, shopKey) || !strings.Contains(seen, "[masked]") {
		t.Errorf("the key is not masked in:\n%s", seen)
	}
}

func namesOf(t *testing.T, config openapi.Config) (string, error) {
	api, err := openapi.Load(t.Context(), config)
	if err != nil {
		return "", err
	}
	tools, err := api.Tools(t.Context())
	var names []string
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " "), err
}

func TestChoosingOperations(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		config    openapi.Config
		want, err string
	}{
		{config: openapi.Config{Include: []string{"tag:orders"}, Exclude: []string{"delete*", "POST *"}}, want: "listOrders getOrder"},
		{config: openapi.Config{Include: []string{"payments/*", "GET /orders"}, Prefix: "s_"}, want: "s_listOrders s_payments_charge"},
		{config: openapi.Config{Include: []string{}}},
		{config: openapi.Config{Exclude: []string{"deleteOrdr"}}, err: `the nearest is "deleteOrder"`},
		{config: openapi.Config{MaxTools: 5}, err: "6 operations would be tools"},
		{config: openapi.Config{Variables: map[string]string{"region": "mars"}}, err: `one of ["eu","us"]`},
		{config: openapi.Config{Variables: map[string]string{"zone": "eu"}}, err: `no variable "zone"`},
		{config: openapi.Config{Credentials: map[string]string{"token": "x"}}, err: `no security scheme "token"`},
	} {
		test.config.Spec = shop
		if got, err := namesOf(t, test.config); test.err != "" {
			wantError(t, err, test.err)
		} else if got != test.want || err != nil {
			t.Errorf("%+v: got %q, %v", test.config, got, err)
		}
	}
}

func TestNamesFitAndABrokenOperationSpoilsNoOther(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 70)
	got, err := namesOf(t, openapi.Config{Spec: save(t, "api.yaml", head+`paths:
  /a: {get: {operationId: same}, put: {operationId: same}, post: {operationId: `+long+`}, patch: {operationId: 請求}, options: {}}
  /b: {get: {parameters: [{$ref: "#/nowhere"}]}, put: {requestBody: {content: {image/png: {}}}}, DELETE: {responses: {200: {$ref: "#/nowhere"}}}}`)})
	if want := "same_00000000 same_00000000 " + long[:55] + "_00000000 patch_a delete_b"; len(got) != len(want) || !strings.HasSuffix(got, " patch_a delete_b") || got[:13] == got[14:27] {
		t.Errorf("got %s", got)
	}
	wantError(t, err, `get_b is left out: a parameter: the reference "#/nowhere" leads to nothing`)
	wantError(t, err, "put_b is left out: its body is image/png")
}

func TestDocumentsThatAreRefused(t *testing.T) {
	t.Parallel()
	var bomb strings.Builder
	fmt.Fprintf(&bomb, "a0: &a0 [%s]\n", strings.Repeat("x", 1000))
	for i := range 9 {
		fmt.Fprintf(&bomb, "a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for text, want := range map[string]string{
		"swagger: '2.0'":            "Swagger 2.0",
		"<html></html>":             "no OpenAPI document",
		"openapi: 3.10.0":           "only 3.0 and 3.1",
		head:                        "no operation",
		head + "---\n" + head:       "second document",
		head + "paths: &p {/a: *p}": "alias",
		head + "paths: {/a: {$ref: '#/paths/~1a'}}":      "circle",
		head + "paths: {/a: {pots: {responses: {}}}}":    `"pots" is no method`,
		head + "paths: {/a: {get: {}, get: {}}}":         `line 3: the key "get" appears twice`,
		"openapi: 3.1.0\npaths: {/a: {get: {}}}":         "set base_url",
		`{"openapi": "3.1.0", "paths": {}, "paths": {}}`: "appears twice",
		"{\"openapi\": \"3.1.0\",\n// note\n\"x\": 1}":   "line 2 is not valid JSON",
		bomb.String(): "limit of 64 MiB",
	} {
		_, err := only(t, openapi.Config{}, text)
		wantError(t, err, want)
	}
}

func TestReferencesStayWhereTheyAreAllowed(t *testing.T) {
	t.Parallel()
	spec := save(t, "api/root.yaml", head+"paths: {/a: {$ref: paths/a.yaml}}\ncomponents: {schemas: {N: {type: integer}}}",
		"api/paths/a.yaml", "post: {requestBody: {content: {application/json: {schema: {$ref: '../../api-common/body.yaml#/Body'}}}}}",
		"api-common/body.yaml", "Body: {properties: {n: {$ref: '../api/root.yaml#/components/schemas/N'}, more: {$ref: '#/Body'}}}")
	dir := filepath.Dir(spec)
	for _, allowed := range [][]string{nil, {dir}} {
		_, err := only(t, openapi.Config{Spec: spec, AllowRefs: allowed}, "")
		wantError(t, err, "allow_refs")
	}
	tool := mustOnly(t, openapi.Config{Spec: spec, AllowRefs: []string{dir, dir + "-common"}}, "")
	accepts(t, tool, map[string]bool{`{"more": {"n": 1}}`: true, `{"more": {"more": {"n": "x"}}}`: false})

	linked := save(t, "root.yaml", head+"paths: {/a: {$ref: a.yaml}}")
	if err := os.Symlink(filepath.Join(dir, "paths/a.yaml"), filepath.Join(filepath.Dir(linked), "a.yaml")); err != nil {
		t.Skip(err)
	}
	_, err := only(t, openapi.Config{Spec: linked, AllowRefs: []string{filepath.Dir(linked)}}, "")
	wantError(t, err, "escapes")
}

func TestADocumentAtAURL(t *testing.T) {
	t.Parallel()
	other := echo(t)
	site := listen(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/old":
			http.Redirect(w, req, "/docs/api.yaml", http.StatusFound)
		case "/docs/api.yaml":
			fmt.Fprintf(w, "openapi: 3.1.0\nservers: [{url: v2}]\npaths: {/a: {$ref: a.yaml}, /b: {get: {parameters: [{$ref: '%s/p'}]}}}", other.url)
		case "/docs/a.yaml":
			fmt.Fprint(w, "get: {}")
		default:
			http.NotFound(w, req)
		}
	}))
	config := openapi.Config{Spec: site + "/old", AllowRefs: []string{site + "/docs"}}
	if id := mustOnly(t, config, "").Routes[0].Info().ID; id != "GET "+site+"/docs/v2/a" {
		t.Errorf("the route is %s", id)
	}
	_, err := namesOf(t, config)
	if wantError(t, err, "allow_refs"); other.requests() != "" {
		t.Errorf("another site got %s", other.requests())
	}
	_, err = namesOf(t, openapi.Config{Spec: site + "/none"})
	wantError(t, err, "HTTP 404")
}
