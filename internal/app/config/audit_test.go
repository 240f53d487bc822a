package config

import (
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/belay/belay/route"
)

// merged returns a file with a proposal merged in, as a user would.
func merged(t *testing.T, file, proposal string) string {
	t.Helper()
	var into, from map[string]any
	for text, target := range map[string]*map[string]any{file: &into, proposal: &from} {
		if err := yaml.Unmarshal([]byte(text), target); err != nil {
			t.Fatal(err)
		}
	}
	var merge func(into, from map[string]any)
	merge = func(into, from map[string]any) {
		for key, value := range from {
			if inner, ok := into[key].(map[string]any); ok {
				merge(inner, value.(map[string]any))
			} else {
				into[key] = value
			}
		}
	}
	merge(into, from)
	return plainJSON(into)
}

// audited returns each finding on a line, and the file with all proposals merged in. Each must also load alone.
func audited(t *testing.T, file string) (findings []string, mended string) {
	t.Helper()
	setup, mended := build(t, file, "TOKEN", "t"), file
	for _, agent := range setup.Agents {
		for _, f := range setup.Audit(agent, agent.Tools) {
			line := f.Tool + " " + strings.Join(f.PausesIf, ",")
			for _, p := range f.Proposals {
				build(t, merged(t, file, p.YAML), "TOKEN", "t")
				_, keys, _ := strings.Cut(p.YAML, f.Tool+":\n")
				line, mended = line+" | "+strings.Join(strings.Fields(keys), " "), merged(t, mended, p.YAML)
			}
			findings = append(findings, line)
		}
	}
	return findings, mended
}

func TestProposalsFromADocumentLoadAndWork(t *testing.T) {
	t.Parallel()
	url, send := recording(t)
	findings, mended := audited(t, shopAPI("base_url: '"+url+"', exclude: [deleteOrder, listOrders]"))
	same(t, "findings", findings, []string{
		`createOrder reply_lost,undone` +
			` | check: {openapi: {api: shop, operation: listOrders}, args: {only: [reference]}} found_when: {path: "data.0.object", equals: "order"} settle_after: 5m` +
			` | undo: {openapi: {api: shop, operation: deleteOrder}, args: {only: [], set: {id: "{$result.id}"}}}`,
		"payments_charge attempts_spent,undone",
		"put_shelves_name reply_lost,undone | effect: idempotent",
	})
	create, call := toolNamed(build(t, mended).Agent(), "createOrder"), route.Call{Arguments: []byte(`{"reference": "A1"}`), Undone: `{"id": "o1"}`}
	same(t, "check", send(create.Check, call), "GET /orders?reference=A1")
	same(t, "found", []bool{create.FoundWhen(`{"data": []}`), create.FoundWhen(`{"data": [{"object": "order"}]}`)}, []bool{false, true})
	same(t, "undo", send(create.Undo.Route, call), "DELETE /orders/o1")
}

func TestProposalsForToolsThatAreWrittenOut(t *testing.T) {
	t.Parallel()
	findings, _ := audited(t, oneModel+`handoffs: [inner]
agents:
  inner:
    tools:
      charge:
        parameters: {properties: {invoice: {}, request_id: {}}, required: [invoice]}
        routes: [{http: {url: "https://pay.example/charges"}}]
      get_charge: {effect: read, routes: [{http: {method: GET, url: "https://pay.example/charges/{invoice}", headers: {Authorization: "${TOKEN}"}}}]}
      refund: {effect: idempotent, routes: [{http: {url: "https://pay.example/refunds/{receipt}"}}]}
      get_order: {effect: read, routes: [{http: {method: GET, url: "https://pay.example/orders/{id}"}}]}
      ship_order: {effect: keyed, undo: none, routes: [{http: {url: "https://pay.example/orders/{id}/ship"}}]}
      add_note: {effect: keyed, routes: [{http: {url: "https://pay.example/orders/{id}/note"}}]}
      get_note: {effect: read, routes: [{http: {method: GET, url: "https://pay.example/notes-of/{id}"}}]}
      remove_note: {effect: idempotent, routes: [{http: {url: "https://pay.example/orders/{id}/clear"}}]}
      safe: {undo: none, check: {command: [./look]}, routes: [{command: [./do]}]}
`)
	same(t, "findings", findings, []string{
		"add_note attempts_spent,undone", // The order's id does not tell this note from another.
		`charge reply_lost,undone | effect: keyed routes: [{http: {url: "https://pay.example/charges"}, key_arg: request_id}]` +
			` | check: {http: {method: "GET", url: "https://pay.example/charges/{invoice}", headers: {Authorization: "${TOKEN}"}}, args: {only: [invoice]}} settle_after: 5m` +
			` | undo: {http: {url: "https://pay.example/refunds/{receipt}"}, args: {only: [], set: {receipt: "{$result.receipt}"}}, effect: idempotent}`,
		"ship_order attempts_spent", // The order is there whether or not it was shipped.
	})
}
