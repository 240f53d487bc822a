package cli

import (
	"context"
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/advice"
	"github.com/belay/belay/internal/app/config"
	"github.com/belay/belay/internal/shell"
)

// command returns a line that can be pasted into a shell in this directory.
func (a *app) command(name string, operands []string, flags ...string) string {
	return shell.Belay(name, operands, append(flags, a.placeFlags()...)...)
}

// placeFlags returns the flags by which another command finds the same store.
func (a *app) placeFlags() (flags []string) {
	if a.file != "" {
		flags = append(flags, "-f", a.file)
	}
	if store, err := config.ParseStore(a.store, ""); err == nil {
		flags = append(flags, "--store", store.Address)
	}
	return flags
}

func (a *app) resumption(runID string, flags ...string) string {
	return a.command("resume", []string{runID}, flags...)
}

// isFinal reports whether a run with this status will send nothing more.
func isFinal(status belay.Status) bool {
	return status == belay.StatusSucceeded || status == belay.StatusCancelled
}

// adviser words advice for a configuration that can continue the runs of an agent.
func (a *app) adviser(agent string, resumeFlags ...string) advice.Adviser {
	return advice.Adviser{Agent: agent, Flags: a.placeFlags(), ResumeFlags: resumeFlags}
}

// nextOf returns the next step of a run that any process may be working on.
func (a *app) nextOf(ctx context.Context, e *engine, run *belay.Timeline, resumeFlags ...string) *advice.Next {
	var agent string
	if file, err := a.load(); err == nil {
		agent = file.RunnableAgent()
	}
	return a.adviser(agent, resumeFlags...).Next(&run.Result, advice.Look(ctx, e.store, run))
}

// adviseNext says how a run goes on that this process has just left.
func (a *app) adviseNext(s *screen, result *belay.Result) {
	a.printAdvice(s, result, a.adviser(result.Agent).Next(result, advice.Presence{}))
}

// printAdvice prints what is to be settled, and then the next step, which may be nil.
func (a *app) printAdvice(s *screen, result *belay.Result, next *advice.Next) {
	if a.advisePending(s, result); next == nil {
		return
	}
	if len(next.Settle) > 0 {
		s.printf("\n%s If so, first settle what it had out.\n", next.Why)
		out := *result
		out.Pending, next = next.Settle, &advice.Next{Text: next.Text, Command: next.Command}
		a.advisePending(s, &out)
	}
	s.printf("\n")
	printNext(s, next)
}

func printNext(s *screen, next *advice.Next) {
	s.printf("%s\n", join(" ", next.Why, oneLine(next.Text), next.Command))
}

// needsCommand reports whether a step waits for more than time.
func needsCommand(p belay.Pending) bool { return p.Kind != belay.PendingWaiting }

// printCaveats lists what an answer should be read with.
func printCaveats(s *screen, result *belay.Result) {
	printProblems(s, "degraded: ", yellow, result.Degraded)
	printProblems(s, "unrecovered: ", yellow, result.Unrecovered)
}

// printUndos lists the calls that undoing has dealt with so far.
func printUndos(s *screen, result *belay.Result) {
	printProblems(s, "undone: ", plain, result.Undone)
	printProblems(s, "left standing: ", yellow, result.Standing)
}

func printProblems(s *screen, lead string, c colour, problems []belay.Problem) {
	for _, p := range problems {
		s.paragraph(lead, c, join(": ", fmt.Sprintf("step %s, %s", p.Step, p.Tool), p.Message), briefLines)
	}
}
