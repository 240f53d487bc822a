package engine

import (
	"strings"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/state"
)

// A call of a hosted run is made in one of three places. The gateway makes its own tools' calls
// when the client asks over MCP. A wrapped tool runs in the client, but claims each call first
// and reports its outcome afterwards. A plain tool runs in the client, and Belay learns of it
// only from the result in the client's next model request. This file tells the three apart.

// AnswersTo reports whether a model's call may mean a tool. Some clients put their
// name for the server in front of the tool's.
func AnswersTo(tool, called string) bool {
	prefix, ok := strings.CutSuffix(called, tool)
	return ok && (prefix == "" || strings.ContainsAny(prefix[len(prefix)-1:], "_-./:"))
}

// OwnTool returns the gateway's tool that a call most likely means, or nil.
func (r *HostedRun) OwnTool(called string) (best *belaytype.Tool) {
	for _, tool := range r.host.OwnTools() {
		if AnswersTo(tool.Name, called) && (best == nil || len(tool.Name) > len(best.Name)) {
			best = tool
		}
	}
	return best
}

// comesBack reports whether the client can be relied on to claim a call before it
// makes it, over MCP or through a wrapper. Only then may the call be served more than once.
func (r *HostedRun) comesBack(call state.Step) bool {
	// A program that has never asked for the gateway's tools must have its own of that name.
	own := r.OwnTool(call.Tool)
	usesMCP := own != nil && r.host.client(r.ID).usesMCP
	return View(r, func(run *state.Run) bool {
		offered := own != nil && own.Name == call.Tool && (usesMCP || r.ID != r.host.Program && len(run.Gateway.Scopes) == 0)
		return !run.Gateway.Unclaimed[call.Tool] && (run.Gateway.Claimed[call.Tool] || offered)
	})
}

// offeredAs returns the gateway's tool that the client has offered under the name of a call, with
// this description, or nil. A name that only ends in a tool's name is not enough, since
// refund_charge may be the client's own.
func (r *HostedRun) offeredAs(called, description string) *belaytype.Tool {
	own := r.OwnTool(called)
	if own == nil || own.Name == called {
		return own
	}
	described := own.Description != "" && strings.Contains(description, own.Description)
	if prefix := strings.TrimSuffix(called, own.Name); described || strings.Contains(strings.ToLower(prefix), "belay") {
		return own
	}
	return nil
}

// expected reports whether the client is known to make a tool's calls through the gateway: it has
// claimed one before, or it has got the tool from the gateway.
func (r *HostedRun) expected(called, description string) bool {
	return r.host.client(r.ID).usesMCP && r.offeredAs(called, description) != nil ||
		View(r, func(run *state.Run) bool { return run.Gateway.Claimed[called] && !run.Gateway.Unclaimed[called] })
}

// declared reports whether the configuration or a client's wrapper says what a tool does.
func (r *HostedRun) declared(called string) bool {
	own := r.OwnTool(called)
	return r.host.Declared[called] != nil || own != nil && !own.Undeclared && (own.Name == called || r.comesBack(state.Step{Tool: called})) ||
		r.wrapped(called) != nil
}

// toolOf returns the policy for a call, wherever it is made.
func (r *HostedRun) toolOf(call state.Step) *belaytype.Tool {
	if own := r.OwnTool(call.Tool); own != nil && r.comesBack(call) && r.wrapped(call.Tool) == nil {
		return own
	}
	return r.clientTool(call)
}

// madeByGateway reports whether the gateway itself has begun to make a call.
func (r *HostedRun) madeByGateway(call state.Step) bool {
	// The call of an inner agent has no event of its own until that agent has finished.
	if r.insideAgent(call.ID) {
		return true
	}
	begun := call.Intent != nil || call.Attempts > 0 || call.Served > 0 && (call.Hold != nil || call.Approved || call.Heard().Questions != nil)
	return begun && !call.Exposed && call.Claim == nil && !call.RanUnclaimed()
}

// runsInClient reports whether an unfinished call is for the client to make, claimed
// or not, rather than for the gateway.
func (r *HostedRun) runsInClient(call state.Step) bool {
	return call.Claim != nil || call.RanUnclaimed() || !r.madeByGateway(call) && (call.Exposed || !r.comesBack(call) || r.OwnTool(call.Tool) == nil)
}

// steers reports whether a call is of a framework's own tool that only passes the word to another agent,
// or ends the agent's work. Its user cannot wrap such a tool, and its result may never be reported.
func (q *Request) steers(call state.Step) bool {
	name, inPlugin := strings.CutPrefix(call.Tool, "Handoff-")
	switch {
	case q.declared(call.Tool) || q.comesBack(call):
		return false
	case inPlugin: // Semantic Kernel
		return name == "complete_task" || strings.HasPrefix(name, handoffPrefix)
	case name == "final_answer": // smolagents
		return q.Forced
	case looksLikeOutput(call): // Pydantic AI does not force the call if text would do too, or if the model thinks.
		return q.Forced || strings.HasSuffix(q.Descriptions[call.Tool], "The final response which ends this conversation")
	}
	// The name is not enough, since transfer_to_savings may move money.
	return looksLikeHandoff(call) && strings.HasPrefix(q.Descriptions[call.Tool], "Handoff to ")
}

// looksLikeOutput reports whether a call has a name that Pydantic AI gives to the tools for typed output.
func looksLikeOutput(call state.Step) bool {
	return call.Tool == "final_result" || strings.HasPrefix(call.Tool, "final_result_")
}

func looksLikeHandoff(call state.Step) bool {
	arguments := strings.Join(strings.Fields(call.Arguments.Text), "")
	return strings.HasPrefix(call.Tool, handoffPrefix) && (arguments == "" || arguments == "{}")
}
