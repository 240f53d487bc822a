package command

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/placeholder"
	"github.com/belay/belay/internal/proc"
	"github.com/belay/belay/internal/tracecontext"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/internal/content"
)

// pipeGrace is how long a process that the program left behind may hold its
// output open.
const pipeGrace = time.Second

func (p *program) Call(ctx context.Context, call route.Call) (route.Result, error) {
	if call.IsUndo {
		if p.undoErr != nil {
			return route.Result{}, placeholder.Unusable(p.undoErr)
		}
		p = p.undo
	}
	args, err := placeholder.Decode(call.Arguments)
	if err != nil {
		return route.Result{}, err
	}
	facts := placeholder.Facts{Key: call.Key, Result: call.Undone, Found: call.UndoneFound, Run: call.Run, State: call.State}
	env, err := p.environment(facts)
	if err != nil {
		return route.Result{}, err
	}
	list, err := p.argumentList(args, facts)
	if err != nil {
		return route.Result{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stdout, stderr := &capped{overflow: stop}, new(ends)
	cmd := exec.CommandContext(ctx, p.name, list...)
	cmd.Dir = p.dir
	cmd.Env = slices.Concat(cmd.Environ(), tracecontext.Env(ctx), env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(args.Encode(), '\n')), stdout, stderr
	cmd.Cancel = func() error { return proc.Kill(cmd) }
	cmd.WaitDelay = pipeGrace
	proc.Isolate(cmd)
	proc.EndWithParent(cmd) // An orphan would have no timeout, and could write after a check had found nothing.

	switch err := cmd.Start(); {
	case errors.Is(err, syscall.E2BIG):
		return route.Result{}, placeholder.Reject("the arguments are too long for a command line; send less")
	case err != nil && ctx.Err() != nil:
		return route.Result{}, &failure.Error{Class: failure.Transient, Rule: "not-started", NotRun: true, Err: err}
	case err != nil:
		return route.Result{}, p.notStarted(err)
	}
	err = cmd.Wait()
	var failed *failure.Error
	switch state := cmd.ProcessState; {
	case stdout.full:
		return route.Result{}, &failure.Error{Class: failure.Permanent, Rule: "too-large",
			Message: fmt.Sprintf("%s wrote more than the limit of %d MiB and was stopped; ask for less", p.name, maxOutput>>20)}
	case state != nil && state.Success():
		// The exit code decides, whatever the output says, unless one of the tool's own rules objects.
		failed = failure.Match(content.Response(stdout.data), call.Rules...)
	case state == nil || ctx.Err() != nil:
		return route.Result{}, failure.FromError(fmt.Errorf("%s was stopped: %w", p.name, cmp.Or(ctx.Err(), err)))
	default:
		failed = p.failed(state, cmp.Or(stderr.String(), strings.TrimSpace(string(stdout.data))), call.Rules)
	}
	if failed != nil {
		return route.Result{}, failed
	}
	return content.Result(stdout.data, ""), nil
}

// environment leaves BELAY_RUN_ID alone. That tells a program to join a run as its agent.
func (p *program) environment(facts placeholder.Facts) ([]string, error) {
	run, metadata := facts.Run, []byte("{}")
	if len(run.Metadata) > 0 {
		metadata, _ = json.Marshal(run.Metadata) // Strings always encode.
	}
	env := []string{"BELAY_RUN=" + run.ID, "BELAY_SESSION=" + run.Session, "BELAY_SCOPE=" + run.Scope, "BELAY_METADATA=" + string(metadata)}
	for name, template := range p.env {
		value, err := template.Expand(nil, facts, refuseNUL)
		if err != nil {
			return nil, err
		}
		env = append(env, name+"="+value)
	}
	return append(env, "BELAY_KEY="+facts.Key), nil
}

// failed is nil if one of the tool's own rules declares the exit a success.
func (p *program) failed(state *os.ProcessState, text string, rules []failure.Rule) *failure.Error {
	text = strings.ToValidUTF8(text, "\ufffd")
	failed := failure.FromText(text, rules...)
	if !state.Exited() {
		failed = &failure.Error{Class: failure.Transient, Rule: "killed", Message: text}
	} else if failed == nil {
		return nil
	}
	failed.Message = strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", p.name, state, failed.Message), ": ")
	failed.NotRun = state.Exited() && slices.Contains(p.notRun, state.ExitCode())
	return failed
}
