//go:build unix

package mcp_test

import (
	"context"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay/route"
)

func TestAProgramLeadsItsOwnGroup(t *testing.T) {
	t.Parallel()
	pid := processOf(t, newFixture(t, "stdio"), "pid").Pid
	if group, err := syscall.Getpgid(pid); err != nil || group != pid {
		t.Errorf("process %d is in group %d, %v", pid, group, err)
	}
}

func TestACallStuckInAFullPipeEndsAndIsNeverCompleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "stdio")
	server := processOf(t, f, "pid")
	_ = server.Signal(syscall.SIGSTOP)
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if _, err := f.Route("charge").Call(ctx, route.Call{Arguments: []byte(`{"memo":"` + strings.Repeat("x", 1<<19) + `"}`)}); err == nil {
		t.Fatal("a stopped program answered")
	}
	_ = server.Signal(syscall.SIGCONT)
	succeed(t, f, "set")
	if n := f.calls.count("charge"); n != 0 {
		t.Errorf("the server saw %d charges", n)
	}
}
