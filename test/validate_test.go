package test

import (
	"context"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/route"
)

func TestAnInvalidAgentIsRefusedWithItsFix(t *testing.T) {
	for want, edit := range map[string]func(*belay.Agent, *belay.Tool){
		"its name must be":        func(a *belay.Agent, _ *belay.Tool) { a.Name = "" },
		"no model":                func(a *belay.Agent, _ *belay.Tool) { a.Models = nil },
		"is nil":                  func(a *belay.Agent, _ *belay.Tool) { a.Tools = append(a.Tools, nil) },
		"two tools are named":     func(a *belay.Agent, t *belay.Tool) { a.Tools = append(a.Tools, t) },
		"a limit is negative":     func(a *belay.Agent, _ *belay.Tool) { a.Limits.Turns = -1 },
		"use inline, step or off": func(a *belay.Agent, _ *belay.Tool) { a.Reflect = "on" },
		`agent "inner"`:           func(a *belay.Agent, _ *belay.Tool) { a.Handoffs = []*belay.Agent{{Name: "inner"}} },
		"effect must be stated":   func(_ *belay.Agent, t *belay.Tool) { t.Effect = "" },
		"no route":                func(_ *belay.Agent, t *belay.Tool) { t.Routes = nil },
		"'/type'":                 func(_ *belay.Agent, t *belay.Tool) { t.Parameters = []byte(`{"type":"objekt"}`) },
		`the type "object"`:       func(_ *belay.Agent, t *belay.Tool) { t.Parameters = []byte(`{"type":"string"}`) },
		"other documents":         func(_ *belay.Agent, t *belay.Tool) { t.Parameters = []byte(`{"$ref":"other.json"}`) },
		"never ran":               func(_ *belay.Agent, t *belay.Tool) { t.Routes = append(t.Routes, route.Static("ok")) },
		"proves nothing":          func(_ *belay.Agent, t *belay.Tool) { t.Check = route.Static("ok") },
		"once_by is for a write":  func(_ *belay.Agent, t *belay.Tool) { t.Effect, t.OnceBy = belay.Read, []string{"id"} },
		"cannot carry a key": func(_ *belay.Agent, t *belay.Tool) {
			t.Effect, t.Routes = belay.Keyed, []route.Route{new(tasks)}
		},
		"no schema can be derived": func(_ *belay.Agent, t *belay.Tool) {
			*t = *belay.NewTool("x", "", belay.Read, func(context.Context, struct{ C chan int }) (string, error) { return "", nil })
		},
	} {
		t.Run(want, func(t *testing.T) {
			scenario(t, func(r *rig) {
				agent := agentOf(script(done), new(service).tool("charge", belay.Write))
				edit(agent, agent.Tools[0])
				_, err := r.Runtime.Run(r.Context(), agent, r.in)
				r.misuse(err, want)
				r.equal("stored", r.stored(), "")
			})
		})
	}
}
