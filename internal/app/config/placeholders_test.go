package config

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/belay/belay/route"
)

// The first request is the one that the release sends for this route.
func TestARouteTakesNoNewPlaceholderUnlessItAsks(t *testing.T) {
	t.Parallel()
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s | %s | %s", r.RequestURI, r.Header.Get("X-Note"), body)
	}))
	defer echo.Close()
	text := oneModel + `tools:
  pay:
    parameters: {type: object, properties: {id: {type: string}, note: {type: string}}}
    routes:
      - http: {url: "` + echo.URL + `/{id}/{$run}?s={$$scope}", headers: {X-Note: "{note} {$run} {$$run} {{$key}} RESULT"}}
        args: {set: {memo: "{$run} RESULT"}}
        ASK
`
	const released = `/7/%7B$run%7D?s=%7B$$scope%7D | {note} {$run} {$$run} {k} {$result} | {"memo":"{$run} {$result}","note":"hi"}`
	for _, test := range []struct{ ask, result, want, remark string }{
		{"", "{$result}", released, "{note} is sent as it is written"},
		{"all_placeholders: false", "{$result}", released, ""},
		{"all_placeholders: true", "{$scope}", `/7/r?s=%7B$scope%7D | hi r {$run} {k} acme | {"memo":"r acme"}`, ""},
	} {
		setup := build(t, strings.NewReplacer("ASK", test.ask, "RESULT", test.result).Replace(text))
		call := route.Call{Arguments: json.RawMessage(`{"id": "7", "note": "hi"}`), Key: "k", Run: route.RunInfo{ID: "r", Scope: "acme"}}
		if got, err := setup.Agent().Tools[0].Routes[0].Call(t.Context(), call); err != nil || got.Text != test.want {
			t.Errorf("%s: got %s, %v", test.ask, got.Text, err)
		}
		if remarks := strings.Join(setup.Remarks, "\n"); !strings.Contains(remarks, test.remark) || test.remark == "" && remarks != "" {
			t.Errorf("%s: the remarks are %s", test.ask, remarks)
		}
	}
}
