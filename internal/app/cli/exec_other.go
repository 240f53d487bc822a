//go:build !unix

package cli

import (
	"os"
	"os/exec"
	"syscall"
)

var forwarded = []os.Signal{os.Interrupt, syscall.SIGTERM}

// job is a program that has been started.
type job struct{ target int }

func startJob(cmd *exec.Cmd) (job, error) {
	if err := cmd.Start(); err != nil {
		return job{}, err
	}
	return job{cmd.Process.Pid}, nil
}

// forward does nothing, since a console's events reach all of its processes.
func (job) forward(os.Signal) {}

func kill(target int) {
	if process, err := os.FindProcess(target); err == nil {
		_ = process.Kill()
	}
}
