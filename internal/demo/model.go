package demo

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
)

var receipt = regexp.MustCompile(`ch_\d+`)

// answer is the scripted model, behind the Chat Completions API. Like a real one
// it knows only the history that it is sent: it asks for the charge until that
// ends in a receipt.
func (w *world) answer(rw http.ResponseWriter, r *http.Request) {
	var request struct {
		Messages []struct{ Role, Content string }
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || len(request.Messages) == 0 {
		refuse(rw, http.StatusBadRequest, "expected a list of messages")
		return
	}
	last := request.Messages[len(request.Messages)-1]

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.plot.outage > 0 && len(w.ledger) > w.opening {
		w.plot.outage--
		w.note(Beat{Who: "model", Text: "503 overloaded", Trouble: true})
		refuse(rw, http.StatusServiceUnavailable, "overloaded")
		return
	}
	if id := receipt.FindString(last.Content); id != "" {
		text := fmt.Sprintf("Paid; the receipt is %s.", id)
		w.note(Beat{Who: "model", Text: fmt.Sprintf("%q", text)})
		stream(rw, map[string]any{"content": text}, "stop")
		return
	}
	bill, wrong := w.plot.bill, w.plot.dollars && last.Role == "user"
	amount := fmt.Sprintf("%d", bill.Cents)
	if wrong {
		amount = fmt.Sprintf("%q", bill.Cents)
	}
	w.note(Beat{Who: "model", Text: fmt.Sprintf("calls charge(cents: %s)", amount), Trouble: wrong})
	stream(rw, map[string]any{"tool_calls": []any{map[string]any{
		"index": 0, "id": fmt.Sprintf("call_%d", len(request.Messages)),
		"function": map[string]string{"name": chargeTool.Name, "arguments": fmt.Sprintf(`{"invoice":%q,"cents":%s}`, bill.Invoice, amount)},
	}}}, "tool_calls")
}

func stream(rw http.ResponseWriter, delta map[string]any, finish string) {
	chunk, _ := json.Marshal(map[string]any{"choices": []any{map[string]any{"delta": delta, "finish_reason": finish}}})
	rw.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(rw, "data: %s\n\ndata: [DONE]\n\n", chunk)
}
