package endpoint

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/belay/belay/internal/httpx"
)

// maxBase is the most bytes in a base URL that [ParseBase] takes.
const maxBase = 2048

// ParseBase reads a base URL that is to be used as it is written, apart from a final slash.
// Its errors quote no part of it, since it may hold a key.
func ParseBase(text string) (*url.URL, error) {
	if len(text) > maxBase {
		return nil, fmt.Errorf("write a base URL of at most %d bytes", maxBase)
	}
	base, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" || strings.Contains(text, " ") {
		return nil, errors.New("write an http or https URL, such as https://api.openai.com/v1")
	}
	if port, err := strconv.ParseUint(base.Port(), 10, 16); base.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("write a port from 1 to 65535")
	}
	if base.User != nil || strings.ContainsAny(text, "?#") {
		return nil, errors.New("write the base URL without a user, a query or a fragment")
	}
	base.Host = strings.ToLower(base.Host)
	return base, nil
}

// SameBase reports whether two base URLs have the same scheme, host, port and path.
func SameBase(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && httpx.HostPort(a) == httpx.HostPort(b) && a.EscapedPath() == b.EscapedPath()
}

// Base returns the URL that the API's paths are under. It can hold secrets.
func (e *Endpoint) Base() *url.URL { return new(*e.base) }

// At returns the same model under a base URL without a final slash. The copy has all of the
// endpoint's headers, so for another host call this only on one that was given no key.
func (e *Endpoint) At(base *url.URL) *Endpoint {
	moved := *e
	moved.locate(base)
	return &moved
}

// locate sets all that follows from the base URL.
func (e *Endpoint) locate(base *url.URL) {
	e.base, e.address, e.uncached = base, base.Host+base.EscapedPath(), new(atomic.Bool)
	id := e.info.Provider + "/" + e.info.Model
	if base.Scheme+"://"+e.address != e.defaultURL {
		id += "@" + e.address
	}
	e.info.ID, e.info.Address = id, httpx.HostPort(base)
	e.Target.ID, e.Target.Host = id, base.Hostname()
}
