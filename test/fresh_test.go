package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/model"
)

const diagnosis = "The column is called arr."

var wrongColumn = call("query", args{"column": "guess"})

func freshAgent(m model.Model, tools ...*belay.Tool) *belay.Agent {
	agent := agentOf(m, tools...)
	agent.Reflect, agent.ReflectModels = belay.ReflectFresh, []model.Model{script(say(diagnosis)).Named("critic")}
	return agent
}

// learner is a scripted model that calls the right column once it has been told of it.
func learner() *belaytest.Model {
	return belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply {
		switch seen := belaytest.Transcript(req); {
		case strings.Contains(seen, "rows"):
			return done
		case strings.Contains(seen, diagnosis):
			return call("query", args{"column": "arr"})
		}
		return wrongColumn
	})
}

func columns() *belay.Tool {
	return belay.NewTool("query", "", belay.Read, func(_ context.Context, in args) (string, error) {
		if in["column"] != "arr" {
			return "", belay.Correct(errors.New("unknown column"))
		}
		return "rows", nil
	})
}

func TestADiagnosisReplacesTheRejectedCallInEveryLaterHistory(t *testing.T) {
	scenario(t, func(r *rig) {
		m := learner()
		r.in.Session = "s"
		agent := freshAgent(m, columns())
		r.equal("corrections", r.run(agent, belay.StatusSucceeded).Corrections, 1)
		r.contains(lastSeen(agent.ReflectModels[0].(*belaytest.Model)), "guess", "unknown column", "Call no tool")
		whole := m.Requests()[2].Messages
		r.contains(lastSeen(m), "An earlier call of query failed: unknown column", diagnosis)
		r.lacks(lastSeen(m), "guess")

		// The journal decides, and not the agent as it is now.
		r.restart()
		r.in.RunID = "later"
		r.run(agentOf(m, columns()), belay.StatusSucceeded)
		r.equal("the history of a later run", m.Requests()[3].Messages[:len(whole)], whole)
		r.wellFormed(m)

		for n := 2; n <= 6; n++ {
			m := learner()
			r.in.RunID, r.in.Session = fmt.Sprint("crash ", n), ""
			r.crashAt(n, freshAgent(m, columns()))
			r.run(freshAgent(m, columns()), belay.StatusSucceeded)
			r.equal("the history after "+r.in.RunID, m.Requests()[len(m.Requests())-1].Messages, whole)
		}
	})
}

func TestADiagnosisNeverReplacesWhatHadAResultOrAnEffect(t *testing.T) {
	counting := belay.NewTool("query", "", belay.Read, func(ctx context.Context, _ args) (string, error) {
		count, err := belay.State[int](ctx)
		if err != nil {
			return "", err
		}
		*count++
		return "", belay.Correct(errors.New("unknown column"))
	})
	for name, test := range map[string]struct {
		answer belaytest.Reply
		query  *belay.Tool
		hosted []string
	}{
		"a write beside it":         {answer: wrongColumn.And("charge", args{}), query: columns()},
		"a change of state":         {answer: wrongColumn, query: counting},
		"a failure of the tool":     {answer: wrongColumn, query: replying(belay.Fail(errors.New("closed"))).tool("query", belay.Write)},
		"a lost reply before it":    {answer: wrongColumn, query: replying("ran", invalid).tool("query", belay.Idempotent, belaytest.LostReply, belaytest.Pass)},
		"tools that providers host": {answer: wrongColumn, query: columns(), hosted: []string{"pay"}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				m := script(test.answer, done)
				r.run(freshAgent(hostingTools{m, test.hosted}, test.query, new(service).tool("charge", belay.Write)), belay.StatusSucceeded)
				r.contains(lastSeen(m), "guess", diagnosis)
				r.wellFormed(m)
			})
		})
	}
}

type hostingTools struct {
	model.Model
	tools []string
}

func (m hostingTools) Info() model.Info {
	info := m.Model.Info()
	info.HostedTools = m.tools
	return info
}

func TestReplacedCallsStillCountAndKeepTheirWarning(t *testing.T) {
	scenario(t, func(r *rig) {
		m, pay := script(charge, wrongColumn), new(service)
		agent := freshAgent(m, columns(), pay.tool("charge", belay.Write))
		r.run(agent, belay.StatusFailed)
		r.equal("requests, charges", []int{len(m.Requests()), pay.count()}, []int{5, 1})
		r.contains(lastSeen(m), "rcpt-1", "three times")
		r.lacks(lastSeen(m), "guess")
		r.lacks(lastSeen(agent.ReflectModels[0].(*belaytest.Model)), "the same as for the earlier call")
		r.wellFormed(m)
	})
}

func TestARejectedCallStaysIfThereIsNoDiagnosis(t *testing.T) {
	scenario(t, func(r *rig) {
		m, critic := script(call("query", `{"column": guess}`), done), script(say(" ")).Named("mute")
		agent := freshAgent(m, columns())
		agent.ReflectModels = []model.Model{critic}
		r.run(agent, belay.StatusSucceeded)
		r.contains(lastSeen(critic), `You sent: {"column": guess}`)
		r.equal("calls in the history", len(model.Calls(m.Requests()[1].Messages[1].Parts)), 1)
		r.contains(lastSeen(m), "Work out why")
	})
}
