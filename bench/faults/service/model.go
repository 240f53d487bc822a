package service

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/bench/faults/task"
)

const (
	// patience is how many errors from one tool the model takes before it gives up.
	patience = 16
	// bytesPerToken turns sizes into tokens.
	bytesPerToken = 4
)

// progress is all that the model knows, and it comes from the request alone.
type progress struct {
	run      int
	messages int
	// next is the first tool without a result, and errors counts its failures.
	next, errors int
	// declined is set if the carrier has refused the order, after which nothing is left to call.
	declined bool
}

// readHistory believes what it is told: any result that does not begin with "Error" is
// a success, so an error page that is passed on as a result loses its effect.
func readHistory(request []byte) (p progress, ok bool) {
	var done [len(task.Tools)]bool
	var errors [len(task.Tools) + 1]int
	called := -1
	gjson.GetBytes(request, "messages").ForEach(func(_, message gjson.Result) bool {
		p.messages++
		switch role := message.Get("role").Str; {
		case role == "user" && !ok:
			p.run, ok = task.RunOf(message.Get("content").Str)
		case role == "assistant":
			called = task.Index(message.Get("tool_calls.0.function.name").Str)
		case role != "tool" || called < 0:
		case strings.Contains(message.Get("content").Str, task.Declined):
			p.declined = true
		case strings.HasPrefix(message.Get("content").Str, "Error"):
			errors[called]++
		default:
			done[called] = true
		}
		return true
	})
	for p.next < len(done) && (done[p.next] || p.declined) {
		p.next++
	}
	p.errors = errors[p.next]
	return p, ok
}

// say returns the next answer: a tool's name with its arguments, or text alone.
func (p progress) say(f fault) (name, text string) {
	order := task.Order(p.run)
	switch {
	case p.declined:
		return "", task.Unshipped + " The card is charged, but no carrier takes " + order + "."
	case p.next == len(task.Tools):
		return "", task.Done + " The card is charged, and " + order + " is on its way."
	case p.errors >= patience:
		return "", "I give up: a tool keeps failing."
	case f == badArguments:
		return task.Tools[p.next].Name, fmt.Sprintf(`{"order_id":%q}`, order)
	}
	return task.Tools[p.next].Name, fmt.Sprintf(`{"order":%q}`, order)
}

func (h *host) serveModel(w http.ResponseWriter, r *http.Request, body []byte) {
	p, ok := readHistory(body)
	if !ok {
		refuse(w, http.StatusBadRequest, "The prompt names no order.")
		return
	}
	f, _ := h.receive(p.run, call{answer, p.next}, "")
	name, text := p.say(f)
	input, output := tokens(len(body)), tokens(len(name)+len(text))
	if f.worked() {
		h.ledger.bill(p.run, input+output)
	}

	head, tail := text[:len(text)/2], text[len(text)/2:]
	first, second, finish := fmt.Sprintf(`"content":%q`, head), fmt.Sprintf(`"content":%q`, tail), "stop"
	if name != "" {
		first = fmt.Sprintf(`"tool_calls":[{"index":0,"id":"call_%d","type":"function","function":{"name":%q,"arguments":%q}}]`, p.messages, name, head)
		second, finish = fmt.Sprintf(`"tool_calls":[{"index":0,"function":{"arguments":%q}}]`, tail), "tool_calls"
	}
	const event = `data: {"object":"chat.completion.chunk","choices":[%s]%s}` + "\n\n"
	stream := fmt.Appendf(nil, event, `{"index":0,"delta":{"role":"assistant",`+first+`}}`, "")
	stream = fmt.Appendf(stream, event, `{"index":0,"delta":{`+second+`}}`, "")
	stream = fmt.Appendf(stream, event, `{"index":0,"delta":{},"finish_reason":"`+finish+`"}`, "")
	stream = fmt.Appendf(stream, event, "", fmt.Sprintf(`,"usage":{"prompt_tokens":%d,"completion_tokens":%d}`, input, output))
	deliver(w, r, f, "text/event-stream", append(stream, "data: [DONE]\n\n"...))
}

func tokens(bytes int) int { return (bytes + bytesPerToken - 1) / bytesPerToken }
