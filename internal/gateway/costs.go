package gateway

import (
	"bytes"
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/chat"
	"github.com/belay/belay/model"
)

// validatePrices checks the prices that are not the agent's.
func (c Config) validatePrices() error {
	for _, name := range slices.Sorted(maps.Keys(c.ClientPrices)) {
		if err := new(c.ClientPrices[name]).Validate(); err != nil {
			return refuse.Usagef("the clients' model %q: %w", name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Fallbacks)) {
		for _, m := range c.Fallbacks[name] {
			if info := m.Info(); info.Price == nil && c.Agent.Limits.Cost > 0 {
				return refuse.Usagef("limits.cost cannot be kept, because the fallback %s has no price; give it one", info.ID)
			}
		}
	}
	return nil
}

// clientPrice returns the price of a model that a client has named, or nil. If the clients'
// prices lack it, a fallback that is the very same model may have it.
func (g *Gateway) clientPrice(name, id string) *model.Price {
	if price, ok := g.ClientPrices[name]; ok {
		return new(price)
	}
	for _, list := range [][]model.Model{g.Fallbacks[name], g.Fallbacks[anyOtherName]} {
		for _, m := range list {
			if info := m.Info(); info.ID == id {
				return info.Price
			}
		}
	}
	return nil
}

// Extent implements [money.Measurer].
func (m *relay) Extent(*model.Request) money.Extent {
	if !m.translated {
		return wire.Extent(m.body())
	}
	t := m.translation()
	return m.WritingWith(t.Writer(dialects[m.Format])).Extent(cmp.Or(m.repaired, &t.Request))
}

// includeUsage is the field without which a Chat Completions stream need not report its tokens.
const includeUsage = "stream_options.include_usage"

// asksForUsage reports whether Belay sets [includeUsage] for a client that has not. Under a limit on cost, an answer
// without usage counts at its most, so a few cheap ones would stop the run.
func (m *relay) asksForUsage() bool {
	return m.g.Agent.Limits.Cost > 0 && m.dialect == chat.Dialect && m.req.Stream && !m.uncounted && !gjson.Get(m.req.Body, includeUsage).Exists()
}

// refusesToCount reports whether a server has rejected a request because it does not know [includeUsage].
func refusesToCount(failed *failure.Error, body []byte) bool {
	return (failed.Status == http.StatusBadRequest || failed.Status == http.StatusUnprocessableEntity) &&
		(bytes.Contains(body, []byte("stream_options")) || bytes.Contains(body, []byte("include_usage")))
}

// generating holds the ends of the paths under which a model writes without the journal seeing it.
var generating = []string{"/completions", "/complete", "/responses", "/responses/compact", "/messages", "/batches", "/interactions", "/runs",
	":generatecontent", ":streamgeneratecontent", ":batchgeneratecontent"}

// escapesCostLimit reports whether a request that would pass through makes a model write, under a limit on cost.
func (g *Gateway) escapesCostLimit(r *http.Request) bool {
	if g.Agent.Limits.Cost == 0 {
		return false
	}
	path := strings.ToLower(r.URL.Path)
	return strings.EqualFold(r.Header.Get("Upgrade"), "websocket") ||
		r.Method == http.MethodPost && slices.ContainsFunc(generating, func(end string) bool { return strings.HasSuffix(path, end) })
}
