// Package testkit starts real database servers for tests, on free loopback
// ports. A test that lacks a program is skipped, or fails if CI is "true".
package testkit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	random "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Password is that of every server.
const Password = "test-server-password"

const startTimeout = time.Minute

// Server is a running program with its data. One goroutine at a time may stop and
// start it.
type Server struct {
	// Addr is its host and port, which a restart keeps.
	Addr string

	dir     string
	command []string
	// crash is the signal that ends it, and all its processes, with no clean-up.
	crash syscall.Signal
	ping  func(context.Context) error
	// url has a place for an address and one for a store's name.
	url string

	cmd    *exec.Cmd
	exited chan struct{}
}

// URL returns the address of a new, empty store on the server: another at each call.
func (s *Server) URL() string {
	return fmt.Sprintf(s.url, s.Addr, "test_"+strings.ToLower(rand.Text()))
}

// Stop ends the server as a crash would.
func (s *Server) Stop() {
	if s.cmd == nil {
		return
	}
	if s.cmd.Process.Signal(s.crash) != nil {
		_ = s.cmd.Process.Kill()
	}
	<-s.exited
	s.cmd = nil
}

// Restart crashes the server if it is running, and starts it on the same data.
func (s *Server) Restart() error {
	s.Stop()
	logFile := filepath.Join(s.dir, "output.log")
	output, err := os.Create(logFile)
	if err != nil {
		return err
	}
	defer output.Close()
	cmd, exited := s.exec(s.command...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	if err := Await(exited, s.ping); err != nil {
		s.Stop()
		said, _ := os.ReadFile(logFile)
		return fmt.Errorf("%s did not start: %w\n%s", s.command[0], err, said)
	}
	return nil
}

// Await repeats a check of a server until it passes, the server exits or a minute is up.
func Await(exited <-chan struct{}, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil || ctx.Err() != nil {
			return err
		}
		select {
		case <-exited:
			return errors.New("it exited")
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (s *Server) exec(command ...string) *exec.Cmd {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.SysProcAttr = s.dir, serverAttributes(s.crash)
	return cmd
}

// Close ends the server and deletes its data.
func (s *Server) Close() {
	s.Stop()
	_ = os.RemoveAll(s.dir)
}

// launch starts a server in a folder of its own, once setUp has said how.
func launch(setUp func(s *Server, port string) error) (*Server, error) {
	dir, err := os.MkdirTemp("", "belay-server-")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir, crash: syscall.SIGKILL}
	port, err := freePort()
	if s.Addr = "127.0.0.1:" + port; err == nil {
		err = errors.Join(chownToServer(dir), setUp(s, port))
	}
	if err == nil {
		err = s.Restart()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// freePort picks from below the ports of outgoing connections, one of which could
// otherwise take a server's port while it restarts.
func freePort() (port string, err error) {
	for range 100 {
		var listener net.Listener
		port = strconv.Itoa(12000 + random.N(20000))
		if listener, err = net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			return port, listener.Close()
		}
	}
	return "", err
}

// own starts a server that ends with the test.
func own(t testing.TB, setUp func(*Server, string) error) *Server {
	t.Helper()
	s, err := launch(setUp)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

var shared struct {
	sync.Mutex
	servers map[string]*Server // nil outside Main
}

// Main runs a package's tests, and then ends the servers that they shared. Call it
// from TestMain.
func Main(m *testing.M) {
	shared.servers = map[string]*Server{}
	m.Run()
	for _, s := range shared.servers {
		s.Close()
	}
}

func share(t testing.TB, name string, setUp func(*Server, string) error) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.servers == nil {
		t.Fatal("to share a server, call testkit.Main from TestMain")
	}
	if shared.servers[name] == nil {
		s, err := launch(setUp)
		if err != nil {
			t.Fatal(err)
		}
		shared.servers[name] = s
	}
	return shared.servers[name]
}

// locate returns the path of a program from the named package.
func locate(program, pkg string) (string, error) {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program)
	slices.Reverse(debian)
	for _, candidate := range slices.Concat([]string{program, "/usr/sbin/" + program}, debian) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s: %w; install it, as with: apt-get install %s", program, exec.ErrNotFound, pkg)
}

// find is [locate] for a test.
func find(t testing.TB, program, pkg string) string {
	t.Helper()
	path, err := locate(program, pkg)
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	return path
}
