//go:build unix

package cli

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// chargedUnderExec makes the run r, whose program has charged with a tool of its own.
func chargedUnderExec(t *testing.T, tools string) *folder {
	f := configured(t, newModel(t, charge, done), tools)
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
	return f
}

func TestAGatewayRunIsUndoneThroughItsDeclaredTool(t *testing.T) {
	t.Parallel()
	refund := newService(t)
	f := chargedUnderExec(t, fmt.Sprintf("tools: {charge: {undo: {http: {url: %q}}}}", refund.url+"/{$result.receipt}"))
	wantInOrder(t, f.belay(0, "undo", "r", "--dry-run").out, "charge", "undo it through")
	refund.wantCharges(t, 0)
	wantInOrder(t, f.belay(0, "rewind", "r", "--to", "1", "--run-id", "r2").err, "run r2 takes its place")
	for range 2 {
		wantInOrder(t, f.belay(0, "undo", "r2").err, "1 call undone")
	}
	refund.wantCharges(t, 1)
}

// The command undo would also take back the writes before the step, and a fresh run would repeat them.
func TestARewindThatWaitsForAnUndoIsNeitherWidenedNorOvertaken(t *testing.T) {
	t.Parallel()
	f := chargedUnderExec(t, "tools: {charge: {effect: write}}")
	const rewind = "belay rewind r --to 1 --undo --run-id r2"
	paused := f.belay(3, "rewind", "r", "--to", "1", "--undo", "--run-id", "r2").err
	wantInOrder(t, paused, rewind)
	wantAbsent(t, paused, "belay undo")
	wantInOrder(t, f.belay(0, "show", "r").out, rewind)
	wantInOrder(t, f.belay(2, "exec", "--run-id", "r2", "--", "true").err, "has not been rewound yet")

	wantInOrder(t, f.belay(0, "resolve", "r", "1.0.undo", "--done", "by phone").err, rewind)
	wantInOrder(t, f.belay(1, "exec", "--run-id", "r", "--", "true").err, "belay rewind r --to 1 --run-id r2")
	wantInOrder(t, f.belay(0, "rewind", "r", "--to", "1", "--undo", "--run-id", "r3").err, "with the run id r3")
	wantInOrder(t, f.belay(2, "exec", "--run-id", "r2", "--", "true").err, `rewound as run "r3" instead`)
}
