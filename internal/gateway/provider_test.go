package gateway_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
	"github.com/belay/belay/model/openai"
)

// reply is what the scripted provider does with one request.
type reply struct {
	text  string
	calls []model.Call
	// status fails the request, and cut ends a stream after its text.
	status int
	cut    bool
	// header holds further headers, and whole a reply to send as it is, in place of the text and calls.
	header http.Header
	whole  string
	// gate holds a stream after its text, or a whole answer, until it is closed.
	gate chan struct{}
}

func say(text string) reply { return reply{text: text} }

func calls(namesAndArguments ...string) (r reply) {
	for i := 0; i < len(namesAndArguments); i += 2 {
		// Like some real servers, it uses the same ids in every answer.
		r.calls = append(r.calls, model.Call{ID: fmt.Sprint("call_", i/2), Name: namesAndArguments[i], Arguments: namesAndArguments[i+1]})
	}
	return r
}

var (
	done   = say("done")
	down   = reply{status: http.StatusInternalServerError}
	charge = calls("charge", `{"invoice":"17"}`)
)

// provider speaks all formats, and is as strict about histories as a real one.
type provider struct {
	*httptest.Server
	t *testing.T
	// gemini is the kind of model that answers in that format.
	gemini *format
	// first is the number in the ids and signatures of the first answer.
	first int

	mu       sync.Mutex
	script   func(n int, body string) reply
	requests []string
	headers  []http.Header
	targets  []string
}

func inOrder(replies ...reply) func(int, string) reply {
	return func(n int, _ string) reply { return replies[min(n, len(replies)-1)] }
}

func newProvider(t *testing.T, replies ...reply) *provider {
	p := &provider{t: t, gemini: signedGemini, script: inOrder(replies...)}
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	return p
}

func (p *provider) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.requests)
}

func (p *provider) last() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests[len(p.requests)-1]
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	body := string(data)
	p.mu.Lock()
	n := len(p.requests)
	p.requests, p.headers, p.targets = append(p.requests, body), append(p.headers, r.Header), append(p.targets, r.RequestURI)
	p.mu.Unlock()
	f := formatAt(r.URL.Path)
	if f == nil {
		fmt.Fprintf(w, `{"asked":%q}`, r.URL.RequestURI())
		return
	}
	if f.isGemini() {
		f = p.gemini
	}
	p.checkHistory(body)

	reply := p.script(n, body)
	maps.Copy(w.Header(), reply.header)
	wait := func() {
		if reply.gate != nil {
			select {
			case <-reply.gate:
			case <-r.Context().Done():
			}
		}
	}
	if reply.status != 0 {
		wait()
		if w.WriteHeader(reply.status); reply.whole != "" {
			_, _ = io.WriteString(w, reply.whole)
			return
		}
		fmt.Fprintf(w, `{"error":{"message":"failure for %s%s"}}`, r.Header.Get("Authorization"), r.Header.Get("X-Api-Key")+r.Header.Get("X-Goog-Api-Key"))
		return
	}
	whole, head, tail := f.write(p.first+n, reply)
	if !streams(r, body) || reply.whole != "" {
		wait()
		_, _ = io.WriteString(w, cmp.Or(reply.whole, whole))
		return
	}
	_, _ = io.WriteString(w, head)
	http.NewResponseController(w).Flush()
	if wait(); !reply.cut {
		_, _ = io.WriteString(w, tail)
	}
}

// checkHistory wants each call to have an id of its own, and then one result.
func (p *provider) checkHistory(body string) {
	p.checkContents(body)
	state := map[string]string{}
	note := func(id gjson.Result, was, becomes string) {
		if id.Exists() && state[id.Str] != was {
			p.t.Errorf("call %s is out of place in %s", id, body)
		} else if id.Exists() {
			state[id.Str] = becomes
		}
	}
	for _, item := range append(gjson.Get(body, "messages").Array(), gjson.Get(body, "input").Array()...) {
		for _, id := range append(item.Get("tool_calls.#.id").Array(), item.Get(`content.#(type=="tool_use")#.id`).Array()...) {
			note(id, "", "open")
		}
		for _, id := range append(item.Get("content.#.tool_use_id").Array(), item.Get("tool_call_id")) {
			note(id, "open", "answered")
		}
		switch item.Get("type").Str {
		case "function_call":
			note(item.Get("call_id"), "", "open")
		case "function_call_output":
			note(item.Get("call_id"), "open", "answered")
		}
	}
	for id, s := range state {
		if s == "open" {
			p.t.Errorf("call %s has no result in %s", id, body)
		}
	}
}

// format is one wire format, as a provider writes it and as a client asks in it.
type format struct {
	name, path string
	model      func(model.Config) (model.Model, error)
	// write returns the nth answer whole, and as a stream up to its text and from there.
	write func(n int, r reply) (whole, head, tail string)
}

var formats = []*format{
	{"chat", "/chat/completions", openai.Chat, writeChat},
	{"responses", "/responses", openai.Responses, writeResponse},
	{"messages", "/messages", anthropic.New, writeMessage},
	signedGemini, bareGemini, namedGemini,
}

