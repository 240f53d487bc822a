package turn_test

import (
	"fmt"
	"math/bits"
	"strings"
	"testing"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/turn"
)

func isWrittenCall(t *testing.T, text, prompt string) bool {
	return strings.Contains(rejectionOf(t, text, prompt), "written as text")
}

func rejectionOf(t *testing.T, text, prompt string) string {
	agent, charge := new(belaytype.Agent), &belaytype.Tool{Parameters: []byte(`{"properties": {"invoice": {}}}`)}
	answer := turn.Answer{Text: text, Tools: []string{"charge"}, Asked: []string{prompt}}
	rules := turn.AgentRules(agent, map[string]*belaytype.Tool{"charge": charge})
	if rejection, _ := new(turn.Progress).VetAnswer(t.Context(), agent, answer, rules); rejection != nil {
		return rejection.Text
	}
	return ""
}

func TestAnswersWithNoWords(t *testing.T) {
	for text, rejected := range map[string]bool{
		"<think>I should pay": true, "I should pay.</think>\n": true, "<think>Pay.</think><|im_end|>": true, "\u200b": true,
		"<tool_call>\n</tool_call>": true, "I should pay.</think>Paid.": false, "<b>": false, "0": false,
	} {
		if got := rejectionOf(t, text, ""); (got != "") != rejected {
			t.Errorf("%q: the rejection is %q", text, got)
		}
	}
}

const (
	jsonCall = `{"name": "charge", "arguments": {"invoice": "17"}}`
	fence    = "```"
)

var writtenCalls = []string{
	`<invoke name="charge"><parameter name="invoice">17</parameter></invoke>`,
	"I'll do that.\n<function_calls>\n<invoke name='charge'>\n</invoke>\n</function_calls>\nDone: it is charged.",
	`<｜DSML｜function_calls><｜DSML｜invoke name="charge">`,
	"<tool_call>\n" + jsonCall + "\n</tool_call>",
	`<tool_call>{"arguments": {"invoice": "17"}, "name": "charge"}</tool_call>`,
	"<tool_call>\n<function=charge>\n<parameter=invoice>17</parameter>\n</function>\n</tool_call>",
	"<tool_call>charge\n<arg_key>invoice</arg_key><arg_value>17</arg_value></tool_call>",
	"<tool_use>\n<tool_name>charge</tool_name>\n</tool_use>",
	`<function=charge>{"invoice": "17"}</function>`,
	`[TOOL_CALLS][` + jsonCall + `]`,
	`[TOOL_CALLS]charge[ARGS]{"invoice": "17"}`,
	`<|tool_call_begin|>functions.charge:0<|tool_call_argument_begin|>{}`,
	"<｜tool▁call▁begin｜>function<｜tool▁sep｜>charge\n" + fence + "json\n{}\n" + fence,
	`<|channel|>commentary to=functions.charge<|message|>{}`,
	`<|python_tag|>{"type": "function", "name": "charge", "parameters": {}}`,
	"Thought: I must pay.\nAction: charge\nAction Input: {}",
	"<charge>\n<invoice>17</invoice>\n</charge>",
	`[charge(invoice="17")]`,
	`charge({"invoice": "17"})`,
	fence + "tool_code\nprint(default_api.charge(invoice='17'))\n" + fence,
	jsonCall,
	"[" + jsonCall + "]",
	jsonCall + "\n" + jsonCall,
	"<think>Pay it.</think>\n" + jsonCall,
	"Charging the invoice.\n" + jsonCall,
	"I will charge it: " + jsonCall,
	fence + "json\n" + jsonCall + "\n" + fence,
	"Let me charge it.\n" + fence + "json\n" + jsonCall + "\n" + fence,
	fence + "xml\n<invoke name=\"charge\"></invoke>\n" + fence,
	`{"tool": "charge", "args": {}}`,
	`{"action": "charge", "action_input": {}}`,
	`{"type": "tool_use", "name": "charge", "input": {}}`,
	`{"tool_calls": [{"type": "function", "function": {"name": "charge", "arguments": "{}"}}]}`,
	`{"recipient_name": "functions.charge", "parameters": {}}`,
	`<|open|>toolscall tool="charge" index="1"<|sep|>`,
	`[Calling tool: charge({"invoice": "17"})]`,
	`<|tool_call_start|>[charge(invoice="17")]<|tool_call_end|>`,
	`<start_function_call>call:charge{invoice:<escape>17<escape>}`,
	`call:default_api:charge{invoice:17}`,
	`<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "charge", "parameters": {}}]`,
	`<TOOLCALL>[` + jsonCall + `]`,
	`[TOOL_REQUEST]` + jsonCall,
	`functools[` + jsonCall + `]`,
	"<tools>\n" + jsonCall + "\n</tools>",
	`<tool_call>{"type": "function", "function": {"name": "charge"}}</tool_call>`,
	`<xai:function_call name="charge">`,
	"<use_mcp_tool>\n<server_name>shop</server_name>\n<tool_name>charge</tool_name>",
	"Let me see how it goes:\n<invoke name=\"charge\">",
	"I used the list.\n<invoke name=\"charge\">",
	"I will pay it.\n<charge>\n<invoice>17</invoice>\n</charge>",
	"I will pay it now.\ncharge(invoice=\"17\")",
	"I would like to pay it.\n" + jsonCall,
	"Sure!\n" + fence + "json\n" + jsonCall + "\n" + fence,
	`<charge invoice="17"/>`,
	`charge[ARGS]{"invoice": "17"}`,
	`charge{"invoice": "17"}`,
	`{"charge": {"invoice": "17"}}`,
	`{"tool": "charge", "invoice": "17"}`,
	jsonCall + "\n\nThe invoice is paid.",
	jsonCall + "; " + jsonCall,
	jsonCall[:len(jsonCall)-1],
	strings.ReplaceAll(jsonCall, `"`, "'"),
}

