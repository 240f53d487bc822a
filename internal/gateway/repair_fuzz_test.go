package gateway

import (
	"encoding/json"
	"testing"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/repair"
	"github.com/belay/belay/internal/wire"
)

func FuzzRepaired(f *testing.F) {
	const schema, pixel = `{"oneOf":[{"properties":{"a":{"type":"array"}}}]}`, "R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs="
	for _, body := range []string{
		`{"tools":[{"function":{"name":"f","strict":true,"parameters":` + schema + `}}],"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,` + pixel + `"}}]},` +
			`{"role":"assistant","reasoning_content":"r","tool_calls":[{"id":"1","type":"function","function":{"name":"f","arguments":"{}"}}]},{"role":"tool","tool_call_id":"1","content":"ok"}]}`,
		`{"tools":[{"name":"f","input_schema":` + schema + `}],"messages":[{"role":"assistant","content":[{"type":"thinking","signature":"s"},{"type":"tool_use","id":"1","name":"f","input":{}}]},` +
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"1","content":[{"type":"image","source":{"media_type":"image/png","data":"` + pixel + `"}}]}]}]}`,
		`{"tools":[{"type":"function","name":"f","parameters":` + schema + `}],"input":[{"type":"item_reference","id":"rs_1"},{"type":"reasoning","id":"rs_2"},{"type":"function_call","call_id":"1","arguments":"{"},` +
			`{"type":"function_call_output","call_id":"1","output":[{"type":"input_image","image_url":"data:image/png;base64,` + pixel + `"}]}]}`,
		`{"tools":[{"functionDeclarations":[{"name":"f","parameters":` + schema + `}]}],"contents":[{"role":"model","parts":[{"functionCall":{"name":"f","args":{}},"thoughtSignature":"s"}]},` +
			`{"role":"user","parts":[{"functionResponse":{"name":"f","response":{}}},{"inlineData":{"mimeType":"image/png","data":"` + pixel + `"}}]}]}`,
	} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		for _, d := range dialects {
			req, err := wire.Parse(d, body)
			if err != nil {
				continue
			}
			with := func(edits map[failure.Part]event.Edit) string {
				return d.WithItems(repaired(d, req, req.Items, func(p repair.Piece) event.Edit { return edits[p.Part] }))
			}
			if got, want := with(nil), d.WithItems(req, req.Items); got != want {
				t.Errorf("%s: with no edit, %s became %s", d.Name(), want, got)
			}
			for _, edits := range []map[failure.Part]event.Edit{
				{failure.PartMedia: event.FitImage, failure.PartSchema: event.AdaptSchema, failure.PartReasoning: event.FillReasoning},
				{failure.PartMedia: event.DropMedia, failure.PartSchema: event.LoosenSchema, failure.PartReasoning: event.DropReasoning, failure.PartArguments: event.CutArguments},
			} {
				if got := with(edits); !json.Valid([]byte(got)) {
					t.Errorf("%s: with %v, the request is not JSON: %s", d.Name(), edits, got)
				}
			}
		}
	})
}
