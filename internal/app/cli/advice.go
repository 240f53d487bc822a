package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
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

// describePending says what a step waits for. Its arguments are never cut: a
// person decides on them.
func describePending(s *screen, p belay.Pending) {
	need := map[belay.PendingKind]string{
		belay.PendingUnknown:   "may or may not have run",
		belay.PendingApproval:  "needs approval",
		belay.PendingEscalated: "has no route left",
		belay.PendingWaiting:   fmt.Sprintf("must wait until %s (%s)", clock(p.Until), span(max(0, time.Until(p.Until)))),
	}[p.Kind]
	subject := p.Tool
	switch {
	case p.HasRun:
		need = "has run, but the flow did not replay it"
	case p.Tool == "" && p.Kind == belay.PendingUnknown:
		subject, need = "the model's provider", "may or may not have run its own tools"
	case p.Tool == "":
		subject = "the model"
	}
	s.printf("\n%s\n", s.paint(bold, oneLine(fmt.Sprintf("Step %s: %s %s", p.Step, subject, need))))
	escapeLines := strings.NewReplacer("\n", " ", "\t", " ")
	if p.Arguments != "" {
		s.printf("  arguments  %s\n", harmless(escapeLines.Replace(p.Arguments)))
	}
	if p.Kind == belay.PendingUnknown && p.Key != "" {
		s.printf("  key        %s\n", oneLine(p.Key))
	}
	if p.Kind != belay.PendingApproval && p.Reason != "" {
		s.paragraph("  reason     ", plain, p.Reason, 0)
	}
}

// advisePending prints each pending step with the commands that settle it.
func (a *app) advisePending(s *screen, result *belay.Result) {
	for _, p := range result.Pending {
		if a.logs.logger != nil {
			p.Arguments = "" // A log is kept, and read by more people than a terminal.
		}
		describePending(s, p)
		step := []string{result.RunID, p.Step}
		option := func(when, command string) { s.printf("  %s\n    %s\n", s.paint(dim, when), command) }
		notRun := func(condition, subject string) {
			if !isFinal(result.Status) {
				condition += ", to have " + subject + " sent again"
			}
			option(condition+":", a.command("resolve", step, shell.NotRun(p.Attempts)...))
		}
		switch {
		case p.Kind == belay.PendingApproval:
			option("To allow it:", a.command("approve", step))
			option("To refuse it (--reason tells the model why):", a.command("deny", step))
		case p.Kind == belay.PendingUnknown && p.Tool == "":
			option("If they ran, put what the model should know of that for TEXT:", a.command("resolve", step, "--done", "TEXT"))
			notRun("If they did not run", "the request")
		case p.Kind == belay.PendingUnknown:
			option("If the service shows that it ran, put its answer for RESULT:", a.command("resolve", step, "--done", "RESULT"))
			notRun("If it did not run", "it")
		case p.HasRun:
			option("Restore the code that made this step. Or, to let the run end without it:", a.command("resolve", step, "--done", "accepted"))
		case p.Kind == belay.PendingEscalated:
			option("If you have done it another way, put the answer for RESULT:", a.command("resolve", step, "--done", "RESULT"))
			option("To have it tried again:", a.command("resolve", step, shell.NotRun(p.Attempts)...))
			option("To give it up and tell the model:", a.command("deny", step))
		}
	}
	if isFinal(result.Status) && len(result.Pending) > 0 {
		s.printf("\nThe run is over, so resolving only corrects its record. A write that is still in flight settles itself.\n")
	}
}

// isFinal reports whether a run with this status will send nothing more.
func isFinal(status belay.Status) bool {
	return status == belay.StatusSucceeded || status == belay.StatusCancelled
}

// adviseNext says how a run that has stopped goes on.
func (a *app) adviseNext(s *screen, result *belay.Result) {
	a.advisePending(s, result)
	switch onlyWaits := len(result.Pending) > 0 && !slices.ContainsFunc(result.Pending, needsPerson); {
	case isFinal(result.Status):
	case result.Door == belay.DoorGateway:
		s.printf("\nTo continue, start its agent again with the same run id.\n")
	case result.Door == belay.DoorFlow:
		s.printf("\nTo continue, have its program run the flow again with the same run id.\n")
	case result.Status == belay.StatusFailed:
		s.printf("To try again: %s\n", a.resumption(result.RunID))
	case result.Status == belay.StatusRunning:
		s.printf("\nTo continue, if no process is working on it: %s\n", a.resumption(result.RunID))
	case onlyWaits:
		s.printf("\nTo wait and then continue: %s\n", a.resumption(result.RunID, "--wait"))
	default:
		s.printf("\nTo continue: %s\n", a.resumption(result.RunID))
	}
}

func needsPerson(p belay.Pending) bool { return p.Kind != belay.PendingWaiting }

// printCaveats lists what an answer should be read with.
func printCaveats(s *screen, result *belay.Result) {
	list := func(lead string, problems []belay.Problem) {
		for _, p := range problems {
			s.paragraph(lead, yellow, fmt.Sprintf("step %s, %s: %s", p.Step, p.Tool, p.Message), briefLines)
		}
	}
	list("degraded: ", result.Degraded)
	list("unrecovered: ", result.Unrecovered)
}
