//go:build unix

package proc_test

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/belay/belay/internal/proc"
)

func TestKillEndsTheWholeGroup(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("sh", "-c", "sleep 600 & echo started; wait")
	proc.Isolate(cmd)
	if err := proc.Kill(cmd); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("Kill before Start = %v, want os.ErrProcessDone", err)
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if group, _ := syscall.Getpgid(cmd.Process.Pid); group != cmd.Process.Pid {
		t.Errorf("the child is in group %d, want its own, %d", group, cmd.Process.Pid)
	}
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	if err := proc.Kill(cmd); err != nil {
		t.Fatal(err)
	}
	// The pipe ends only once the grandchild, which shares it, is dead too.
	if _, err := io.Copy(io.Discard, stdout); err != nil {
		t.Fatal(err)
	}
	if cmd.Wait() == nil {
		t.Error("the command outlived Kill")
	}
}
