package demo

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
)

var receipt = regexp.MustCompile(`ch_\d+`)

// function is a call in the history, or in an answer.
type function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// answer is the scripted model, behind the Chat Completions API. Like a real one
// it knows only the history that it is sent: it asks for the charge until a
// well-formed one has a result.
func (w *services) answer(rw http.ResponseWriter, r *http.Request) {
	var request struct {
		Messages []struct {
			Content string
			Calls   []struct{ Function function } `json:"tool_calls"`
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || len(request.Messages) == 0 {
		refuse(rw, http.StatusBadRequest, "expected a list of messages")
		return
	}
	var last function
	for _, message := range request.Messages {
		for _, call := range message.Calls {
			last = call.Function
		}
	}
	call := func(text string, f function) {
		calls := []any{map[string]any{"index": 0, "id": fmt.Sprintf("call_%d", len(request.Messages)), "function": f}}
		stream(rw, map[string]any{"content": text, "tool_calls": calls}, "tool_calls")
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	bill, charged := w.scenario.bill, last.Name == chargeTool.Name
	switch {
	case w.isDown(last):
		w.note(Beat{Who: "model", Text: "503 overloaded", Trouble: true})
		refuse(rw, http.StatusServiceUnavailable, "overloaded")
	case w.scenario.encore && last.Name == "":
		call("I will find the invoice first.", function{findTool, fmt.Sprintf(`{"invoice":%q}`, bill.Invoice)})
	case last.Name == shipTool.Name:
		const text = "Sorry, it cannot be shipped."
		w.note(Beat{Who: "model", Text: fmt.Sprintf("%q", text)})
		stream(rw, map[string]any{"content": text}, "stop")
	case charged && w.scenario.unshipped:
		w.note(Beat{Who: "model", Text: "calls ship()"})
		call("Shipping the order.", function{shipTool.Name, "{}"})
	case charged && json.Unmarshal([]byte(last.Arguments), new(Bill)) == nil:
		text := "Paid."
		if id := receipt.FindString(request.Messages[len(request.Messages)-1].Content); id != "" {
			text = fmt.Sprintf("Paid; the receipt is %s.", id)
		}
		w.note(Beat{Who: "model", Text: fmt.Sprintf("%q", text)})
		stream(rw, map[string]any{"content": text}, "stop")
	default:
		text, amount, wrong := fmt.Sprintf("Charging %s.", bill.Cents), fmt.Sprintf("%d", bill.Cents), w.scenario.dollars && !charged
		if wrong {
			amount = fmt.Sprintf("%q", bill.Cents)
		} else if charged {
			text = "I gave the amount in dollars, as text. The tool wants whole cents."
		}
		w.note(Beat{Who: "model", Text: fmt.Sprintf("calls charge(cents: %s)", amount), Trouble: wrong})
		call(text, function{chargeTool.Name, fmt.Sprintf(`{"invoice":%q,"cents":%s}`, bill.Invoice, amount)})
	}
}

// isDown reports whether the request after a call fails, and uses that fault up.
func (w *services) isDown(after function) bool {
	switch {
	case w.scenario.outage > 0 && len(w.ledger) > w.ledgerStart:
		w.scenario.outage--
	case after.Name == findTool && !w.modelFailed:
		w.modelFailed = true
	default:
		return false
	}
	return true
}

func stream(rw http.ResponseWriter, delta map[string]any, finish string) {
	chunk, _ := json.Marshal(map[string]any{"choices": []any{map[string]any{"delta": delta, "finish_reason": finish}}})
	rw.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(rw, "data: %s\n\ndata: [DONE]\n\n", chunk)
}