func TestCallsWrittenAsText(t *testing.T) {
	for _, text := range writtenCalls {
		if !isWrittenCall(t, text, "Charge invoice 17.") {
			t.Errorf("this call passes for an answer: %s", text)
		}
		if other := strings.ReplaceAll(text, "charge", "refund"); isWrittenCall(t, other, "") {
			t.Errorf("this names no tool on offer: %s", other)
		}
	}
}

func TestAnswersThatOnlyShowACall(t *testing.T) {
	for text, prompt := range map[string]string{
		"I used charge(invoice) and it went through.":                                               "",
		"Write `<invoke name=\"charge\">` to call it.":                                              "",
		"The request looks like this:\n" + fence + "json\n" + jsonCall + "\n" + fence:               "",
		"Here it is:\n" + fence + "json\n" + jsonCall + "\n" + fence:                                "",
		"Now:\n" + fence + "xml\n<invoke name=\"charge\"/>\n" + fence + "\nThat is the whole form.": "",
		"For example:\n" + jsonCall:                                                                 "",
		"I called this, and it worked:\n" + jsonCall:                                                "",
		jsonCall + "\nis what the log shows.":                                                       "",
		`For example, a model writes <invoke name="charge"> and nothing runs.`:                      "",
		"The log shows <tool_call>charge as text.":                                                  "",
		"Done. The audit entry:\n" + jsonCall:                                                       "",
		"One call went through:\ncharge(invoice=17)":                                                "",
		"[Tool call: charge] went through.":                                                         "",
		"<tools><tool><name>charge</name></tool></tools>":                                           "",
		`[{"name": "charge", "parameters": {"properties": {}}}]`:                                    "",
		"<charge><amount>5</amount></charge>":                                                       "",
		`{"charge": {"invoice": "17", "paid": true}}`:                                               "",
		`{"action": "charge", "input": "17", "status": "done"}`:                                     "",
		"{\"plan\": [\n" + jsonCall + "\n]}":                                                        "",
		"See the [tool docs](https://example.com) for <b>charge</b>.":                               "",
		"<tool_call>" + jsonCall:                                                                    "Show it between <tool_call> tags.",
		`{"name": "charge", "amount": 17}`:                                                          "",
		`{"name": "charge", "description": "Charges.", "parameters": {}}`:                           "",
		`<invoke name="charge"></invoke>`:                                                           `Reply with <invoke name="x"> for the tool that fits.`,
		jsonCall:                                                                                    `Answer as {"name": …, "arguments": …} and run nothing.`,
	} {
		if isWrittenCall(t, text, prompt) {
			t.Errorf("this answer is taken for a call: %s", text)
		}
	}
}

