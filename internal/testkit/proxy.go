package testkit

import (
	"bytes"
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Fault is what a [Proxy] does to a request.
type Fault int

const (
	// LoseReply passes the request on, and breaks the connection when the answer comes.
	LoseReply Fault = iota + 1
	// Stall passes on all but the request's last five bytes, which to PostgreSQL
	// are the message that commits it, and keeps the server's side open for good.
	Stall
)

// Proxy stands between a server and its clients, to spoil chosen requests.
type Proxy struct {
	server *Server
	addr   string
	trap   atomic.Pointer[trap]
}

type trap struct {
	fault  Fault
	marker []byte
	sprung chan struct{}
}

// NewProxy starts a proxy that ends with the test.
func NewProxy(t testing.TB, server *Server) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{server: server, addr: listener.Addr().String()}
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { p.relay(t.Context(), client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		relays.Wait()
	})
	return p
}

// Via returns a URL of the server's, changed to lead through the proxy.
func (p *Proxy) Via(url string) string { return strings.Replace(url, p.server.Addr, p.addr, 1) }

// Spoil applies a fault to the next short request that holds the marker. The
// channel is closed when it has.
func (p *Proxy) Spoil(fault Fault, marker string) <-chan struct{} {
	next := &trap{fault, []byte(marker), make(chan struct{})}
	p.trap.Store(next)
	return next.sprung
}

func (p *Proxy) relay(ctx context.Context, client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.server.Addr)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()

	var losing atomic.Pointer[trap]
	go func() {
		defer client.Close()
		pump(server, func(reply []byte) bool {
			if lost := losing.Load(); lost != nil {
				close(lost.sprung)
				return false
			}
			_, err := client.Write(reply)
			return err == nil
		})
	}()
	pump(client, func(request []byte) bool {
		if set := p.trap.Load(); set != nil && bytes.Contains(request, set.marker) && p.trap.CompareAndSwap(set, nil) {
			if set.fault == Stall {
				_, _ = server.Write(request[:len(request)-5])
				close(set.sprung)
				<-ctx.Done()
				return false
			}
			losing.Store(set)
		}
		_, err := server.Write(request)
		return err == nil
	})
}

func pump(from io.Reader, pass func([]byte) bool) {
	for buffer := make([]byte, 64<<10); ; {
		if n, err := from.Read(buffer); err != nil || !pass(buffer[:n]) {
			return
		}
	}
}
