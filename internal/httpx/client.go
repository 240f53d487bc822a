// Package httpx is the HTTP client under every model and route: one that sends
// a request at most once and knows whether it left.
package httpx

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// shared is the transport of every client that does not bring its own.
var shared = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
	TLSHandshakeTimeout: 10 * time.Second,
	ForceAttemptHTTP2:   true,
	HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	MaxIdleConnsPerHost: 1024,
	WriteBufferSize:     16 << 10, // A whole TLS record, so that a small request leaves in one write.
	// A request that crosses the server's closing of an idle connection has an
	// unknown outcome. The least patient of common servers waits two seconds.
	IdleConnTimeout:        time.Second,
	MaxResponseHeaderBytes: 1 << 20,
}

// Client returns a client like base, or a default one if base is nil, that
// neither resends a request nor follows a redirect, and that passes on the trace
// context of each. Its errors wrap a *failure.Error, whose message, unlike the
// wrapper's, holds no URL.
func Client(base *http.Client) *http.Client {
	var client http.Client
	if base != nil {
		client = *base
	}
	switch client.Transport.(type) {
	case once:
	case nil:
		client.Transport = once{shared}
	default:
		client.Transport = once{client.Transport}
	}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &client
}

// Through returns a copy of client that sends its requests to transport.
func Through(client *http.Client, transport http.RoundTripper) *http.Client {
	copied := *client
	copied.Transport = transport
	return &copied
}

// Ping connects to the host of target as client would, through its proxy and
// with its TLS settings, and sends no request. If the client's transport is not
// an *http.Transport, the default one stands in. The error is a *failure.Error.
func Ping(ctx context.Context, client *http.Client, target *url.URL) error {
	transport, ok := Client(client).Transport.(once).next.(*http.Transport)
	if !ok {
		transport = shared
	}
	conn, err := transport.NewClientConn(ctx, target.Scheme, HostPort(target))
	if err != nil {
		return unreached(HostPort(target), err)
	}
	_ = conn.Close() // The host was reached, which is all that was asked.
	return nil
}

// HostPort returns the host and port of an http or https URL.
func HostPort(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}

// SameOrigin reports whether two URLs have one scheme, host and port.
func SameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(HostPort(a), HostPort(b))
}

// ParseURL parses an http or https URL that names a host. It reports false for any other text.
func ParseURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && u.Hostname() != "" && (u.Scheme == "http" || u.Scheme == "https")
}

// IsHostPort reports whether an address is a host and a port number, and no more.
func IsHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	_, badPort := strconv.ParseUint(port, 10, 16)
	return err == nil && badPort == nil && host != "" && !strings.ContainsAny(host, "/@")
}
