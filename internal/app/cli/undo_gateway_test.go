//go:build unix

package cli

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestAGatewayRunIsUndoneThroughItsDeclaredTool(t *testing.T) {
	t.Parallel()
	refund := newService(t)
	f := configured(t, newModel(t, charge, done), fmt.Sprintf("tools: {charge: {undo: {http: {url: %q}}}}", refund.url+"/{$result.receipt}"))
	p := f.prepare("exec", "--run-id", "r", "--", "sh", "-c", `echo "$OPENAI_BASE_URL"; read -r _`)
	stdin, err := p.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	p.start().out.await(t, "/v1\n")
	const prompt = `{"role":"user","content":"Charge it."}`
	const charged = `,{"role":"assistant","tool_calls":[{"id":"c0","type":"function","function":{"name":"charge","arguments":"{\"invoice\":\"17\"}"}}]},` +
		`{"role":"tool","tool_call_id":"c0","content":"{\"receipt\":\"r1\"}"}`
	for _, messages := range []string{prompt, prompt + charged} {
		body := `{"model":"scripted","stream":true,"tools":[{"type":"function","function":{"name":"charge"}}],"messages":[` + messages + `]}`
		response, err := http.Post(strings.TrimSpace(p.out.String())+"/chat/completions", "application/json", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
	fmt.Fprintln(stdin)
	p.exits(0)

	wantInOrder(t, f.belay(0, "undo", "r", "--dry-run").out, "charge", "undo it through")
	refund.wantCharges(t, 0)
	wantInOrder(t, f.belay(0, "rewind", "r", "--to", "1", "--run-id", "r2").err, "run r2 takes its place")
	for range 2 {
		wantInOrder(t, f.belay(0, "undo", "r2").err, "1 call undone")
	}
	refund.wantCharges(t, 1)
}