func FuzzWrittenCall(f *testing.F) {
	for _, text := range writtenCalls {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if isWrittenCall(t, text, "") && !strings.ContainsAny(text, `c\`) {
			t.Errorf("%q names no tool, and is taken for a call", text)
		}
	})
}

func TestRepetition(t *testing.T) {
	for name, c := range map[string]struct {
		piece func(n int) string
		// cutAt is how many KiB may come before the stream is given up, or 0 if it must not be.
		cutAt int
	}{
		"one character":          {func(int) string { return "    " }, 73},
		"a paragraph":            {func(n int) string { return fmt.Sprint("word", n%700, " ") }, 73},
		"after a good beginning": {func(n int) string { return fmt.Sprint(min(n, 2000), " ") }, 85},
		"sentences in any order": {func(n int) string { return []string{"Okay. ", "Let me do it.\n", "Go! "}[bits.OnesCount(uint(n))%3] }, 73},
		"rows of a few values":   {func(n int) string { return []string{"0.5,yes\n", "1.0,no\n"}[bits.OnesCount(uint(n))%2] }, 0},
		"rows that differ":       {func(n int) string { return fmt.Sprintf("| %d | 0 | 0 | 0 | 0 |\n", n) }, 0},
		"a few large events":     {func(int) string { return strings.Repeat("x", 20<<10) }, 0},
	} {
		var r turn.Repetition
		size, cut := 0, false
		for n := 0; size < 400<<10 && !cut; n++ {
			size, cut = size+len(c.piece(n)), r.Add(c.piece(n))
		}
		if cut != (c.cutAt > 0) || cut && size > c.cutAt<<10 {
			t.Errorf("%s: cut is %v after %d KiB", name, cut, size>>10)
		}
	}
}

func TestWhichResultsMakeALoop(t *testing.T) {
	for format, loops := range map[string]bool{
		`{"sent": true, "message_id": "m%d"}`:                        true,
		`{"id": %d, "ok": true}`:                                     true,
		`{"data": "{\"requestId\": \"a%d\"}"}`:                       true,
		`{"ok": true, "ts": "1700000000.00010%d"}`:                   true,
		`{"updatedAt": %d, "elapsed_ms": 1%[1]d}`:                    true,
		`Sent at 2026-01-01 10:00:0%d`:                               true,
		`Thu, 01 Jan 2026 10:00:0%d GMT`:                             true,
		`queued as 123e4567-e89b-12d3-a456-42661417400%d`:            true,
		`sent (msg_%d)`:                                              true,
		`Message sent, id %d`:                                        true,
		`1 failed in 0.4%ds`:                                         true,
		`{"receipt": "rcpt-%d"}`:                                     true,
		`Message ID: <a%d@mail.example>`:                             true,
		`{"id": 90%d, "url": "https://x.example/1#comment-90%[1]d"}`: true,
		`{"id": 90%d, "title": "Order 90%[1]d"}`:                     false,
		`went to https://x.example/page/%d`:                          false,
		`{"last_id": %d}`:                                            false,
		`{"bytes_done": 150000000%d}`:                                false,
		`{"remaining": %d}`:                                          false,
		`{"id": "a", "progress": "%d0%%"}`:                           false,
		`{"paid": %d, "valid": %[1]d}`:                               false,
		`page %d of 9`:                                               false,
		`processed invoice %d`:                                       false,
		`next free day: 2026-01-0%d`:                                 false,
		`{"next_cursor": "c%d"}`:                                     false,
	} {
		var p turn.Progress
		var outcome turn.Outcome
		for n := range 3 {
			next := parse(n, "a:ok:x")
			next.Calls[0].Result.Text = fmt.Sprintf(format, n)
			outcome = p.Judge(next, turn.AgentRules(new(belaytype.Agent), tools))
		}
		if outcome.Looping != loops {
			t.Errorf("%s: looping is %v", format, outcome.Looping)
		}
	}
}
