package belaytype

import (
	"context"
	"encoding/json"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
)

const promptParameters = `{"type":"object","properties":{"prompt":{"type":"string",` +
	`"description":"The whole task, with all that is needed to do it."}},"required":["prompt"]}`

// Tool returns the agent as a tool for another agent, under its own name and
// description. Its steps are journaled under the call, in the outer run: its
// pause pauses that run, and its failure fails the try.
func (a *Agent) Tool() *Tool {
	return &Tool{Name: a.Name, Description: a.Description, Parameters: json.RawMessage(promptParameters), Routes: []route.Route{a.Route()}}
}

// Route returns the agent as one of a tool's routes. Its prompt is the argument
// "prompt" if that is the only one, and otherwise all arguments as JSON. A tool
// whose routes are all agents needs no effect: their own tools have theirs.
// Only the runtime can call this route, so it cannot be wrapped, as by [route.Map].
func (a *Agent) Route() route.Route { return agentRoute{a} }

// agentRoute is the route that [Agent.Route] returns. The engine recognises it, and runs
// the agent within the calling run.
type agentRoute struct{ agent *Agent }

// Info implements [route.Route].
func (r agentRoute) Info() route.Info { return route.Info{ID: "agent:" + r.agent.Name} }

// Call implements [route.Route], and always fails. It is reached only through a wrapper,
// which hides the agent from the engine.
func (agentRoute) Call(context.Context, route.Call) (route.Result, error) {
	return route.Result{}, &failure.Error{Class: failure.Permanent, Rule: "tool", NotRun: true,
		Message: "an agent's route cannot be wrapped; put it directly in the tool's routes"}
}
