package engine

import (
	"context"
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/route"
)

// PlanUndo implements the method of belay.Runtime that has this name.
func (eng *Engine) PlanUndo(ctx context.Context, agent *belaytype.Agent, runID, from string) ([]belaytype.PlannedUndo, error) {
	run, err := eng.Load(ctx, runID, nil)
	if err != nil {
		return nil, err
	}
	if agent == nil && run.Start.Door == event.Agent || agent != nil && agent.Name != run.Start.Agent {
		return nil, refuse.Usagef("run %q belongs to agent %q, whose tools say how to undo it; give that agent", runID, run.Start.Agent)
	}
	tools := &toolIndex{eng: eng, nonce: run.Start.Nonce}
	if agent != nil {
		eng.learnSecrets(agent)
		tools.add(agent)
	}
	return eng.plan(ctx, run, from, func(ctx context.Context, s state.Step) *turn.Call {
		if run.IsFlowStep(s.ID) && s.Agent == "" { // Only its code could say more than it has journaled.
			return &turn.Call{Step: s, Definition: journaledTool(s)}
		}
		c := tools.find(ctx, s)
		if c.Definition == nil && run.Start.Door == event.Flow { // The flow's code makes its agents, so the tool is not known here.
			c.Definition = &belaytype.Tool{Name: s.Tool, Undo: &belaytype.Undo{Route: namedRoute{id: "its tool's undo in the flow's program, if it has one"}}}
		}
		return c
	})
}

// plan lists what [owner.unwind] would do.
func (eng *Engine) plan(ctx context.Context, run *state.Run, from string, find finder) ([]belaytype.PlannedUndo, error) {
	if err := checkUndoable(run, from); err != nil {
		return nil, err
	}
	plan := []belaytype.PlannedUndo{}
	for _, s := range run.Unsettled() {
		plan = append(plan, belaytype.PlannedUndo{Step: s.ID, Tool: s.Tool, Arguments: s.Arguments.Text, Action: belaytype.UndoSettle, Reason: s.Blocker().Reason})
	}
	for _, s := range run.ToUndo(from) {
		c := find(ctx, s)
		action, reason := planFor(c)
		if action == belaytype.UndoSend {
			last, _, err := eng.reservationOf(ctx, run.Start, c)
			if err != nil {
				return nil, err
			}
			if last.TakenBy != "" {
				action, reason = belaytype.UndoEscalate, takenBy(last.TakenBy)
			} else if run.IsFlowStep(s.ID) && isUntaken(run, s) {
				reason += ", if the flow's code still comes to this step"
			}
		}
		plan = append(plan, belaytype.PlannedUndo{Step: s.ID, Tool: s.Tool, Arguments: s.Arguments.Text, Action: action, Reason: eng.masker.Known(reason)})
	}
	return plan, nil
}

// journaledTool returns what a step of a user's code has journaled about its undo.
func journaledTool(s state.Step) *belaytype.Tool {
	tool := &belaytype.Tool{Name: s.Tool}
	switch s.Undo {
	case "":
	case event.NothingToUndo:
		tool.Undo = new(belaytype.Undo)
	default:
		tool.Undo = &belaytype.Undo{Route: namedRoute{id: s.Undo}}
	}
	return tool
}

// namedRoute is a route of which only the id is known.
type namedRoute struct {
	route.Route
	id string
}

func (r namedRoute) Info() route.Info { return route.Info{ID: r.id} }

// toolIndex finds the tools of a run's past calls among those that its agents have now.
type toolIndex struct {
	eng    *Engine
	nonce  string
	agents []*belaytype.Agent
	listed map[*belaytype.Agent][]*belaytype.Tool
}

func (x *toolIndex) add(outermost *belaytype.Agent) {
	for _, agent := range belaytype.Reachable(outermost) {
		if !slices.Contains(x.agents, agent) {
			x.agents = append(x.agents, agent)
		}
	}
}

// find is a [finder]. If several agents have a tool of the name, and the journal does not say whose it
// was, it finds none: another agent's undo could take back something else.
func (x *toolIndex) find(ctx context.Context, s state.Step) *turn.Call {
	var found []*belaytype.Tool
	for _, agent := range x.agents {
		if s.Agent != "" && s.Agent != agent.Name {
			continue
		}
		for _, tool := range x.toolsOf(ctx, agent) {
			if tool.Name == s.Tool && !slices.Contains(found, tool) {
				found = append(found, tool)
			}
		}
	}
	if len(found) != 1 {
		found = []*belaytype.Tool{nil}
	}
	return x.eng.callOf(s, found[0], x.nonce)
}

// callOf returns a step of the run with this nonce as a call of a tool, for those who have no executor.
func (eng *Engine) callOf(s state.Step, tool *belaytype.Tool, nonce string) *turn.Call {
	return turn.NewCall(s, tool, func(sealed mask.Sealed) (string, error) { return eng.masker.Unseal(sealed, nonce) })
}

func (x *toolIndex) toolsOf(ctx context.Context, agent *belaytype.Agent) []*belaytype.Tool {
	tools, ok := x.listed[agent]
	if !ok {
		tools, _, _ = x.eng.gather(ctx, agent) // A tool whose server is down counts as gone until the next start.
		if x.listed == nil {
			x.listed = map[*belaytype.Agent][]*belaytype.Tool{}
		}
		x.listed[agent] = tools
	}
	return tools
}
