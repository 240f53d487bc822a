package belaytype

import (
	"context"
	"encoding/json"
	"slices"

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
func (a *Agent) Route() route.Route { return AgentRoute{a} }

// AgentRoute is the route that [Agent.Route] returns. The engine recognises it, and runs
// the agent within the calling run.
type AgentRoute struct{ Agent *Agent }

// Info implements [route.Route].
func (r AgentRoute) Info() route.Info { return route.Info{ID: "agent:" + r.Agent.Name} }

// Call implements [route.Route], and always fails. It is reached only through a wrapper,
// which hides the agent from the engine.
func (AgentRoute) Call(context.Context, route.Call) (route.Result, error) {
	return route.Result{}, &failure.Error{Class: failure.Permanent, Rule: "tool", NotRun: true,
		Message: "an agent's route cannot be wrapped; put it directly in the tool's routes"}
}

// Agents returns the agents among the tool's routes.
func (t *Tool) Agents() []*Agent {
	var agents []*Agent
	for _, r := range t.Routes {
		if inner, ok := r.(AgentRoute); ok {
			agents = append(agents, inner.Agent)
		}
	}
	return agents
}

// Reachable returns the agent and all that it can call or hand off to.
func (a *Agent) Reachable() []*Agent {
	agents := []*Agent{a}
	for i := 0; i < len(agents); i++ {
		next := slices.Clone(agents[i].Handoffs)
		for _, tool := range agents[i].Tools {
			if tool != nil {
				next = append(next, tool.Agents()...)
			}
		}
		for _, agent := range next {
			if agent != nil && !slices.Contains(agents, agent) {
				agents = append(agents, agent)
			}
		}
	}
	return agents
}
