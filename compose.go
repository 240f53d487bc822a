package belay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/route"
)

// maxDepth is how deeply agents may call agents.
const maxDepth = 8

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

type agentRoute struct{ agent *Agent }

func (r agentRoute) Info() route.Info { return route.Info{ID: "agent:" + r.agent.Name} }

// Call is reached only through a wrapper, which hides the agent from the run.
func (agentRoute) Call(context.Context, route.Call) (route.Result, error) {
	return route.Result{}, Fail(errors.New("an agent's route cannot be wrapped; put it directly in the tool's routes"))
}

// agents returns those among the tool's routes.
func (t *Tool) agents() []*Agent {
	var agents []*Agent
	for _, r := range t.Routes {
		if inner, ok := r.(agentRoute); ok {
			agents = append(agents, inner.agent)
		}
	}
	return agents
}

func innerPrompt(arguments string) string {
	value, _ := schema.Parse(arguments)
	object, _ := value.(map[string]any)
	if prompt, ok := object["prompt"].(string); ok && len(object) == 1 && strings.TrimSpace(prompt) != "" {
		return prompt
	}
	return cmp.Or(strings.TrimSpace(arguments), "{}")
}

func (a *Agent) handoffTools() []*Tool {
	tools := make([]*Tool, len(a.Handoffs))
	for i, next := range a.Handoffs {
		tools[i] = &Tool{Name: "transfer_to_" + next.Name, handoff: next,
			Description: strings.TrimSpace("Hand the conversation over to " + next.Name + ". " + next.Description)}
	}
	return tools
}
