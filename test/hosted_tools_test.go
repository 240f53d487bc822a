package test

import (
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

// hosting is a model whose provider may run a tool named pay.
type hosting struct{ *belaytest.Model }

func (h hosting) Info() model.Info {
	info := h.Model.Info()
	info.HostedTools = []string{"pay"}
	return info
}

func TestABrokenRequestWithHostedToolsGoesToNoModelUntilItIsSettled(t *testing.T) {
	for name, reply := range map[string]belaytest.Reply{
		"an outage":              down,
		"a limit inside a reply": {Err: &failure.Error{Class: failure.RateLimited, Status: 200, NotRun: true}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				m, fallback := script(reply, done), script(done).Named("fallback")
				agent := agentOf(hosting{m})
				agent.Models = append(agent.Models, fallback)
				r.pending(agent, belay.PendingUnknown)
				r.restart()
				r.ok(r.ResolveNotRun(r.Context(), "r1", r.pending(agent, belay.PendingUnknown).Step, 0))
				r.run(agent, belay.StatusSucceeded)
				r.equal("requests", []int{len(m.Requests()), len(fallback.Requests())}, []int{2, 0})
			})
		})
	}
}

func TestWhatAPersonFoundOfHostedToolsStaysInTheSession(t *testing.T) {
	scenario(t, func(r *rig) {
		m := script(done)
		agent := agentOf(hosting{m})
		r.in.Session = "s"
		r.crashAt(4, agent)
		r.ok(r.ResolveDone(r.Context(), "r1", r.pending(agent, belay.PendingUnknown).Step, "invoice 17 was charged"))
		for _, r.in.RunID = range []string{"r1", "r2"} {
			r.run(agent, belay.StatusSucceeded)
			r.contains(lastSeen(m), "Do not run them again", "invoice 17 was charged")
		}
	})
}

func TestHostedToolsThatAreDeclaredReadsAreRetried(t *testing.T) {
	scenario(t, func(r *rig) {
		agent := agentOf(hosting{script(down, done)})
		agent.HostedReads = []string{"pay"}
		r.run(agent, belay.StatusSucceeded)
	})
}
