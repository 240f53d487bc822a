package server

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/refuse"
)

// guard decides which requests are served.
type guard struct {
	Config
	exposed bool
	// callers holds all the tokens that let a request in.
	callers access.Tokens
	// names are the hosts, beside loopback, that a request may be addressed to.
	names    []string
	slots    chan struct{}
	patience time.Duration
}

func newGuard(config Config) (*guard, error) {
	host, port, err := net.SplitHostPort(config.Address)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return nil, refuse.Usagef("%q is not an address to listen on; write HOST:PORT, such as 127.0.0.1:8080", config.Address)
	}
	g := &guard{Config: config, exposed: !IsLoopback(host), patience: readPatience, callers: access.Tokens{}}
	if config.Token != "" {
		g.callers.Add(config.Token, access.Unnamed)
	}
	// A named token keeps its role even if it is also in BELAY_TOKEN, where a client in the same shell needs it.
	maps.Copy(g.callers, config.Tokens)
	switch {
	case g.exposed && len(g.callers) == 0:
		return nil, refuse.Usagef("other machines may reach %s, so it needs a token; set BELAY_TOKEN or give --token-file, or listen on 127.0.0.1:%s", config.Address, port)
	case !access.FitsHeader(config.Token):
		return nil, refuse.Usagef("the token must be at most %d characters of ASCII without spaces; make one with openssl rand -hex 32", access.MaxToken)
	case config.MaxRequests < 0:
		return nil, refuse.Usagef("the limit on requests cannot be negative")
	}
	for _, allowed := range config.AllowHosts {
		if u, err := url.Parse("//" + allowed); err != nil || u.Host != allowed || u.Hostname() == "" || strings.Contains(allowed, "*") {
			return nil, refuse.Usagef("%q is not a host to allow; write one name, such as belay.internal", allowed)
		}
		g.names = append(g.names, hostName(allowed))
	}
	if host != "" {
		g.names = append(g.names, strings.ToLower(host))
	}
	g.slots = make(chan struct{}, cmp.Or(config.MaxRequests, DefaultMaxRequests))
	return g, nil
}

func hostName(hostAndPort string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostAndPort}).Hostname()), ".")
}

// around guards next. A probe of health needs neither the token nor a free slot.
func (g *guard) around(health, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		r = r.WithContext(r.Context()) // A copy, whose URL and body can be replaced.
		passed := g.takePass(r)
		switch caller, known := g.takeTokens(r); {
		case !g.knowsHost(r.Host):
			g.refuse(w, r, http.StatusForbidden, "this server does not answer to the host %.100q; if that is its name, start it with --allow-host", r.Host)
		case g.isForeign(r):
			g.refuse(w, r, http.StatusForbidden, "requests from the pages of other sites are refused; behind a proxy, name the public host with --allow-host")
		case r.URL.Path == "/healthz":
			health.ServeHTTP(w, r)
		case !known && !passed:
			w.Header().Set("WWW-Authenticate", `Bearer realm="belay"`)
			if g.Anonymous == nil || !g.Anonymous(w, r) {
				g.refuse(w, r, http.StatusUnauthorized, "Belay's token is missing or wrong; send it in the header %s, or as the API key", tokenHeader)
			}
		default:
			g.admit(w, r.WithContext(access.With(r.Context(), caller)), next)
		}
	})
}

func (g *guard) admit(w http.ResponseWriter, r *http.Request, next http.Handler) {
	select {
	case g.slots <- struct{}{}:
		defer func() { <-g.slots }()
	default:
		w.Header().Set("Retry-After", "1")
		g.refuse(w, r, http.StatusServiceUnavailable, "Belay is serving its limit of %d requests at once; try again, or raise --max-requests", cap(g.slots))
		return
	}
	if r.Body != http.NoBody {
		r.Body = &pacedBody{ReadCloser: r.Body, conn: http.NewResponseController(w), credit: g.patience}
	}
	next.ServeHTTP(w, r)
}

func (g *guard) refuse(w http.ResponseWriter, r *http.Request, status int, format string, args ...any) {
	// Otherwise the reply would wait for the body to be read.
	w.Header().Set("Connection", "close")
	g.Refuse(w, r, status, fmt.Sprintf(format, args...))
}

// knowsHost keeps out a page whose own name has been pointed at this machine. An
// address is not a name that anyone can point.
func (g *guard) knowsHost(host string) bool {
	name := hostName(host)
	_, notAddress := netip.ParseAddr(name)
	return IsLoopback(name) || g.exposed && notAddress == nil || slices.Contains(g.names, name)
}

// isForeign reports whether a browser sent r for another site's page. Another
// port of this machine is another site, and following a link is allowed.
func (g *guard) isForeign(r *http.Request) bool {
	origins := r.Header.Values("Origin")
	if len(origins) == 0 {
		site := r.Header.Get("Sec-Fetch-Site")
		link := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
		return (site == "cross-site" || site == "same-site") && !link
	}
	scheme, host, _ := strings.Cut(origins[0], "://")
	same := func(ours string) bool { return strings.EqualFold(ours, host) }
	return len(origins) > 1 || scheme != "http" && scheme != "https" || !same(r.Host) && !slices.ContainsFunc(g.AllowHosts, same)
}

// takePass reports whether r's path starts with the pass, and removes it.
func (g *guard) takePass(r *http.Request) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.EscapedPath(), "/"), "/")
	if g.Pass == "" || !access.SameSecret(first, g.Pass) {
		return false
	}
	rest := *r.URL
	rest.Path, rest.RawPath = strings.TrimPrefix(rest.Path, "/"+first), strings.TrimPrefix(rest.RawPath, "/"+first)
	r.URL, r.RequestURI = &rest, rest.RequestURI()
	return true
}
