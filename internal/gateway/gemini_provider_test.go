package gateway_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/model"
	"github.com/belay/belay/model/gemini"
)

const geminiPath = "/models/theirs:generateContent"

// Gemini's models differ in what tells one answer from another. The oldest give neither ids nor signatures.
var (
	signedGemini = &format{"gemini", geminiPath, gemini.New, geminiWriter(true, false)}
	bareGemini   = &format{"gemini-bare", geminiPath, gemini.New, geminiWriter(false, false)}
	namedGemini  = &format{"gemini-ids", geminiPath, gemini.New, geminiWriter(true, true)}
)

func (f *format) isGemini() bool { return f.path == geminiPath }

// path is where the rig's requests go, under the version.
func (r *rig) path() string {
	if r.format.isGemini() && r.stream {
		return strings.Replace(geminiPath, ":generate", ":streamGenerate", 1) + "?alt=sse"
	}
	return r.format.path
}

func streams(r *http.Request, body string) bool {
	return gjson.Get(body, "stream").Bool() || r.URL.Query().Get("alt") == "sse"
}

// unstream makes an adapter's request to Gemini one that does not stream. It reports whether it was such a request.
func unstream(r *http.Request, stream bool) (isGemini bool) {
	model, isGemini := strings.CutSuffix(r.URL.Path, ":streamGenerateContent")
	if isGemini && !stream {
		r.URL.Path, r.URL.RawPath, r.URL.RawQuery = model+":generateContent", "", ""
	}
	return isGemini
}

// nameCalls gives calls the ids by which an adapter pairs them with their results. It does not send those.
func nameCalls(parts []model.Part) {
	for i, part := range parts {
		if part.Call != nil && part.Call.ID == "" {
			part.Call.ID = fmt.Sprint("own_", i)
		}
	}
}

func geminiWriter(signs, names bool) func(int, reply) (whole, head, tail string) {
	return func(n int, r reply) (whole, head, tail string) {
		chunk := func(finish any, parts ...obj) obj {
			return obj{"vendor": "kept", "usageMetadata": obj{"promptTokenCount": 10, "candidatesTokenCount": 5},
				"candidates": []obj{{"content": obj{"role": "model", "parts": parts}, "finishReason": finish}}}
		}
		var parts, rest []obj
		if r.text != "" {
			parts = []obj{{"text": r.text}}
			head = sse(chunk(nil, parts...))
		}
		for _, c := range r.calls {
			call := obj{"name": c.Name, "args": c.Arguments}
			if json.Valid([]byte(c.Arguments)) {
				call["args"] = json.RawMessage(c.Arguments)
			}
			if names {
				call["id"] = c.ID
			}
			rest = append(rest, obj{"functionCall": call})
		}
		if rest == nil {
			rest = []obj{{"text": ""}}
		}
		if signs {
			rest[0]["thoughtSignature"] = fmt.Sprint("sig-", n)
		}
		for _, part := range rest[:len(rest)-1] {
			tail += sse(chunk(nil, part))
		}
		return text(chunk("STOP", append(parts, rest...)...)), head, tail + sse(chunk("STOP", rest[len(rest)-1]))
	}
}

// checkContents wants the calls of each answer to be followed at once by their results, in order.
func (p *provider) checkContents(body string) {
	var open []string
	for _, content := range gjson.Get(body, "contents").Array() {
		named := func(kind string) (names []string) {
			for _, function := range gjson.Get(strings.ReplaceAll(content.Raw, "function_response", "functionResponse"), "parts.#."+kind).Array() {
				names = append(names, function.Get("name").Str+" "+function.Get("id").Str)
			}
			return names
		}
		if content.Get("role").Str == "model" {
			open = append(open, named("functionCall")...)
			continue
		}
		if results := named("functionResponse"); !slices.Equal(results, open) {
			p.t.Errorf("the calls %q have the results %q in %s", open, results, body)
		}
		open = nil
	}
	if open != nil || strings.Contains(body, "belayId") {
		p.t.Errorf("a call has no result, or has Belay's own id, in %s", body)
	}
}
