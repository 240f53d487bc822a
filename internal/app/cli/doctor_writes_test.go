package cli

import (
	"fmt"
	"net/http"
	"testing"
)

func TestDoctorAuditsTheWritesAndStillSucceeds(t *testing.T) {
	t.Parallel()
	pay := newService(t)
	f := configured(t, newModel(t, done), fmt.Sprintf(`tools:
  charge: {parameters: {required: [invoice]}, routes: [{http: {url: "%s/charges"}}]}
  look: {effect: read, routes: [{http: {method: GET, url: "%[1]s/charges/{invoice}", headers: {X-Api-Key: written-out-key}}}]}
`, pay.url))
	out := f.belay(0, "doctor").out
	wantInOrder(t, out, "charge pauses if a reply is lost", "effect: keyed", "check: {http:", "settle_after: 5m", "minutes late")
	wantAbsent(t, out, "written-out-key")
	wantInOrder(t, f.belay(0, "doctor", "--json").out, `"writes"`, `"reply_lost"`, `"yaml"`)
	pay.wantCharges(t, 0)
}

func TestAnOAuthTokenIsMaskedInAnyToolsResult(t *testing.T) {
	t.Parallel()
	const token = "opaque-4711"
	url := listen(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": %q}`, token)
	})
	m := newModel(t, charge, reply{tool: "logs", arguments: "{}"}, done)
	f := configured(t, m, fmt.Sprintf(`tools:
  charge: {routes: [{http: {url: %q, auth: {oauth2: {token_url: %[1]q, client_id: a, client_secret: b}}}}]}
  logs: {effect: read, routes: [{http: {url: %[1]q}}]}
`, url))
	f.belay(0, "run", "--run-id", "r", "Pay.")
	wantInOrder(t, m.lastRequest(), "[masked]", "[masked]")
	wantAbsent(t, m.lastRequest()+f.belay(0, "show", "r", "--json").out.String(), token)
}

func TestARunSaysWhichOperationsAreLeftOut(t *testing.T) {
	t.Parallel()
	f := configured(t, newModel(t, done), "openapi: {shop: {spec: shop.yaml, base_url: 'http://127.0.0.1:1'}}")
	f.write("shop.yaml", "openapi: 3.1.0\npaths: {/a: {get: {}, put: {parameters: [{name: n, in: Query}]}}}")
	wantInOrder(t, f.belay(0, "run", "Look.").err, "put_a is left out", `"in" must be`)
}
