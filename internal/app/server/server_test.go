package server

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

const quickPatience = 150 * time.Millisecond

func serving(t *testing.T, maxRequests int, handler http.HandlerFunc) *Server {
	s, err := Listen(Config{Address: "127.0.0.1:0", MaxRequests: maxRequests, Refuse: refusePlainly})
	if err != nil {
		t.Fatal(err)
	}
	s.guard.patience, s.http.ReadTimeout = quickPatience, 2*quickPatience
	s.http.ReadHeaderTimeout = time.Minute
	served := make(chan error)
	go func() { served <- s.Serve(handler) }()
	t.Cleanup(func() {
		s.Shutdown(func() {})
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return s
}

// raw sends the start of a request, and returns a function that reads the reply.
func raw(t *testing.T, s *Server, line, rest string) (reply func() string) {
	conn, err := net.Dial("tcp", s.listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\n%s", line, rest)
	return func() string {
		t.Helper()
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return fmt.Sprintf("%d %s", response.StatusCode, body)
	}
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing or out of place in:\n%.2000s", part, text)
		}
	}
}

func TestRequestsPastTheLimitAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}, 3), make(chan struct{})
	s := serving(t, 2, func(http.ResponseWriter, *http.Request) { arrived <- struct{}{}; <-release })
	first, second := raw(t, s, "GET /", "\r\n"), raw(t, s, "GET /", "\r\n")
	<-arrived
	<-arrived
	wantParts(t, raw(t, s, "POST /", "Content-Length: 0\r\n\r\n")(), "503", "limit of 2 requests")
	wantParts(t, raw(t, s, "GET /healthz", "\r\n")(), "200 ok")
	close(release)
	wantParts(t, first()+second(), "200", "200")
	wantParts(t, raw(t, s, "GET /", "\r\n")(), "200")
}

func TestLargeHeadersAndSlowBodiesAreRefused(t *testing.T) {
	t.Parallel()
	s := serving(t, 0, func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusRequestTimeout)
		}
	})
	wantParts(t, raw(t, s, "GET /", "X: "+strings.Repeat("x", 2*maxHeaderBytes)+"\r\n\r\n")(), "431")
	wantParts(t, raw(t, s, "POST /", "Content-Length: 100\r\n\r\n{")(), "408", "too slowly")
}

func TestAHeldStreamOutlastsEveryTimeout(t *testing.T) {
	t.Parallel()
	s := serving(t, 0, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		_, _ = io.ReadAll(r.Body)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
		case <-time.After(4 * quickPatience):
			fmt.Fprint(w, "whole")
		}
	})
	post, get := raw(t, s, "POST /", "Content-Length: 2\r\n\r\n{}"), raw(t, s, "GET /", "\r\n")
	wantParts(t, post()+get(), "200 whole", "200 whole")
}

func TestThePortStaysOpenWhileWorkDrains(t *testing.T) {
	t.Parallel()
	s := serving(t, 0, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "answered") })
	s.Shutdown(func() {
		wantParts(t, raw(t, s, "GET /healthz", "\r\n")(), "503")
		wantParts(t, raw(t, s, "GET /", "\r\n")(), "200 answered")
	})
}
