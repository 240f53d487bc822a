package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/advice"
	core "github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/shell"
)

// This file has what exec says about its run, and the code that it exits with.

type findings = core.Findings

// explainNoStart prints a run that has no use for the program now.
func (x *execution) explainNoStart(result *belay.Result) error {
	if x.json {
		if err := x.out.printJSON(result); err != nil {
			return err
		}
	}
	const skipped = ", so the program was not started"
	switch result.Status {
	case belay.StatusSucceeded:
		x.note(fmt.Sprintf("run %q has already succeeded%s", x.runID, skipped))
		if core.Bypassed(result) {
			x.note("at its last start, " + result.Reason)
		}
		x.adviseAfterSuccess(result)
		if answer := result.Output; !x.json && answer != "" {
			if x.out.terminal {
				answer = harmless(answer)
			}
			x.out.printf("%s\n", strings.TrimSuffix(answer, "\n"))
		}
		return x.exitWith(0, result)
	case belay.StatusCancelled:
		x.noteCancelled(result, skipped)
		x.advise(result, "")
	case belay.StatusFailed:
		x.note(fmt.Sprintf("run %q has used its tries%s. The last one failed: %s", x.runID, skipped, result.Reason))
		x.advise(result, "To grant another", "--force")
	default:
		x.note(fmt.Sprintf("run %q is paused%s", x.runID, skipped))
		x.advise(result, "To continue")
		return exitCode(exitPaused)
	}
	return exitCode(exitFailed)
}

// conclude says what the program has left, and returns the exit status.
func (x *execution) conclude(exit int, interrupted bool, result *belay.Result, found findings, err error) error {
	if result == nil {
		err = fmt.Errorf("the program ended with status %d, but that could not be recorded: %w", exit, err)
		if exit == 0 || x.strict && exit == exitPaused {
			return err
		}
		x.note(err.Error())
		return exitCode(exit)
	}
	// A program that never ran, was stopped, or is waiting for something has a reason to be silent.
	over := result.Status == belay.StatusSucceeded || result.Status == belay.StatusFailed
	found.Silent = found.Silent && x.started && !interrupted && over
	x.warn(found)
	x.err.paragraph("belay: cost: ", dim, costOf(result.Cost), 0)
	switch {
	case result.Status == belay.StatusSucceeded:
		printCaveats(x.err, result)
		x.adviseAfterSuccess(result)
	case result.Status == belay.StatusCancelled:
		x.noteCancelled(result, "")
		x.advise(result, "")
	case result.Status == belay.StatusFailed:
		x.note(fmt.Sprintf("run %q failed: %s", x.runID, result.Reason))
		if found.OutOfTries {
			x.advise(result, "Its tries are used up. To grant another", "--force")
		} else {
			x.advise(result, "To try again")
		}
	case found.Awaiting:
		x.note(fmt.Sprintf("run %q is paused: %s", x.runID, result.Reason))
		x.adviseAwaiting(result)
	case result.Status == belay.StatusPaused:
		x.note(fmt.Sprintf("run %q is paused", x.runID))
		x.advise(result, "To continue")
	default:
		x.note(fmt.Sprintf("run %q was interrupted", x.runID))
		x.advise(result, "To continue")
	}
	return x.exitWith(exit, result)
}

// noteCancelled also says what an undoing has taken back, and what it has not.
func (x *execution) noteCancelled(result *belay.Result, remark string) {
	if x.note(fmt.Sprintf("run %q was cancelled%s", x.runID, remark)); !result.Undoing {
		return
	}
	x.note(result.Reason)
	for _, call := range result.Undone {
		x.note(fmt.Sprintf("step %s (%s) was taken back", call.Step, call.Tool))
	}
	for _, call := range result.Standing {
		x.note(fmt.Sprintf("step %s (%s) still stands: %s", call.Step, call.Tool, call.Message))
	}
	if next := x.adviser("").Next(result, advice.Presence{}); next != nil && next.Action == advice.Rewind {
		x.note("the run has not been rewound yet. To do that: " + next.Command)
	}
}

