package server

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/internal/access"
)

const tokenHeader = "Belay-Token"

// tokenHeaders may hold a request's token. If several do, the first counts.
var tokenHeaders = []string{tokenHeader, "Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key"}

// takeTokens returns who has sent r, and reports whether they may be served. It removes every
// token from the headers and the query, so that none is passed on to a provider.
func (g *guard) takeTokens(r *http.Request) (caller access.Caller, known bool) {
	defer r.Header.Del(tokenHeader)
	for _, name := range tokenHeaders {
		for _, value := range r.Header.Values(name) {
			if found, ok := g.callers.Find(withoutBearer(value)); ok {
				if r.Header.Del(name); !known {
					caller, known = found, true
				}
			}
		}
	}
	if len(g.callers)+len(g.Withheld) > 0 {
		g.removeStrayTokens(r)
	}
	if !known {
		return access.Unnamed, len(g.callers) == 0
	}
	return caller, true
}

// removeStrayTokens removes tokens from where they let nobody in. An SDK that is given one as its
// API key may put it in a header of its own, or in the query.
func (g *guard) removeStrayTokens(r *http.Request) {
	for name, values := range r.Header {
		if slices.ContainsFunc(values, g.isToken) {
			delete(r.Header, name)
		}
	}
	rest := *r.URL
	rest.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(rest.RawQuery, "&"), func(field string) bool {
		_, escaped, _ := strings.Cut(field, "=")
		value, _ := url.QueryUnescape(escaped)
		return g.isToken(value) || g.isToken(escaped)
	}), "&")
	r.URL = &rest
}

// isToken passes over a token that is so short that a value may equal it by chance.
func (g *guard) isToken(value string) bool {
	if value = withoutBearer(value); len(value) < access.MinToken {
		return false
	}
	_, ours := g.callers.Find(value)
	_, withheld := g.Withheld.Find(value)
	return ours || withheld
}

func withoutBearer(value string) string {
	if scheme, rest, ok := strings.Cut(value, " "); ok && strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(rest)
	}
	return value
}
