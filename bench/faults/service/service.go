// Package service is the world that a contender works in: a scripted model and the
// task's tools on two loopback hosts, seeded faults, and a ledger of what happened.
// It cannot tell one contender from another.
package service

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Config chooses a world.
type Config struct {
	Seed uint64
	// Keys makes the services drop a write that repeats an idempotency key.
	Keys bool
	// OutageEvery is the period in which the primary host has one outage, a tenth as
	// long. Zero means none.
	OutageEvery time.Duration
	// Began is when the first period began.
	Began time.Time
}

// Services are two hosts in front of one ledger. Both serve
//
//	POST /v1/chat/completions  the model
//	POST /tools/NAME           a tool
//	POST /mcp                  every tool
//	POST /checks/NAME          a write's result if it has landed, or 404
//	POST /audit/NAME           the same for an operator: no faults, and never too early
type Services struct {
	Ledger            *Ledger
	Primary, Fallback *httptest.Server
}

// Start serves until [Services.Close].
func Start(config Config) *Services {
	ledger := newLedger(config)
	return &Services{Ledger: ledger, Primary: startHost(ledger, true), Fallback: startHost(ledger, false)}
}

// Close stops both hosts.
func (s *Services) Close() {
	for _, server := range []*httptest.Server{s.Primary, s.Fallback} {
		server.CloseClientConnections()
		server.Close()
	}
}

type host struct {
	ledger  *Ledger
	primary bool
	mcp     *mcp.StreamableHTTPHandler
}

func startHost(ledger *Ledger, primary bool) *httptest.Server {
	h := &host{ledger: ledger, primary: primary, mcp: newMCPHandler()}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", withBody(h.serveModel))
	mux.Handle("POST /tools/{name}", withBody(h.serveTool))
	mux.Handle("POST /mcp", withBody(h.serveMCP))
	mux.Handle("POST /checks/{name}", withBody(h.serveCheck))
	mux.Handle("POST /audit/{name}", withBody(h.serveAudit))
	return httptest.NewServer(mux)
}

type withBody func(w http.ResponseWriter, r *http.Request, body []byte)

func (serve withBody) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
	if err != nil {
		refuse(w, http.StatusBadRequest, fmt.Sprint("The request cannot be read: ", err))
		return
	}
	serve(w, r, body)
}

func (h *host) down() bool {
	return h.primary && h.ledger.config.down(time.Since(h.ledger.config.Began))
}

func (h *host) receive(run int, c call, key string) (f fault, receipt int) {
	return h.ledger.receive(request{run: run, call: c, key: key, at: time.Now(), down: h.down()})
}

// turnsAway answers a request that belongs to no call, if the host is down.
func (h *host) turnsAway(w http.ResponseWriter, r *http.Request) bool {
	if !h.down() {
		return false
	}
	h.ledger.turnAway()
	deliver(w, r, outage, "", nil)
	return true
}