// exitWith returns the given exit status, unless --strict has the run's result overrule it. A scheduler
// can then rely on 0 for a success under Belay and on 3 for a pause, whatever codes the program uses.
func (x *execution) exitWith(exit int, result *belay.Result) error {
	switch {
	case !x.strict:
	case result.Status == belay.StatusPaused:
		exit = exitPaused
	case exit == exitPaused, exit == 0 && (result.Status != belay.StatusSucceeded || core.Bypassed(result)):
		exit = exitFailed
	}
	if exit == 0 {
		return nil
	}
	return exitCode(exit)
}

// warn says what Belay could not protect.
func (x *execution) warn(found findings) {
	if found.Silent {
		x.note("no model request of the program went through Belay, so nothing that it did was protected")
		x.err.printf(`  Have its client take the base URL from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, which exec
  sets. A URL in the program's code or settings overrides these. Codex reads neither, so
  start it as: sh -c 'exec codex exec -c openai_base_url="$OPENAI_BASE_URL" PROMPT'
`)
	}
	if found.TextReplayed {
		x.note("recorded answers were replayed, and this run shows no native tool call")
		x.err.printf(`  Tools that are called through text, as in ReAct or generated code, are unprotected: if
  the program has any, they have run again. Have it use its model's native tool calls.
`)
	}
	if len(found.Unprotected) > 0 {
		x.note("these tools ran inside the program, unprotected: " + strings.Join(found.Unprotected, ", "))
		x.err.printf(`  Belay knows how such a call ended only from the program's next request, so a crash
  before that pauses the run. Wrap each tool with Belay's Python or TypeScript client, or
  serve it over MCP through BELAY_MCP_URL. If one only reads, say so in belay.yaml:
    tools: {NAME: {effect: read}}
`)
	}
}

func (x *execution) adviseAfterSuccess(result *belay.Result) {
	x.advise(result, "")
	if core.Bypassed(result) && !x.host.where.Volatile {
		x.err.printf("Another start would repeat all that it did, so it needs --force: %s\n", x.again("--force"))
	}
}

// adviseAwaiting puts the next start first, since a program that resumes needs nothing settled, and
// a result that a person gave would stand in place of its own.
func (x *execution) adviseAwaiting(result *belay.Result) {
	if x.host.where.Volatile {
		x.advise(result, "")
		return
	}
	x.err.printf("If it has stopped to wait, as for an approval of its own, settle nothing here.\nTo continue: %s\n", x.again())
	if len(result.Pending) > 0 {
		x.err.printf("\nOnly if the program will never report a result, settle the call before you continue.\n")
		x.advisePending(x.err, result)
	}
}

// advise prints the commands that settle what is pending, and then, unless the run is over,
// the one that starts the program again.
func (x *execution) advise(result *belay.Result, purpose string, flags ...string) {
	if isFinal(result.Status) {
		x.advisePending(x.err, result)
		return
	}
	if x.host.where.Volatile {
		x.err.printf("The store is in memory, so the run can't be continued.\n")
		return
	}
	if x.advisePending(x.err, result); len(result.Pending) > 0 {
		x.err.printf("\n")
	}
	x.err.printf("%s: %s\n", purpose, x.again(flags...))
}

// again returns the command that starts the program again.
func (x *execution) again(flags ...string) string {
	if x.strict {
		flags = append([]string{"--strict"}, flags...)
	}
	if x.scope != "" {
		flags = append([]string{"--scope", x.scope}, flags...)
	}
	words := []string{x.command("exec", nil, slices.Concat([]string{"--run-id", x.runID}, flags)...), "--"}
	program := lists.Map(x.program, func(word string) string { return shell.Quote(x.secrets.All(word)) })
	return strings.Join(append(words, program...), " ")
}
