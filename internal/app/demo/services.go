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

// services serves the scripted model and the payment service to one agent, and records
// what reaches them. It does not know whether that agent runs under Belay.
type services struct {
	url    string
	server *http.Server

	mu sync.Mutex
	// scenario holds the faults that are still to come.
	scenario scenario
	agent    *os.Process
	story    []Beat
	ledger   []Charge
	// ledgerStart is the length of the ledger when the scene began.
	ledgerStart int
	// modelFailed is set once the encore's model request has failed.
	modelFailed bool
}

const maxRequest = 1 << 20

func newServices() (*services, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	w := &services{url: "http://" + listener.Addr().String()}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", w.answer)
	mux.HandleFunc("POST /charges", w.charge)
	mux.HandleFunc("GET /charges/{invoice}", w.lookUp)
	mux.HandleFunc("POST /charges/{id}/refund", w.refund)
	mux.HandleFunc("POST /parcels", w.ship)
	mux.HandleFunc("GET /invoices", down)
	mux.HandleFunc("GET /replica/invoices", w.invoice)
	mux.HandleFunc("POST /story", w.acceptNote)
	w.server = &http.Server{Handler: http.MaxBytesHandler(w.paced(mux), maxRequest), ReadHeaderTimeout: time.Minute}
	go func() { _ = w.server.Serve(listener) }()
	return w, nil
}

// paced delays replies as the scenario says, and a model's by more.
func (w *services) paced(next http.Handler) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		pace := w.scenario.pace
		w.mu.Unlock()
		if strings.HasPrefix(r.URL.Path, "/v1/") {
			pace *= 3
		}
		time.Sleep(pace)
		next.ServeHTTP(rw, r)
	})
}

func (w *services) close() error {
	if w == nil {
		return nil
	}
	return w.server.Close()
}

func (w *services) begin(p scenario) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.scenario, w.story, w.ledgerStart, w.modelFailed = p, nil, len(w.ledger), false
}

// setAgent names the process that a kill is meant for.
func (w *services) setAgent(agent *os.Process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.agent = agent
}

func (w *services) record(b Beat) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.note(b)
}

// note is record for a caller that holds the lock.
func (w *services) note(b Beat) {
	b.At = time.Now().UTC()
	w.story = append(w.story, b)
}

// acceptNote records a decision that the plain loop reports, since that has no journal.
func (w *services) acceptNote(rw http.ResponseWriter, r *http.Request) {
	var b Beat
	if err := json.NewDecoder(r.Body).Decode(&b); err != nil {
		refuse(rw, http.StatusBadRequest, err.Error())
		return
	}
	w.record(b)
}

func (w *services) outcome() Side {
	w.mu.Lock()
	defer w.mu.Unlock()
	booked := append([]Charge{}, w.ledger[w.ledgerStart:]...)
	correct := len(booked) == 1 && booked[0].Bill == w.scenario.bill && booked[0].Refunded == w.scenario.unshipped
	return Side{Story: slices.Clone(w.story), Ledger: booked, Correct: correct}
}

func reply(rw http.ResponseWriter, status int, body any) {
	rw.Header().Set("Content-Type", "application/json")
	rw.WriteHeader(status)
	_ = json.NewEncoder(rw).Encode(body)
}

func refuse(rw http.ResponseWriter, status int, message string) {
	reply(rw, status, map[string]any{"error": map[string]string{"message": message}})
}
