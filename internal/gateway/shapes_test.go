package gateway_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// shapeCase is a kind of call with a result of its own shape. In both, ID stands for the call's id.
type shapeCase struct {
	name         string
	format       *format
	call, result string
	// readable is part of what a person is shown of the result.
	readable string
	// field is the path to the text in a result that Belay writes itself, from that result on.
	field string
}

var (
	picture = "data:image/png;base64," + strings.Repeat("QUJD", 100_000)

	shapeCases = []shapeCase{
		{"shell", formats[1], `{"type":"shell_call","call_id":"ID","action":{"commands":["make"]}}`,
			`{"type":"shell_call_output","call_id":"ID","max_output_length":99,"output":[{"stdout":"built","stderr":"late","outcome":{"type":"exit","exit_code":2}}]}`,
			`built\nstderr: late\n(exit code 2)`, `0.output.#(outcome.type=="exit").stdout`},
		{"local_shell", formats[1], `{"type":"local_shell_call","call_id":"ID","action":{"type":"exec","command":["make"]}}`,
			`{"type":"local_shell_call_output","call_id":"ID","status":"completed","output":"built"}`, "built", `[0].#(type=="local_shell_call_output").output`},
		{"apply_patch", formats[1], `{"type":"apply_patch_call","call_id":"ID","operation":{"type":"delete_file","path":"a"}}`,
			`{"type":"apply_patch_call_output","call_id":"ID","status":"completed"}`, "completed", `[0].#(status=="completed").output`},
		{"computer", formats[1], `{"type":"computer_call","call_id":"ID","action":{"type":"click","x":1,"y":2}}`,
			`{"type":"computer_call_output","call_id":"ID","output":{"type":"computer_screenshot","image_url":"` + picture + `"}}`, "[computer_screenshot ", "1.content"},
		{"tool_search", formats[1], `{"type":"tool_search_call","call_id":"ID","execution":"client","arguments":{"query":"q"}}`,
			`{"type":"tool_search_output","call_id":"ID","execution":"client","tools":[{"type":"function","name":"found"}]}`, "found", "1.content"},
		{"responses custom", formats[1], `{"type":"custom_tool_call","call_id":"ID","name":"run","input":"make"}`,
			`{"type":"custom_tool_call_output","call_id":"ID","output":[{"type":"input_text","text":"built"},{"type":"input_image","image_url":"` + picture + `"}]}`,
			"built[input_image ", `[0].#(type=="custom_tool_call_output").output`},
		{"chat custom", formats[0], `{"id":"ID","type":"custom","custom":{"name":"run","input":"make"}}`,
			`{"role":"tool","tool_call_id":"ID","content":[{"type":"text","text":"built"},{"type":"image_url","image_url":{"url":"` + picture + `"}}]}`, "built[image_url ", "0.content"},
		{"chat function beside an empty custom", formats[0], `{"id":"ID","type":"function","custom":{"name":"","input":""},"function":{"name":"run","arguments":"{}"}}`,
			`{"role":"tool","tool_call_id":"ID","name":"run","content":"built"}`, "built", "0.content"},
		{"messages image", formats[2], `{"type":"tool_use","id":"ID","name":"run","input":{}}`,
			`{"type":"tool_result","tool_use_id":"ID","content":[{"type":"image","source":{"type":"url","url":"` + picture + `"}}]}`, "[image ", "0.content.0.content"},
	}
)

const servedID = "call_Ab-12_cd"

// shapes runs a test for each case, with a provider that first makes the case's call.
func shapes(t *testing.T, test func(*rig, shapeCase)) {
	t.Parallel()
	for _, c := range shapeCases {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, c.format, false)
			answer := map[*format]string{formats[0]: `{"choices":[{"message":{"role":"assistant","tool_calls":[%s]}}]}`,
				formats[1]: `{"id":"resp","output":[%s]}`, formats[2]: `{"stop_reason":"tool_use","content":[%s]}`}[c.format]
			r.start(reply{whole: fmt.Sprintf(answer, strings.Replace(c.call, `"ID"`, text(servedID), 1))}, reply{status: http.StatusForbidden}, done)
			test(r, c)
		})
	}
}

// ask sends the prompt in one start of a program. Given an id, it echoes the call and its result under that.
func (c shapeCase) ask(r *rig, start, id string, want int) {
	r.Helper()
	history := `[{"role":"user","content":"Go."}]`
	if id != "" {
		turn := map[*format]string{formats[0]: `{"role":"assistant","tool_calls":[%s]},%s`, formats[1]: `%s,%s`,
			formats[2]: `{"role":"assistant","content":[%s]},{"role":"user","content":[%s]}`}[c.format]
		history = history[:len(history)-1] + "," + strings.ReplaceAll(fmt.Sprintf(turn, c.call, c.result), `"ID"`, text(id)) + "]"
	}
	body := text(obj{c.list(): json.RawMessage(history), "tools": []obj{{"name": "run", "custom": obj{"name": "run"}}}})
	if status, reply, _ := r.send(http.MethodPost, "/v1"+c.format.path, body, "Belay-Start", start); status != want {
		r.Fatalf("got %d %s, want %d", status, reply, want)
	}
}

func (c shapeCase) list() string {
	if c.format == formats[1] {
		return "input"
	}
	return "messages"
}

func TestAResultKeepsItsShapeAcrossARestart(t *testing.T) {
	for name, id := range map[string]string{"as served": servedID, "prefixed": "agent-2:" + servedID, "stripped": "callAb12cd"} {
		t.Run(name, func(t *testing.T) {
			shapes(t, func(r *rig, c shapeCase) {
				c.ask(r, "1", "", http.StatusOK)
				c.ask(r, "1", id, http.StatusForbidden)
				r.start()
				c.ask(r, "2", "", http.StatusOK)
				r.equal("the result is there", strings.Contains(r.provider.last(), strings.Replace(c.result, `"ID"`, text(servedID), 1)), true)
				r.equal("it can be read", strings.Contains(text(r.show()), c.readable), true)
			})
		})
	}
}

func TestAResultThatBelayWritesHasTheShapeOfItsCall(t *testing.T) {
	shapes(t, func(r *rig, c shapeCase) {
		c.ask(r, "1", "", http.StatusOK)
		c.ask(r, "2", "", http.StatusBadRequest)
		r.ok(r.runtime.ResolveDone(r.Context(), "r1", "1.0", "seen by a person"))
		c.ask(r, "3", "", http.StatusForbidden)
		after := gjson.Get(r.provider.last(), c.list()+".[2,3]")
		if !strings.Contains(after.Get(c.field).Str, "seen by a person") {
			r.Errorf("%s lacks the result in %s", c.field, after)
		}
	})
}
