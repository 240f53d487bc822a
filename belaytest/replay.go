package belaytest

import (
	"context"
	"io"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/journal"
)

// Difference is a point at which an agent parts from a recorded run.
type Difference struct {
	// Step is its position in the run. It is empty if the difference is in how the run ends.
	Step string
	// Text says what was recorded, and what the agent would do instead.
	Text string
}

// String returns the difference as one line of a test's report.
func (d Difference) String() string {
	if d.Step == "" {
		return d.Text
	}
	return "step " + d.Step + ": " + d.Text
}

// Replay turns a run that [belay.Runtime.Export] has written into a regression test. It gives an agent, or the
// Agent of a [belay.Workflow], the recorded answers, results, signals and decisions, and returns where it would
// act otherwise. Mend the first difference first, since the later ones may follow from it.
//
// No model, route, check, undo, toolset or function of a step is called, and no wait takes time. A flow's own
// code runs, and so do guardrails and [belay.Tool.NeedsApproval]. If an agent has toolsets, such as MCP servers,
// calls of tools that are not among its own are taken as recorded. To have those vetted too, list them with
// [belay.Runtime.Tools], and give them to the agent in place of its toolsets.
//
// A recording is played up to where it was paused, cancelled or undone. A run of the gateway cannot be replayed.
func Replay(ctx context.Context, export io.ReadSeeker, runID string, agent *belay.Agent) ([]Difference, error) {
	rt, err := belay.New(belay.Config{Store: journal.NewMemory()})
	if err != nil {
		return nil, err
	}
	if _, err := rt.Import(ctx, export); err != nil {
		return nil, err
	}
	found, err := (*engine.Engine)(rt).Replay(ctx, agent, runID)
	var differences []Difference
	for _, d := range found {
		differences = append(differences, Difference(d))
	}
	return differences, err
}
