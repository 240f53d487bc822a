package demo

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// world is all that lies outside one side's process: the model, the payment
// service, and the story of what reached them. It cannot tell the sides apart.
type world struct {
	url    string
	server *http.Server

	mu sync.Mutex
	// plot holds the faults that are still to come.
	plot   plot
	agent  *os.Process
	story  []Beat
	ledger []Charge
	// opening is the length of the ledger when the scene began.
	opening int
	// stumbled is set once the encore's model request has failed.
	stumbled bool
}

const maxRequest = 1 << 20

func newWorld() (*world, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	w := &world{url: "http://" + listener.Addr().String()}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", w.answer)
	mux.HandleFunc("POST /charges", w.charge)
	mux.HandleFunc("GET /charges/{invoice}", w.lookUp)
	mux.HandleFunc("GET /invoices", down)
	mux.HandleFunc("GET /replica/invoices", w.invoice)
	mux.HandleFunc("POST /story", w.hear)
	w.server = &http.Server{Handler: http.MaxBytesHandler(w.paced(mux), maxRequest), ReadHeaderTimeout: time.Minute}
	go func() { _ = w.server.Serve(listener) }()
	return w, nil
}

// paced delays replies as the plot says, and a model's by more.
func (w *world) paced(next http.Handler) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		pace := w.plot.pace
		w.mu.Unlock()
		if strings.HasPrefix(r.URL.Path, "/v1/") {
			pace *= 3
		}
		time.Sleep(pace)
		next.ServeHTTP(rw, r)
	})
}

func (w *world) close() error {
	if w == nil {
		return nil
	}
	return w.server.Close()
}

func (w *world) begin(p plot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.plot, w.story, w.opening, w.stumbled = p, nil, len(w.ledger), false
}

// admit names the process that a kill is meant for.
func (w *world) admit(agent *os.Process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.agent = agent
}

func (w *world) record(b Beat) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.note(b)
}

// note is record for a caller that holds the lock.
func (w *world) note(b Beat) {
	b.At = time.Now().UTC()
	w.story = append(w.story, b)
}

// hear takes the plain loop's account of a decision, for want of a journal.
func (w *world) hear(rw http.ResponseWriter, r *http.Request) {
	var b Beat
	if err := json.NewDecoder(r.Body).Decode(&b); err != nil {
		refuse(rw, http.StatusBadRequest, err.Error())
		return
	}
	w.record(b)
}

func (w *world) outcome() Side {
	w.mu.Lock()
	defer w.mu.Unlock()
	booked := append([]Charge{}, w.ledger[w.opening:]...)
	return Side{Story: slices.Clone(w.story), Ledger: booked, Correct: len(booked) == 1 && booked[0].Bill == w.plot.bill}
}

func reply(rw http.ResponseWriter, status int, body any) {
	rw.Header().Set("Content-Type", "application/json")
	rw.WriteHeader(status)
	_ = json.NewEncoder(rw).Encode(body)
}

func refuse(rw http.ResponseWriter, status int, message string) {
	reply(rw, status, map[string]any{"error": map[string]string{"message": message}})
}
