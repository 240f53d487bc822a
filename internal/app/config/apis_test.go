package config

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/route"
)

// shopAPI returns a file's first lines, with further keys for the API.
func shopAPI(more string) string {
	spec, _ := filepath.Abs("../../../route/openapi/testdata/shop.yaml")
	return fmt.Sprintf("%sopenapi: {shop: {spec: %q, %s}}\n", oneModel, spec, more)
}

// recording returns a service's address, and a function that calls a route and returns what the service got.
func recording(t *testing.T) (string, func(route.Route, route.Call) string) {
	got := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		got <- strings.Join(strings.Fields(fmt.Sprintln(req.Method, req.RequestURI, req.Header.Get("Authorization"), req.Header.Get("X-Tenant"), string(body))), " ")
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token": "access-token-1"}`)
	}))
	t.Cleanup(server.Close)
	return server.URL, func(r route.Route, call route.Call) string {
		t.Helper()
		if _, err := r.Call(t.Context(), call); err != nil {
			t.Fatal(err)
		}
		var requests []string
		for len(got) > 0 {
			requests = append(requests, <-got)
		}
		return strings.Join(requests, "\n")
	}
}

func toolNamed(agent *belay.Agent, name string) *belay.Tool {
	return agent.Tools[slices.IndexFunc(agent.Tools, func(tool *belay.Tool) bool { return tool.Name == name })]
}

func TestEntriesOverrideAndUseOperations(t *testing.T) {
	t.Parallel()
	url, send := recording(t)
	agent := build(t, shopAPI("base_url: '"+url+"', exclude: [deleteOrder, listOrders]")+`tools:
  put_shelves_name: {effect: idempotent, description: Rename.}
  createOrder:
    once_by: [reference]
    check: {openapi: listOrders}
    undo: {openapi: {api: shop, operation: "DELETE /orders/{id}"}, args: {set: {id: "{$result.id}"}}}
  order:
    routes: [{openapi: getOrder, args: {rename: {number: id}}}, {static: {result: unknown}}]
`).Agent()
	var got []string
	for _, tool := range agent.Tools {
		got = append(got, fmt.Sprint(tool.Name, " ", tool.Effect, " ", tool.Description))
	}
	same(t, "tools", got, []string{"createOrder write Place an order.", "order read GET /orders/{id}", "payments_charge keyed POST /charges", "put_shelves_name idempotent Rename."})
	create, call := agent.Tools[0], route.Call{Arguments: []byte(`{"reference": "A1", "note": "x"}`), Undone: `{"id": "o1"}`}
	same(t, "check", send(create.Check, call), "GET /orders?reference=A1")
	same(t, "undo", send(create.Undo.Route, call), "DELETE /orders/o1")
	same(t, "renamed", signatureOf(agent.Tools[1].Parameters).Required, []string{"number"})
}

func TestMistakesAboutOperations(t *testing.T) {
	t.Parallel()
	for tools, want := range map[string]string{
		"createOrdr: {approve: true}":                                             `did you mean "createOrder"`,
		"payments/charge: {approve: true}":                                        "is named payments_charge",
		"deleteOrder: {approve: true}":                                            "not offered",
		"createOrder: {once_by: [referenc]}":                                      `did you mean "reference"`,
		"createOrder: {key_arg: token}":                                           `takes no argument "token"`,
		"createOrder: {check: {openapi: getOrdr}}":                                `did you mean "getOrder"`,
		"createOrder: {check: {openapi: {api: shp, operation: getOrder}}}":        `did you mean "shop"`,
		"createOrder: {check: {openapi: getOrder}}":                               `needs the argument "id"`,
		"payments_charge: {check: {openapi: listOrders}}":                         "none of the tool's arguments",
		"createOrder: {undo: {openapi: listOrders}}":                              "its undo changes something",
		"x: {parameters: {properties: {ref: {}}}, routes: [openapi: listOrders]}": `takes no argument "ref"`,
	} {
		_, err := tryBuild(shopAPI("exclude: [deleteOrder]") + "tools: {" + tools + "}")
		wantInvalid(t, err, want)
	}
	_, err := load(t, shopAPI("")+"tools: {create_order: {approve: true}}").BuildGateway()
	wantInvalid(t, err, `did you mean "createOrder"`)
	_, err = tryBuild(strings.NewReplacer("{shop: ", "{shop: &shop ", "}}\n", "}, again: *shop}").Replace(shopAPI("")))
	wantInvalid(t, err, "give one of them a prefix")
}

func TestRoutesOfOneClientShareAToken(t *testing.T) {
	t.Parallel()
	url, send := recording(t)
	auth := "auth: {oauth2: {token_url: '" + url + "/token', client_id: a, client_secret: b}}"
	agent := build(t, shopAPI("base_url: '"+url+"', "+auth)+`tools:
  pay:
    parameters: {properties: {tenant: {}, meta: {}}}
    routes: [{http: {url: '`+url+`/pay', body: form, headers: {X-Tenant: "{tenant}"}, all_placeholders: true, `+auth+`}}]
`).Agent()
	pay := toolNamed(agent, "pay").Routes[0]
	same(t, "first", send(pay, route.Call{Arguments: []byte(`{"tenant": "acme", "meta": {"a": 1}}`)}),
		"POST /token Basic YTpi grant_type=client_credentials\nPOST /pay Bearer access-token-1 acme meta%5Ba%5D=1")
	same(t, "no tenant", send(pay, route.Call{}), "POST /pay Bearer access-token-1")
	same(t, "operation", send(toolNamed(agent, "listOrders").Routes[0], route.Call{}), "GET /orders Bearer access-token-1")
}
