package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"

	"github.com/belay/belay/internal/proc"
)

const maxStarts = 3

// supervise is the retry-the-run loop that both sides get: it starts the agent's
// process until that succeeds. With no journal, the agent is the plain one.
func (s *Stage) supervise(ctx context.Context, w *services, p scenario, journal string) (Side, error) {
	w.begin(p)
	for start := 1; ; start++ {
		var stderr strings.Builder
		cmd := exec.CommandContext(ctx, s.command[0], s.command[1:]...)
		cmd.Stderr = &stderr
		err := runProcess(cmd, w, task{URL: w.url, Journal: journal, Bill: p.bill, Ships: p.unshipped})
		switch {
		case ctx.Err() != nil:
			return Side{}, ctx.Err()
		case err == nil:
			return w.outcome(), nil
		case cmd.ProcessState == nil:
			return Side{}, fmt.Errorf("the demo cannot start its agent: %w", err)
		case start == maxStarts:
			return Side{}, fmt.Errorf("the demo's agent failed %d times: %w: %s", start, err, strings.TrimSpace(stderr.String()))
		}
		w.record(Beat{Who: "process", Text: fmt.Sprintf("%s; restarted", cmd.ProcessState)})
	}
}

// runProcess runs one process to its end. Its stdin stays open meanwhile, which
// tells it that the demo is still there.
func runProcess(cmd *exec.Cmd, w *services, p task) error {
	proc.Isolate(cmd)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	w.setAgent(cmd.Process)
	// This fails only if the process has ended, which Wait explains better.
	_ = json.NewEncoder(stdin).Encode(p)
	return cmd.Wait()
}
