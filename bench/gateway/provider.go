package gateway

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// An answer has this many words, and each is one event of a stream. A client knows by the last that it has them all.
const (
	words          = 20
	word, lastWord = "word ", "finis"
)

// provider answers Chat Completions at once, so that all of a request's time is its carriers'.
type provider struct {
	*httptest.Server
	requests atomic.Int64
}

func startProvider() *provider {
	const (
		head  = `{"id":"chatcmpl-1","created":1700000000,"model":"scripted",`
		usage = `"usage":{"prompt_tokens":2560,"completion_tokens":20,"total_tokens":2580}`
	)
	whole := head + `"object":"chat.completion","choices":[{"index":0,"message":{"role":"assistant","content":"` +
		strings.Repeat(word, words-1) + lastWord + `"},"finish_reason":"stop"}],` + usage + `}`
	chunk := func(rest string) string {
		return "data: " + head + `"object":"chat.completion.chunk",` + rest + "}\n\n"
	}
	delta := func(delta, finish string) string {
		return chunk(fmt.Sprintf(`"choices":[{"index":0,"delta":{%s},"finish_reason":%s}]`, delta, finish))
	}
	events := []string{delta(`"role":"assistant","content":""`, "null")}
	for range words - 1 {
		events = append(events, delta(`"content":"`+word+`"`, "null"))
	}
	events = append(events, delta(`"content":"`+lastWord+`"`, "null"), delta("", `"stop"`), chunk(`"choices":[],`+usage), "data: [DONE]\n\n")

	p := new(provider)
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || r.URL.Path != chatPath {
			http.NotFound(w, r)
			return
		}
		p.requests.Add(1)
		if !gjson.GetBytes(body, "stream").Bool() {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, whole)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range events {
			_, _ = io.WriteString(w, event)
			_ = http.NewResponseController(w).Flush()
		}
	}))
	return p
}
