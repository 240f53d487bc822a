package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/proc"
)

const watchdogName = "exec-watchdog"

// startWatchdog starts a process that kills the program if this one dies, since a
// program that lived on could run beside its next try. Its target is to be written
// to orders.
func (a *app) startWatchdog() (orders io.Writer, dismiss func()) {
	self, _ := os.Executable()
	cmd := exec.Command(self, watchdogName)
	cmd.Stderr = a.env.Stderr
	proc.Isolate(cmd)
	orders, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		a.note("if belay is killed, the program may outlive it, since no watchdog could be started: " + err.Error())
		return io.Discard, func() {}
	}
	return orders, func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
}

func (a *app) watchdogCommand() *cobra.Command {
	return &cobra.Command{
		Use:    watchdogName,
		Short:  "Kill the program that stdin names when stdin ends, as it does when belay exec dies",
		Hidden: true,
		Args:   operands(),
		Run: func(*cobra.Command, []string) {
			var target int
			// To kill(2), 0 and -1 mean far more than one program.
			if _, err := fmt.Fscanln(a.env.Stdin, &target); err != nil || -1 <= target && target <= 1 {
				return
			}
			_, _ = io.Copy(io.Discard, a.env.Stdin)
			kill(target)
			a.note("belay exec was killed, so its program has been killed too; run it again to continue")
		},
	}
}
