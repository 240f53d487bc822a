package belaytype

import (
	"cmp"
	"slices"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/route"
)

// Validation and the engine both need what is in this file. They are functions, since methods
// would show on the aliases in package belay.

// AgentOf returns the agent whose [Agent.Route] r is, or nil. It is for Belay's engine.
func AgentOf(r route.Route) *Agent {
	inner, _ := r.(agentRoute)
	return inner.agent
}

// InnerAgents returns the agents among a tool's routes. It is for Belay's engine.
func InnerAgents(t *Tool) []*Agent {
	var agents []*Agent
	for _, r := range t.Routes {
		if inner := AgentOf(r); inner != nil {
			agents = append(agents, inner)
		}
	}
	return agents
}

// Reachable returns an agent and all that it can call or hand off to. It is for Belay's engine.
func Reachable(a *Agent) []*Agent {
	agents := []*Agent{a}
	for i := 0; i < len(agents); i++ {
		next := slices.Clone(agents[i].Handoffs)
		for _, tool := range agents[i].Tools {
			if tool != nil {
				next = append(next, InnerAgents(tool)...)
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

// TaskTool returns a task as a tool with one route. It is for Belay's engine.
func TaskTool(t *Task, r route.Route) *Tool {
	return &Tool{Name: t.Name, Effect: t.Effect, Routes: []route.Route{r}, Timeout: t.Timeout, Retry: t.Retry, Check: t.Check, FoundWhen: t.FoundWhen,
		SettleAfter: t.SettleAfter, KeyTTL: t.KeyTTL, OnceBy: t.OnceBy, OnExhausted: t.OnExhausted, OnPermanent: t.OnPermanent,
		ApprovalExpires: t.ApprovalExpires, Undo: t.Undo, KeepTokens: true}
}

// UndoTool returns a tool's undo as a tool of its own, which has the same timing, or nil if there
// is nothing to send. It is for Belay's engine.
func UndoTool(t *Tool) *Tool {
	if t.Undo == nil || t.Undo.Route == nil {
		return nil
	}
	rules := t.Undo.ErrorWhen
	if rules == nil { // What passes for a success of the call, such as "already charged", is none of its undo.
		rules = slices.DeleteFunc(slices.Clone(t.ErrorWhen), func(rule failure.Rule) bool { return rule.Class == failure.OK })
	}
	return &Tool{Name: t.Name, Effect: cmp.Or(t.Undo.Effect, Write), Routes: []route.Route{t.Undo.Route}, ErrorWhen: rules,
		Check: t.Undo.Check, FoundWhen: t.Undo.FoundWhen,
		Timeout: t.Timeout, Retry: t.Retry, SettleAfter: t.SettleAfter, KeyTTL: t.KeyTTL, OnExhausted: ExhaustedEscalate}
}

// ValidateLimits checks only an agent's name, limits and retry settings. Those are all that a flow
// takes from its agent, which needs no model. It is for Belay's engine; programs call [Agent.Validate].
func ValidateLimits(a *Agent) error {
	if a == nil {
		return refuse.Usagef("the agent is nil")
	}
	if err := a.validateLimits(); err != nil {
		return refuse.Usagef("agent %q: %w", a.Name, err)
	}
	return nil
}

// ValidateCostWithin reports what would keep a limit on cost from holding, if an agent and those that it
// can reach work in a run with these limits. It is for Belay's engine; programs call [Agent.Validate].
func ValidateCostWithin(a *Agent, run Limits) error {
	for _, agent := range Reachable(a) {
		if err := agent.validateCostWithin(run); err != nil {
			return err
		}
	}
	return nil
}