func formatAt(path string) *format {
	for _, f := range formats {
		if strings.HasSuffix(path, f.path) || f.isGemini() && strings.HasSuffix(path, "enerateContent") {
			return f
		}
	}
	return nil
}

type obj = map[string]any

func text(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

func sse(events ...obj) (stream string) {
	for _, e := range events {
		if kind, ok := e["type"]; ok {
			stream += fmt.Sprint("event: ", kind, "\n")
		}
		stream += "data: " + text(e) + "\n\n"
	}
	return stream
}

func writeChat(n int, r reply) (whole, head, tail string) {
	chunk := func(delta obj, finish any) obj {
		return obj{"id": "c", "vendor": "kept", "choices": []obj{{"index": 0, "delta": delta, "finish_reason": finish}}}
	}
	thought, finish := fmt.Sprint("sig-", n), "stop"
	head = sse(chunk(obj{"role": "assistant", "reasoning_content": thought}, nil), chunk(obj{"content": r.text}, nil))
	var list []obj
	for i, c := range r.calls {
		finish, list = "tool_calls", append(list, obj{"id": c.ID, "type": "function", "function": obj{"name": c.Name, "arguments": c.Arguments}})
		tail += sse(chunk(obj{"tool_calls": []obj{{"index": i, "id": c.ID, "function": obj{"name": c.Name}}}}, nil),
			chunk(obj{"tool_calls": []obj{{"index": i, "function": obj{"arguments": c.Arguments}}}}, nil))
	}
	usage := obj{"prompt_tokens": 10, "completion_tokens": 5}
	message := obj{"role": "assistant", "content": r.text, "reasoning_content": thought, "tool_calls": list}
	return text(obj{"id": "c", "vendor": "kept", "usage": usage, "choices": []obj{{"index": 0, "message": message, "finish_reason": finish}}}),
		head, tail + sse(chunk(obj{}, finish), obj{"choices": []obj{}, "usage": usage}) + "data: [DONE]\n\n"
}

func writeResponse(n int, r reply) (whole, head, tail string) {
	items := []obj{{"type": "reasoning", "id": fmt.Sprint("rs_", n), "summary": []obj{}, "encrypted_content": fmt.Sprint("sig-", n)}}
	if r.text != "" {
		items = append(items, obj{"type": "message", "id": fmt.Sprint("msg_", n), "role": "assistant", "content": []obj{{"type": "output_text", "text": r.text}}})
	}
	for _, c := range r.calls {
		items = append(items, obj{"type": "function_call", "id": "fc_" + c.ID, "call_id": c.ID, "name": c.Name, "arguments": c.Arguments})
	}
	response := obj{"id": fmt.Sprint("resp_", n), "status": "completed", "vendor": "kept", "output": items, "usage": obj{"input_tokens": 10, "output_tokens": 5}}
	head = sse(obj{"type": "response.created", "response": obj{"id": response["id"]}})
	for i, item := range items {
		tail += sse(obj{"type": "response.output_item.added", "output_index": i, "item": item})
		if item["type"] == "message" {
			head, tail = head+tail+sse(obj{"type": "response.output_text.delta", "output_index": i, "delta": r.text}), ""
		}
		tail += sse(obj{"type": "response.output_item.done", "output_index": i, "item": item})
	}
	return text(response), head, tail + sse(obj{"type": "response.completed", "response": response})
}

func writeMessage(n int, r reply) (whole, head, tail string) {
	message := obj{"type": "message", "role": "assistant", "vendor": "kept", "content": []obj{}, "usage": obj{"input_tokens": 10, "output_tokens": 5}}
	head = sse(obj{"type": "message_start", "message": message})
	var blocks []obj
	add := func(start, delta, block obj) {
		i := len(blocks)
		blocks = append(blocks, block)
		tail += sse(obj{"type": "content_block_start", "index": i, "content_block": start}, obj{"type": "content_block_delta", "index": i, "delta": delta})
		if block["type"] == "text" {
			head, tail = head+tail, ""
		}
		tail += sse(obj{"type": "content_block_stop", "index": i})
	}
	signature, stop := fmt.Sprint("sig-", n), "end_turn"
	add(obj{"type": "thinking", "thinking": "hm"}, obj{"type": "signature_delta", "signature": signature}, obj{"type": "thinking", "thinking": "hm", "signature": signature})
	if r.text != "" {
		add(obj{"type": "text", "text": ""}, obj{"type": "text_delta", "text": r.text}, obj{"type": "text", "text": r.text})
	}
	for _, c := range r.calls {
		stop = "tool_use"
		var input any = c.Arguments
		if json.Valid([]byte(c.Arguments)) {
			input = json.RawMessage(c.Arguments)
		}
		add(obj{"type": "tool_use", "id": c.ID, "name": c.Name, "input": obj{}}, obj{"type": "input_json_delta", "partial_json": c.Arguments},
			obj{"type": "tool_use", "id": c.ID, "name": c.Name, "input": input})
	}
	message["content"], message["stop_reason"] = blocks, stop
	return text(message), head, tail + sse(obj{"type": "message_delta", "delta": obj{"stop_reason": stop}, "usage": obj{"output_tokens": 5}}, obj{"type": "message_stop"})
}
