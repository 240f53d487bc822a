package gateway

import (
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/route"
)

func named(tools []*belay.Tool, name string) *belay.Tool {
	if i := slices.IndexFunc(tools, func(t *belay.Tool) bool { return t.Name == name }); i >= 0 {
		return tools[i]
	}
	return nil
}

// answersTo reports whether a model's call may mean a tool. Some clients put their
// name for the server in front of the tool's.
func answersTo(tool, called string) bool {
	prefix, ok := strings.CutSuffix(called, tool)
	return ok && (prefix == "" || strings.ContainsAny(prefix[len(prefix)-1:], "_-./:"))
}

// ownTool returns the gateway's tool that a call most likely means, or nil.
func (r *run) ownTool(called string) (best *belay.Tool) {
	for _, tool := range r.g.tools() {
		if answersTo(tool.Name, called) && (best == nil || len(tool.Name) > len(best.Name)) {
			best = tool
		}
	}
	return best
}

// comesBack reports whether the client can be relied on to claim a call before it
// makes it. Only then may the call be served more than once.
func (r *run) comesBack(call state.Step) bool {
	claimed, unclaimed := false, false
	view(r, func(run *state.Run) bool {
		claimed, unclaimed = run.Relay.Claimed[call.Tool], run.Relay.Unclaimed[call.Tool]
		return true
	})
	// A program that has never listed the tools must have its own of that name.
	offered := named(r.g.tools(), call.Tool) != nil && (r.g.Program == "" || r.g.heardMCP.Load())
	return !unclaimed && (claimed || offered)
}

// routed reports whether the gateway itself has begun to make a call.
func routed(call state.Step) bool {
	begun := call.Intent != nil || call.Attempts > 0 || call.Served > 0 && (call.Hold != nil || call.Approved)
	return begun && !call.Exposed && !call.Claimed() && !call.RanUnclaimed()
}

// policyOf returns the policy for a call that runs in the client. Unless it is
// declared otherwise, by the configuration or else by its claim, it is a write.
func (r *run) policyOf(call state.Step, claimed belay.Effect) *belay.Tool {
	tool := belay.Tool{Name: call.Tool}
	if declared := r.g.Declared[call.Tool]; declared != nil {
		tool = *declared
	} else if own := r.ownTool(call.Tool); own != nil && own.Name == call.Tool {
		tool = *own
	}
	switch {
	case tool.Effect != "":
	case claimed != "":
		tool.Effect = claimed
	case call.Claimed() && call.Intent.Repeatable:
		tool.Effect = belay.Idempotent
	case call.Claimed() && call.Intent.Keyed:
		tool.Effect = belay.Keyed
	default:
		tool.Effect = belay.Write
	}
	return &tool
}

// clientTool returns the tool by which the executor follows a call in the client.
func (r *run) clientTool(call state.Step, claimed belay.Effect, client *step.Client) *belay.Tool {
	tool := r.policyOf(call, claimed)
	if tool.OnRepeat != belay.RepeatAsk {
		tool.OnRepeat = belay.RepeatRun // A repeat that was not withheld is meant.
	}
	client.Keyed = client.Claim != "" || call.Claimed()
	tool.Routes = []route.Route{client}
	return tool
}

func writes(tool *belay.Tool) bool {
	return tool.Effect != belay.Read && tool.Effect != belay.Idempotent
}
