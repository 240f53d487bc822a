package wire_test

import (
	"strings"
	"testing"

	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/internal/wire"
)

func TestExtentFindsTheTokenLimit(t *testing.T) {
	t.Parallel()
	for body, want := range map[string][2]int{
		`{"max_tokens":-1}`: {0, 0},
		`{"max_tokens":5,"max_completion_tokens":7,"n":2}`:              {7, 2},
		`{"max_output_tokens":7}`:                                       {7, 0},
		`{"generationConfig":{"maxOutputTokens":7,"candidateCount":3}}`: {7, 3},
		`{"generation_config":{"max_output_tokens":7}}`:                 {7, 0},
	} {
		if e := wire.Extent(body); [2]int{e.Output, e.Answers} != want || e.Input < len(body) {
			t.Errorf("%s: got %+v", body, e)
		}
	}
}

func TestExtentCountsAnImageWhateverItsBytes(t *testing.T) {
	t.Parallel()
	for _, body := range []string{
		`{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"DATA"}}]}]}`,
		`{"messages":[{"role":"user","content":[{"type":"tool_result","content":[{"type":"image","source":{"data":"DATA"}}]}]}]}`,
		`{"input":[{"type":"computer_call_output","output":{"type":"computer_screenshot","image_url":"DATA"}}]}`,
		`{"contents":[{"parts":[{"inlineData":{"mimeType":"image/png","data":"DATA"}}]}]}`,
	} {
		for _, size := range []int{1, 1 << 20} {
			e := wire.Extent(strings.Replace(body, "DATA", strings.Repeat("A", size), 1))
			if rest := e.Input - money.ImageTokens - money.PreambleTokens; rest < 0 || rest > len(body) || e.Unseen != "" {
				t.Errorf("%s with %d bytes: got %+v", body, size, e)
			}
		}
	}
}

func TestExtentNoticesInputThatItCannotSee(t *testing.T) {
	t.Parallel()
	for body, unseen := range map[string]bool{
		`{"previous_response_id":"resp_1"}`:                                                           true,
		`{"cachedContent":"cachedContents/1"}`:                                                        true,
		`{"input":[{"type":"item_reference","id":"msg_1"}]}`:                                          true,
		`{"input":[{"type":"reasoning","id":"rs_1","summary":[]}]}`:                                   true,
		`{"input":[{"role":"user","content":[{"type":"input_file","file_id":"f"}]}]}`:                 true,
		`{"messages":[{"role":"user","content":[{"type":"document","source":{"type":"base64"}}]}]}`:   true,
		`{"contents":[{"parts":[{"file_data":{"mime_type":"video/mp4","file_uri":"u"}}]}]}`:           true,
		`{"tools":[{"type":"web_search_20250305","name":"web_search"}]}`:                              true,
		`{"tools":[{"googleSearch":{}}]}`:                                                             true,
		`{"previous_response_id":null,"input":"Hi."}`:                                                 false,
		`{"input":[{"type":"reasoning","id":"rs_1","encrypted_content":"x"}]}`:                        false,
		`{"tools":[{"name":"a","input_schema":{"type":"file"}},{"type":"bash_20250124","name":"b"}]}`: false,
		`{"tools":[{"functionDeclarations":[{"name":"a"}],"googleSearch":null}]}`:                     false,
		`{"messages":[{"role":"assistant","content":[{"type":"tool_use","input":{"type":"file"}}]}]}`: false,
		`{"messages":[{"role":"user","content":[{"type":"document","source":{"type":"text"}}]}]}`:     false,
		`{"contents":[{"parts":[{"functionResponse":{"id":"c1","response":{"type":"document"}}}]}]}`:  false,
		`{"messages":[{"role":"assistant","id":"m1","audio":null,"tool_calls":[{"id":"call_1"}]}]}`:   false,
	} {
		if e := wire.Extent(body); (e.Unseen != "") != unseen {
			t.Errorf("%s: got %+v", body, e)
		}
	}
}
