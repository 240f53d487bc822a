//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// entry is one business fact, which must happen once.
type entry struct {
	tool    string
	invoice int
}

// toolsFor returns the writes that an invoice needs. Nothing can check on an
// email, so a run that loses the reply to one pauses.
func toolsFor(invoice int) []string {
	if invoice%5 == 0 {
		return []string{"charge", "transfer", "email"}
	}
	return []string{"charge", "transfer"}
}

// ledger is the service. It books every request that reaches it, except a
// transfer whose key it has seen.
type ledger struct {
	mu      sync.Mutex
	booked  map[entry]int
	keys    map[string]bool
	dropped int
	checks  int
}

func newLedger() *ledger { return &ledger{booked: map[entry]int{}, keys: map[string]bool{}} }

func (l *ledger) count(e entry) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.booked[e]
}

func (l *ledger) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", answer)
	mux.HandleFunc("POST /{tool}", l.book)
	mux.HandleFunc("GET /charge/{invoice}", l.check)
	return mux
}

// randomDelay holds a request up, so that a fault can happen in the middle of it.
func randomDelay() { time.Sleep(rand.N(400 * time.Millisecond)) }

const receipt = `{"booked":true}`

func (l *ledger) book(w http.ResponseWriter, r *http.Request) {
	var in struct{ Invoice int }
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	randomDelay()
	tool, key := r.PathValue("tool"), r.Header.Get("Idempotency-Key")
	l.mu.Lock()
	if tool == "transfer" && key != "" && l.keys[key] {
		l.dropped++
	} else {
		l.keys[key] = true
		l.booked[entry{tool, in.Invoice}]++
	}
	l.mu.Unlock()
	randomDelay()
	fmt.Fprint(w, receipt)
}

func (l *ledger) check(w http.ResponseWriter, r *http.Request) {
	invoice, _ := strconv.Atoi(r.PathValue("invoice"))
	l.mu.Lock()
	l.checks++
	l.mu.Unlock()
	if l.count(entry{"charge", invoice}) == 0 {
		http.NotFound(w, r)
		return
	}
	fmt.Fprint(w, receipt)
}

// answer is the scripted model. The prompt is an invoice's number, and it asks for
// the first write for which it has not been shown a receipt. So, like a real
// model, it repeats one that it is told has failed.
func answer(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Messages []struct{ Role, Content string }
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	invoice, receipts := 0, 0
	for _, m := range request.Messages {
		if n, err := strconv.Atoi(m.Content); m.Role == "user" && err == nil {
			invoice = n
		} else if m.Role == "tool" && m.Content == receipt {
			receipts++
		}
	}
	delta := `{"content":"done"}`
	if tools := toolsFor(invoice); receipts < len(tools) {
		delta = fmt.Sprintf(`{"tool_calls":[{"index":0,"id":"c%d","function":{"name":%q,"arguments":"{\"invoice\":%d}"}}]}`,
			len(request.Messages), tools[receipts], invoice)
	}
	randomDelay()
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":%s,\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n", delta)
}
