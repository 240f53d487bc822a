// Package devserver starts Temporal's development server, in memory and on
// loopback ports.
package devserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"go.temporal.io/sdk/client"

	"github.com/belay/belay/internal/proc"
	"github.com/belay/belay/internal/testkit"
)

var errMissing = fmt.Errorf("temporal: %w; install it, as with: micromamba create -y -p DIR -c conda-forge temporalio-cli", exec.ErrNotFound)

// Server is a running server.
type Server struct {
	Addr   string
	Client client.Client

	stop   context.CancelFunc
	exited chan struct{}
}

// ForTest starts a server that ends with the test. Without the program the test
// is skipped, or fails if CI is "true".
func ForTest(t testing.TB) *Server {
	t.Helper()
	s, err := Start()
	if errors.Is(err, errMissing) && os.Getenv("CI") != "true" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Start returns a server once its namespace "default" can be used.
func Start() (*Server, error) {
	program, err := exec.LookPath("temporal")
	if err != nil {
		return nil, errMissing
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := listener.Addr().(*net.TCPAddr)
	_ = listener.Close()

	ctx, stop := context.WithCancel(context.Background())
	s := &Server{Addr: address.String(), stop: stop, exited: make(chan struct{})}
	cmd := exec.CommandContext(ctx, program, "server", "start-dev", "--headless", "--log-level", "error",
		"--ip", "127.0.0.1", "--port", strconv.Itoa(address.Port),
		"--dynamic-config-value", "frontend.enableServerVersionCheck=false")
	var said bytes.Buffer
	cmd.Env, cmd.Stderr = append(os.Environ(), "TEMPORAL_VERSION_CHECK_DISABLED=1"), &said
	proc.EndWithParent(cmd)
	if err := cmd.Start(); err != nil {
		stop()
		return nil, err
	}
	go func() {
		_ = cmd.Wait()
		close(s.exited)
	}()
	if err := testkit.Await(s.exited, s.ping); err != nil {
		s.Close()
		return nil, fmt.Errorf("temporal did not start: %w\n%s", err, &said)
	}
	return s, nil
}

// ping connects the client if need be, and checks that the namespace can be used.
func (s *Server) ping(ctx context.Context) (err error) {
	if s.Client == nil {
		if s.Client, err = client.DialContext(ctx, client.Options{HostPort: s.Addr, Logger: slog.New(slog.DiscardHandler)}); err != nil {
			return err
		}
	}
	_, err = s.Client.DescribeTaskQueue(ctx, "probe", 0)
	return err
}

// Close ends the server.
func (s *Server) Close() {
	if s.Client != nil {
		s.Client.Close()
	}
	s.stop()
	<-s.exited
}
