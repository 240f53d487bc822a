// Package server is the HTTP side of belay serve and belay exec: a listener that
// guards all that is served on it, and the API through which runs are started,
// watched and settled.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/refuse"
)

// DefaultMaxRequests is how many requests are served at once, unless
// [Config.MaxRequests] says otherwise.
const DefaultMaxRequests = 4096

const (
	maxHeaderBytes = 64 << 10
	// readPatience is the time allowed for a request's headers, and again for its
	// body, which earns more as it arrives.
	readPatience = 10 * time.Second
	idleTimeout  = 2 * time.Minute
	// lastReplies is how long a shutdown lets replies be written once the work has ended.
	lastReplies = 2 * time.Second
)

// Config says where a [Server] listens, and whom it serves.
type Config struct {
	// Address is a host and a port. Port 0 picks a free one.
	Address string
	// Token is an operator's that has no name, and Tokens are those that have one. If there
	// is any, every request but /healthz needs one. An Address that is not on loopback must have one.
	Token  string
	Tokens access.Tokens
	// Withheld are another server's tokens. They let nobody in, and are taken out of requests all the same.
	Withheld access.Tokens
	// Pass, if set, is a secret first segment of the path that stands in for the
	// token, for a client that can be given nothing but a URL.
	Pass string
	// Anonymous, if set, may answer a request that lacks the token, and reports
	// whether it did. It must serve nothing that the token guards.
	Anonymous func(w http.ResponseWriter, r *http.Request) bool
	// AllowHosts are further names by which the server may be reached.
	AllowHosts  []string
	MaxRequests int
	Refuse      Refuser
	// Log receives what the HTTP server has to report.
	Log io.Writer
}

// Refuser writes an error in the shape that the request's client reads.
type Refuser func(w http.ResponseWriter, r *http.Request, status int, message string)

// Server is a guarded listener.
type Server struct {
	guard    *guard
	listener net.Listener
	http     *http.Server
	draining atomic.Bool
}

// Listen opens the server's port. Nothing is answered until [Server.Serve].
func Listen(config Config) (*Server, error) {
	g, err := newGuard(config)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", config.Address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", config.Address, cmp.Or(errors.Unwrap(err), err))
	}
	// The hosts file decides what localhost is.
	if !g.exposed && !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		_ = listener.Close()
		return nil, refuse.Usagef("%s is not on loopback on this machine; write 127.0.0.1", config.Address)
	}
	// There is no WriteTimeout, since a stream is held for as long as its model
	// takes. ReadTimeout stops applying once a body has been read.
	return &Server{guard: g, listener: listener, http: &http.Server{
		ReadHeaderTimeout: readPatience, ReadTimeout: 2 * readPatience, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		DisableGeneralOptionsHandler: true, ErrorLog: log.New(cmp.Or(config.Log, io.Discard), "", 0),
	}}, nil
}

// URL is where a client on this machine reaches the server, with the pass if there is one.
func (s *Server) URL() string {
	at := s.listener.Addr().(*net.TCPAddr)
	host := at.IP.String()
	if at.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	return strings.TrimSuffix("http://"+net.JoinHostPort(host, strconv.Itoa(at.Port))+"/"+s.guard.Pass, "/")
}

// Exposed reports whether other machines may be able to connect.
func (s *Server) Exposed() bool { return s.guard.exposed }

// Serve answers /healthz, and gives handler the other requests that the guard
// admits. It returns nil after [Server.Shutdown].
func (s *Server) Serve(handler http.Handler) error {
	s.http.Handler = s.guard.around(http.HandlerFunc(s.health), handler)
	if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	if s.draining.Load() {
		http.Error(w, "shutting down", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

// Shutdown calls drain, and then ends all connections. The port stays open during
// drain, so that clients get an answer and a probe of health says why.
func (s *Server) Shutdown(drain func()) {
	s.draining.Store(true)
	drain()
	ctx, cancel := context.WithTimeout(context.Background(), lastReplies)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
	_ = s.listener.Close() // Serve may never have been called.
}

// IsLoopback reports whether host, a name or an address without a port, can only
// mean this machine.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || strings.EqualFold(host, "localhost")
}
