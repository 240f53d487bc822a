package endpoint

import (
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Upstream is a model's settings, for the gateway to send its own requests with.
// Its maps must not be changed.
type Upstream struct {
	Info    model.Info
	Format  *wire.Format
	Model   string
	Options map[string]json.RawMessage
	Client  *http.Client
	Header  http.Header
	base    *url.URL
}

// UpstreamOf returns the settings of a model that [Provider.New] made.
func UpstreamOf(m model.Model) (Upstream, bool) {
	e, ok := m.(*endpoint)
	if !ok {
		return Upstream{}, false
	}
	return Upstream{e.info, e.format, e.target.Model, e.target.Options, e.client, e.header, e.base}, true
}

// URL returns the address of an escaped path, with any query, under the API's root.
func (u Upstream) URL(path string) string { return join(u.base, path) }
