package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// sendHistory posts a history as a coding agent would write it, and returns the status and the reply.
func (r *rig) sendHistory(path string, items ...string) (int, string) {
	field, tool := "messages", `{"type":"function","function":{"name":"charge"}}`
	switch path {
	case "/responses":
		field, tool = "input", `{"type":"function","name":"charge"}`
	case "/messages":
		tool = `{"name":"charge"}`
	}
	return r.post(r.Context(), "/v1"+path, fmt.Sprintf(`{"model":"m","tools":[%s],%q:[%s]}`, tool, field, strings.Join(items, ",")))
}

// agentMessage is a message between two agents of Codex. Its id and metadata differ at every start.
func agentMessage(start int, text string) string {
	return fmt.Sprintf(`{"type":"agent_message","id":"amsg_%d","author":"/root","metadata":{"create_time":%[1]d},`+
		`"content":[{"type":"input_text","text":"Payload:"},{"type":"encrypted_content","encrypted_content":%q}]}`, start, text)
}

func TestWhatCameWithTheResultsOfASkippedTurnIsPutBack(t *testing.T) {
	t.Parallel()
	const (
		opening      = `{"role":"user","content":"Charge it."}`
		news         = `{"role":"system","content":"the news"}`
		chatTurn     = `{"role":"assistant","tool_calls":[{"id":"call_0","type":"function","function":{"name":"charge","arguments":"{}"}}]},{"role":"tool","tool_call_id":"call_0","content":"paid"}`
		responseTurn = `{"type":"function_call","call_id":"call_0","name":"charge","arguments":"{}"},{"type":"function_call_output","call_id":"call_0","output":"paid"}`
		messageTurn  = `{"role":"assistant","content":[{"type":"tool_use","id":"call_0","name":"charge","input":{}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"call_0","content":"paid"}]}`
	)
	for name, test := range map[string]struct{ path, turn, aside string }{
		"a system message in chat":      {"/chat/completions", chatTurn, news},
		"a system message in responses": {"/responses", responseTurn, news},
		"a system message in messages":  {"/messages", messageTurn, news},
		"a sub-agent's report":          {"/responses", responseTurn, agentMessage(1, "the news")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, formatAt(test.path), false)
			r.start(calls("charge", "{}"), reply{status: http.StatusBadRequest}, done)
			r.sendHistory(test.path, opening)
			status, _ := r.sendHistory(test.path, opening, test.turn, test.aside)
			r.equal("the status of the first start", status, http.StatusBadRequest)

			_, answer := r.sendHistory(test.path, opening)
			r.counts(answer, map[string]int{`"done"`: 1})
			r.counts(r.provider.last(), map[string]int{"paid": 1, "the news": 1})
			r.equal("the last item", gjson.Get(r.provider.last(), "[messages,input].0|@reverse|0").Raw, test.aside)
		})
	}
}

func TestASubAgentsTaskIsItsPrompt(t *testing.T) {
	t.Parallel()
	const environment = `{"role":"user","content":"You are in /srv."}`
	r := newRig(t, formatAt("/responses"), false)
	r.start(say("first"), say("second"))
	for start, test := range []struct{ task, answer string }{{"Build.", "first"}, {"Test.", "second"}, {"Build.", "first"}} {
		_, answer := r.sendHistory("/responses", environment, agentMessage(start, test.task))
		r.counts(answer, map[string]int{test.answer: 1})
	}
	r.equal("model requests", r.provider.count(), 2)
}

func TestAWriteOfOtherWorkThatIsNotRunHasOneWarning(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.start(charge, done, charge, done)
	a := r.agent(prompt, "charge")
	a.gets("<charge>")
	a.reports("paid").gets("done")
	r.agent("Charge it, please.", "charge").gets("done")
	r.equal("warnings", len(r.show().Warnings), 1)
}
