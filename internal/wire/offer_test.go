package wire_test

import (
	"strings"
	"testing"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/anthropic"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/internal/wire/responses"
)

func TestOfferedTools(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		dialect       wire.Dialect
		fields, tools string
		unlisted      bool
	}{
		{responses.Dialect, `"tools":[{"type":"function","name":"a"},{"type":"shell"},{"type":"web_search_preview"}]`, "a shell web_search_preview", false},
		{responses.Dialect, `"input":[{"type":"additional_tools","tools":[{"type":"custom","name":"a"},{"type":"namespace","name":"n","tools":[{"type":"function","name":"b"}]}]}]`, "a n b", false},
		{responses.Dialect, `"tools":[{"type":"namespace","name":"n"}]`, "n", true},
		{responses.Dialect, `"tools":[{"type":"namespace","name":"n","tools":[{"name":"b","defer_loading":true}]}]`, "n b", true},
		{responses.Dialect, `"tools":[{"type":"tool_search"}]`, "tool_search", true},
		{responses.Dialect, `"tools":[{"type":"new_kind"}]`, "new_kind", true},
		{responses.Dialect, `"prompt":{"id":"pmpt_1"}`, "", true},
		{responses.Dialect, `"previous_response_id":"resp_1"`, "", true},
		{responses.Dialect, `"prompt":null,"previous_response_id":null,"input":[{"type":"item_reference","id":"msg_1"}]`, "", false},
		{responses.Dialect, `"input":[{"type":"item_reference","id":"tso_1"}]`, "", true},
		{responses.Dialect, `"input":[{"type":"tool_search_output","call_id":"c","tools":[]}]`, "", true},
		{responses.Dialect, `"input":[{"type":"compaction"}]`, "", true},
		{chat.Dialect, `"tools":[{"function":{"name":"a"}},{"custom":{"name":"b"}}],"messages":[{"role":"system","tools":[{"function":{"name":"c"}}]}]`, "a b c", false},
		{chat.Dialect, `"tools":[{"type":"vendor:search"}]`, "", true},
		{chat.Dialect, `"preset":"mine"`, "", true},
		{anthropic.Dialect, `"tools":[{"name":"a"},{"type":"bash_20250124","name":"bash"}],"messages":[{"role":"system","content":[{"type":"text"}]}]`, "a bash", false},
		{anthropic.Dialect, `"tools":[{"name":"a","defer_loading":true}]`, "a", true},
		{anthropic.Dialect, `"tools":[{"type":"tool_search_tool_regex_20251119","name":"search"}]`, "search", true},
		{anthropic.Dialect, `"tools":[{"type":"computer_toolset_20260801","name":"computer"}]`, "computer", true},
		{anthropic.Dialect, `"messages":[{"role":"system","content":[{"type":"tool_addition"}]}]`, "", true},
	} {
		req, err := wire.Parse(test.dialect, `{`+test.fields+`,"messages":[]}`)
		if err != nil {
			t.Fatal(err)
		}
		if tools := strings.Join(req.Tools, " "); tools != test.tools || req.Unlisted != test.unlisted {
			t.Errorf("%s offers %q and unlisted=%v, want %q and %v", test.fields, tools, req.Unlisted, test.tools, test.unlisted)
		}
		if strings.Contains(test.fields, "additional_tools") && req.Items[0].Role != wire.Other {
			t.Errorf("a list of tools has the role %v", req.Items[0].Role)
		}
	}
}
