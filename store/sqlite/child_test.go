//go:build unix

package sqlite

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/belay/belay/journal"
)

const childVariable = "BELAY_TEST_SQLITE_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		goleak.VerifyTestMain(m)
	}
	var s servant
	for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
		verb, argument, _ := strings.Cut(commands.Text(), " ")
		if err := s.obey(context.Background(), verb, argument); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println("ok")
		}
	}
}

// servant is the child's side: it obeys one command a line.
type servant struct{ store journal.Store }

func (s *servant) obey(ctx context.Context, verb, argument string) (err error) {
	switch verb {
	case "open":
		s.store, err = Open(ctx, argument)
	case "close":
		err = s.store.Close()
	case "acquire":
		_, err = s.store.Acquire(ctx, run(argument))
	case "append":
		_, err = s.extend(ctx, journal.Lease{Log: run(argument)})
	case "flood":
		err = s.flood(ctx)
	case "limit-file-size":
		err = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 18, Max: 1 << 18})
	case "limit-descriptors":
		err = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: 64})
	case "acquire-many":
		var group errgroup.Group
		group.SetLimit(500)
		for i := range manyLeases {
			group.Go(func() error { return s.obey(ctx, "acquire", strconv.Itoa(i)) })
		}
		err = group.Wait()
	case "drop-root":
		if os.Getuid() == 0 {
			err = syscall.Setuid(65534)
		}
	case "clear-umask":
		syscall.Umask(0)
	default:
		err = fmt.Errorf("unknown command %q", verb)
	}
	return err
}

const (
	manyLeases  = 10_000
	floodedLogs = 8
)

// numbered is the record that a child writes at an index.
func numbered(index int) string { return strconv.Itoa(index) + kibibyte }

// extend appends two numbered records, and returns the new length.
func (s *servant) extend(ctx context.Context, lease journal.Lease) (length int, err error) {
	head, err := s.store.Head(ctx, lease.Log)
	if err != nil && !errors.Is(err, journal.ErrNotFound) {
		return 0, err
	}
	n := head.Length
	return n + 2, s.store.Append(ctx, batchOf(lease, n, numbered(n), numbered(n+1)))
}

// flood appends to several logs until it fails, printing each log's name and
// length as soon as an append is acknowledged.
func (s *servant) flood(ctx context.Context) error {
	var group errgroup.Group
	for i := range floodedLogs {
		group.Go(func() error {
			lease, err := s.store.Acquire(ctx, run(strconv.Itoa(i)))
			for err == nil {
				var length int
				if length, err = s.extend(ctx, lease); err == nil {
					fmt.Println(i, length)
				}
			}
			return err
		})
	}
	return group.Wait()
}

// child is another process.
type child struct {
	t       *testing.T
	cmd     *exec.Cmd
	input   io.Writer
	replies *bufio.Scanner
}

func startChild(t *testing.T, commands ...string) *child {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"=1"), os.Stderr
	input, err := cmd.StdinPipe()
	check(t, err)
	output, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())

	c := &child{t: t, cmd: cmd, input: input, replies: bufio.NewScanner(output)}
	t.Cleanup(c.kill)
	for _, command := range commands {
		check(t, c.do(command))
	}
	return c
}

func (c *child) send(commands ...string) {
	c.t.Helper()
	_, err := fmt.Fprintln(c.input, strings.Join(commands, "\n"))
	check(c.t, err)
}

func (c *child) outcome() error {
	switch {
	case !c.replies.Scan():
		return errors.New("the child ended")
	case c.replies.Text() != "ok":
		return errors.New(c.replies.Text())
	}
	return nil
}

func (c *child) do(command string) error {
	c.t.Helper()
	c.send(command)
	return c.outcome()
}

// kill sends SIGKILL and waits for the end. It may be called again.
func (c *child) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}
