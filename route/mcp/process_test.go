package mcp_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/route/mcp"
)

func awaitEnd(t *testing.T, process *os.Process) {
	t.Helper()
	ended := eventually(t.Context(), func() bool {
		// An orphan stays a zombie where the first process reaps none.
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.Pid))
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", process.Pid))
		return process.Signal(syscall.Signal(0)) != nil || strings.Contains(string(stat), ") Z ") && len(threads) == 1
	})
	if !ended {
		t.Errorf("process %d is still running", process.Pid)
	}
}

func TestAProgramThatCannotStart(t *testing.T) {
	t.Parallel()
	broken := program("broken")
	broken.Env["PAY_TOKEN"] = "hunter2hunter2"
	for _, test := range []struct {
		config   mcp.Config
		mentions []string
	}{
		{mcp.Config{Command: filepath.Join(t.TempDir(), "absent")}, []string{"absent", "install it"}},
		{mcp.Config{Command: os.Args[0], Dir: filepath.Join(t.TempDir(), "absent")}, []string{"working directory"}},
		{broken, []string{"exit status 3", "check its command", "bad token [secret]"}},
	} {
		server := connect(t, test.config)
		_, err := server.Tools(t.Context())
		if failed := wantFailure(t, err, failure.Permanent, notRun, test.mentions...); len(failed.Message) > 3000 {
			t.Errorf("the message has %d bytes", len(failed.Message))
		}
		wantFailure(t, <-begin(t.Context(), server.Route("charge")), failure.Transient, notRun, test.mentions...)
	}
}

func TestAProgramThatIsSlowToStartHasNotRunTheCall(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	wantFailure(t, <-begin(ctx, connect(t, program("idle")).Route("charge")), failure.Transient, notRun, "not ready")
}

func TestAProgramIsFoundOnItsOwnPath(t *testing.T) {
	t.Parallel()
	config := program("serve")
	config.Env["PATH"], config.Command = filepath.Split(os.Args[0])
	if err := connect(t, config).Ping(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestAProgramInheritsNoCredentials(t *testing.T) {
	t.Parallel()
	env := succeed(t, newFixture(t, "stdio"), "environment")
	if strings.Contains(env, "parents-own") {
		t.Error("the program was given its parent's credentials")
	}
	for _, want := range []string{"PATH=", "npm_config_color=", "TEST_SERVER="} {
		if !strings.Contains(env, want) {
			t.Errorf("the program lacks %s", want)
		}
	}
}

func TestCloseLeavesNoProcessBehind(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"stdio", "stdio stubborn"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, transport)
			server, child := processOf(t, f, "pid"), processOf(t, f, "spawn")
			f.Close()
			awaitEnd(t, server)
			awaitEnd(t, child)
		})
	}
}

func TestAnOverlongLineFailsOnlyItsOwnCall(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "stdio")
	held := begin(t.Context(), f.Route("hold"))
	wantFailure(t, <-begin(t.Context(), f.Route("flood")), failure.Permanent, unknown, "16 MiB")
	f.calls.note("release")
	if err := <-held; err != nil {
		t.Error(err)
	}
}
