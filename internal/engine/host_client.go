package engine

import (
	"slices"

	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
)

const (
	// maxClients is how many runs' clients a host remembers, and maxKeys how many keys of each.
	maxClients = 4096
	maxKeys    = 8
	// maxSlotless is how many tools of each it remembers to have run without a slot.
	maxSlotless = 64
)

// client is what a host remembers of a run's program between its requests. None of it is
// needed for safety, so it is not journaled.
type client struct {
	// usesMCP is set once the program has used the gateway's MCP endpoint.
	usesMCP bool
	// keys are its latest API keys, with which a result that held one can be replayed.
	keys []string
	// slotless names the tools that it has called with arguments that fitted no slot, and that ran
	// all the same. Their slots stay unclaimed although their calls have come.
	slotless []string
}

func (h *Host) client(runID string) client {
	c, _ := h.clients.Get(runID)
	return c
}

func (h *Host) editClient(runID string, edit func(*client)) {
	if runID == "" {
		return // Requests that name no run have nothing in common.
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.client(runID)
	edit(&c)
	h.clients.Add(runID, c)
}

// HeardMCP notes that the program of a run has used the gateway's MCP endpoint.
func (h *Host) HeardMCP(runID string) { h.editClient(runID, func(c *client) { c.usesMCP = true }) }

func (h *Host) ranSlotless(runID, tool string) {
	h.editClient(runID, func(c *client) {
		if len(c.slotless) < maxSlotless && !slices.Contains(c.slotless, tool) {
			c.slotless = append(slices.Clip(c.slotless), tool)
		}
	})
}

// learnKeys has the keys of a request masked from now on, in this request and in later ones.
func (q *Request) learnKeys() {
	q.x.Masker.Add(q.Keys...)
	q.host.editClient(q.ID, func(c *client) {
		others := slices.DeleteFunc(slices.Clone(c.keys), func(key string) bool { return slices.Contains(q.Keys, key) })
		c.keys = slices.Concat(others[max(0, len(others)-maxKeys):], q.Keys)
	})
}

// newKeyPrints returns the prints of the request's keys that the journal does not have yet.
func (q *Request) newKeyPrints() (prints []mask.Print) {
	for _, key := range q.Keys {
		prints = append(prints, mask.PrintsOf(key, q.x.Nonce)...)
	}
	known := View(q.HostedRun, func(run *state.Run) []mask.Print { return run.Gateway.Keys })
	return slices.DeleteFunc(prints, func(p mask.Print) bool { return slices.Contains(known, p) })
}
