package endpoint_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// validator rejects what the strictest server of each format would. The rules
// come from the providers' documents and reported errors, not from live APIs.
type validator struct {
	t     *testing.T
	model string
	// waiting holds the calls that have no result yet.
	waiting, seen []string
	role          string
}

var (
	plainWord = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
	nativeID  = regexp.MustCompile(`^functions\.\w+:\d$`)
	mistralID = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)
)

func (v *validator) require(ok bool, rule string, at any) {
	v.t.Helper()
	if !ok {
		v.t.Errorf("%s: %v", rule, at)
	}
}

func (v *validator) text(text gjson.Result) {
	v.require(strings.TrimSpace(text.Str) != "", "text may not be blank", text.Raw)
}

// speaks checks that roles alternate from the user's, with no call left open.
func (v *validator) speaks(role string) {
	v.require(role != v.role && (v.role != "" || role == "user"), "roles must alternate", role)
	v.require(role == "user" || len(v.waiting) == 0, "every call needs a result", v.waiting)
	v.role = role
}

func (v *validator) call(id, name string, arguments gjson.Result) {
	v.require(!slices.Contains(v.seen, id), "ids must be unique", id)
	v.require(plainWord.MatchString(name) && arguments.IsObject(), "a call needs a plain name and an object", name)
	v.waiting, v.seen = append(v.waiting, id), append(v.seen, id)
}

func (v *validator) result(id string) {
	v.require(len(v.waiting) > 0 && v.waiting[0] == id, "a result must answer the next call", id)
	v.waiting = v.waiting[min(1, len(v.waiting)):]
}

func (v *validator) settled() {
	v.require(len(v.waiting) == 0, "results must come first", v.waiting)
}

func (v *validator) chat(body gjson.Result) {
	mistral := strings.Contains(v.model, "mistral")
	for _, message := range body.Get("messages").Array()[1:] {
		role, content, calls := message.Get("role").Str, message.Get("content"), message.Get("tool_calls").Array()
		if role == "tool" {
			v.result(message.Get("tool_call_id").Str)
			v.text(content)
			v.role = role
			continue
		}
		v.require(!mistral || v.role != "tool" || role != "user", "a user may not follow a tool", message)
		v.speaks(role)
		v.settled()
		if !content.IsArray() && len(calls) == 0 {
			v.text(content)
		}
		for i, call := range calls {
			id := call.Get("id").Str
			v.require(len(id) <= 40 && (plainWord.MatchString(id) || nativeID.MatchString(id)) && (!mistral || mistralID.MatchString(id)), "bad id", id)
			v.require(i > 0 || !strings.Contains(v.model, "gemini") || call.Get("extra_content.google.thought_signature").Exists(), "a call needs a signature", call)
			v.call(id, call.Get("function.name").Str, gjson.Parse(call.Get("function.arguments").Str))
		}
	}
	v.require(v.role != "assistant", "the model may not speak last", v.role)
}

func (v *validator) responses(body gjson.Result) {
	v.require(body.Get("store").Raw == "false" && body.Get("include.0").Str == "reasoning.encrypted_content", "nothing may be stored", body.Get("include"))
	items, reasoned := body.Get("input").Array(), false
	for i, item := range items {
		id := item.Get("call_id").Str
		v.require(!item.Get("id").Exists() || reasoned || item.Get("type").Str == "reasoning", "an item needs its reasoning", item)
		switch item.Get("type").Str {
		case "reasoning":
			reasoned = true
			v.require(i+1 < len(items) && items[i+1].Get("id").Exists(), "reasoning needs its next item", item)
		case "function_call":
			v.require(plainWord.MatchString(id), "bad id", id)
			v.call(id, item.Get("name").Str, gjson.Parse(item.Get("arguments").Str))
		case "function_call_output":
			reasoned = false
			v.result(id)
		default:
			v.settled()
			content, want := item.Get("content"), map[string]string{"user": "input_", "assistant": "output_"}[item.Get("role").Str]
			v.require(content.Str != "" || strings.HasPrefix(content.Get("0.type").Str, want), "content must suit the role", item)
		}
	}
}

func (v *validator) anthropic(body gjson.Result) {
	v.require(body.Get("max_tokens").Int() > 0, "max_tokens is required", body.Get("max_tokens"))
	for _, message := range body.Get("messages").Array() {
		v.speaks(message.Get("role").Str)
		blocks := message.Get("content").Array()
		v.require(len(blocks) > 0 && blocks[len(blocks)-1].Get("type").Str != "thinking", "a message needs content", message)
		for _, block := range blocks {
			switch block.Get("type").Str {
			case "text":
				v.text(block.Get("text"))
				v.settled()
			case "tool_use":
				v.require(plainWord.MatchString(block.Get("id").Str), "bad id", block)
				v.call(block.Get("id").Str, block.Get("name").Str, block.Get("input"))
			case "tool_result":
				v.result(block.Get("tool_use_id").Str)
				v.text(block.Get("content.0.text"))
			case "thinking":
				v.text(block.Get("signature"))
			}
		}
	}
}

func (v *validator) gemini(body gjson.Result) {
	for _, content := range body.Get("contents").Array() {
		v.speaks(content.Get("role").Str)
		v.require(content.Get("parts.#").Int() > 0, "a message needs content", content)
		for _, part := range content.Get("parts").Array() {
			switch call, response := part.Get("functionCall"), part.Get("functionResponse"); {
			case call.Exists():
				v.require(len(v.waiting) > 0 || part.Get("thoughtSignature").Exists(), "the first call needs a signature", part)
				v.seen = nil // Calls are known by name and order.
				v.call(call.Get("name").Str, call.Get("name").Str, call.Get("args"))
			case response.Exists():
				v.require(response.Get("response").IsObject(), "a response must be an object", part)
				v.result(response.Get("name").Str)
			case part.Get("text").Exists():
				v.text(part.Get("text"))
				v.settled()
			}
		}
	}
	v.require(v.role == "user", "the model may not speak last", v.role)
}
