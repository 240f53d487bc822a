package responses

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// This file reads and writes results. Each kind of call that the provider defines has a result of
// its own shape, and the provider rejects any other.

// blankScreen is a PNG of one pixel, for a computer call that was not run.
const blankScreen = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="

// answeredCall returns the id of the call that a result answers, or "" if the provider made that call itself.
func answeredCall(result gjson.Result) string {
	if result.Get("type").Str == "local_shell_call_output" { // The API's schema has the call's id in this field.
		return cmp.Or(result.Get("call_id").Str, result.Get("id").Str)
	}
	return result.Get("call_id").Str
}

// resultText returns the [wire.Item.Text] of a result.
func resultText(result gjson.Result) string {
	switch kind, output := result.Get("type").Str, result.Get("output"); {
	case kind == "shell_call_output" && output.IsArray():
		return strings.Join(lists.Map(output.Array(), commandText), "\n")
	case kind == "computer_call_output" && output.IsObject():
		return wire.Placeholder(output)
	case !output.Exists():
		return cmp.Or(result.Get("tools").Raw, result.Get("status").Str)
	default:
		return wire.ResultText(output)
	}
}

// commandText returns what one command of a shell call printed, and how it ended if it did not succeed.
func commandText(command gjson.Result) string {
	text := command.Get("stdout").Str
	if stderr := command.Get("stderr").Str; stderr != "" {
		text += "\nstderr: " + stderr
	}
	if code := command.Get("outcome.exit_code").Int(); code != 0 {
		text += fmt.Sprintf("\n(exit code %d)", code)
	} else if command.Get("outcome.type").Str == "timeout" {
		text += "\n(timed out)"
	}
	return text
}

func (dialect) ResultItem(answer string, result *model.Result) wire.Item {
	kind := "function_call"
	for call := range wire.Elements(gjson.Get(answer, "output")) {
		if isCall(call) && call.Get("call_id").Str == result.CallID {
			kind = call.Get("type").Str
		}
	}
	fields, remark := wire.Object{"type": kind + "_output", "call_id": result.CallID, "output": result.Text}, ""
	switch images := wire.Images(result); kind {
	case "shell_call":
		stdout, stderr, code := result.Text, "", 0
		if result.IsError {
			stdout, stderr, code = "", result.Text, 1
		}
		fields["output"] = []wire.Object{{"stdout": stdout, "stderr": stderr, "outcome": wire.Object{"type": "exit", "exit_code": code}}}
	case "apply_patch_call":
		if fields["status"] = "completed"; result.IsError {
			fields["status"] = "failed"
		}
	case "computer_call":
		fields["output"] = wire.Object{"type": "computer_screenshot", "image_url": blankScreen}
		remark = "The screenshot of call " + result.CallID + " is only a blank. Its result: " + result.Text
	case "tool_search_call":
		fields = wire.Object{"type": "tool_search_output", "call_id": result.CallID, "execution": "client", "status": "completed", "tools": []int{}}
		remark = "The result of call " + result.CallID + ": " + result.Text
	case "function_call", "custom_tool_call":
		if len(images) > 0 {
			fields["output"] = writeContent(append([]model.Part{{Text: result.Text}}, images...))
		}
	}
	item := readItem(gjson.Parse(wire.Encode(fields)))
	item.Remark = remark
	return item
}

// rawItems returns the JSON of each item. Remarks wait until the results in a row have ended.
func rawItems(items []wire.Item) []json.RawMessage {
	list := make([]json.RawMessage, 0, len(items))
	var remarks []json.RawMessage
	for _, item := range items {
		if item.Role != wire.Result {
			list, remarks = append(list, remarks...), nil
		}
		if list = append(list, wire.Raw(item.Raw)); item.Remark != "" {
			remarks = append(remarks, wire.Raw(Dialect.NoteItem(item.Remark).Raw))
		}
	}
	return append(list, remarks...)
}
