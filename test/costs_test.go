package test

import (
	"context"
	"fmt"
	"iter"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/metrics"
	"github.com/belay/belay/model"
)

// priced makes each scripted answer cost 0.1, and each request at most 1.
func priced(m *belaytest.Model) *belaytest.Model {
	m.Price = &model.Price{Output: 20_000, MaxOutputTokens: 50}
	return m
}

func capped(agent *belay.Agent, limit float64) *belay.Agent {
	agent.Limits.Cost = limit
	return agent
}

func costing(spent, recovery, saved float64) *belay.Cost {
	return &belay.Cost{Spent: &spent, Recovery: &recovery, Saved: &saved}
}

func looking(n int) []belaytest.Reply {
	var replies []belaytest.Reply
	for i := range n {
		replies = append(replies, call("look", args{"page": i}))
	}
	return append(replies, done)
}

func lookTool() *belay.Tool { return new(service).tool("look", belay.Read) }

func TestEveryViewHasTheSameCost(t *testing.T) {
	scenario(t, func(r *rig) {
		spans := r.traced(false)
		collector := metrics.New(r.Runtime)
		m := priced(script(belaytest.RateLimit(time.Second), call("look", "{"), say("The JSON was cut."), call("look", args{}),
			belaytest.Reply{Err: classed(failure.Auth)}, done))
		agent := agentOf(m, lookTool())
		agent.Reflect = belay.ReflectStep
		r.equal("after the first try", r.run(agent, belay.StatusFailed).Cost, costing(0.3, 0.2, 0))

		want := costing(0.4, 0.2, 0.3)
		r.equal("the result's", r.run(agent, belay.StatusSucceeded).Cost, want)
		timeline, stats := r.show(), r.stats(belay.StatsFilter{})
		r.equal("the timeline's, the total and the model's", []*belay.Cost{timeline.Cost, stats.Total.Cost, stats.Models[0].Cost}, []*belay.Cost{want, want, want})
		r.equal("the tool's", stats.Tools[0].Cost, costing(0.2, 0.2, 0))
		first := timeline.Steps[0]
		r.equal("a step's and its attempts'", []*belay.Cost{first.Cost, first.Attempts[0].Cost, first.Attempts[1].Cost},
			[]*belay.Cost{costing(0.1, 0, 0), costing(0, 0, 0), costing(0.1, 0, 0)})

		chat, run := spans.attributes(1), spans.attributes(len(spans.Started())-2)
		r.equal("the spans'", []any{chat["belay.cost.spent"], chat["belay.cost.partial"], run["belay.run.cost.spent"], run["belay.run.cost.recovery"], run["belay.run.cost.saved"]},
			[]any{0.1, false, 0.4, 0.2, 0.3})
		r.ok(testutil.CollectAndCompare(collector, strings.NewReader(`
# HELP belay_cost_total What model attempts are known to have cost, in the unit of their prices.
# TYPE belay_cost_total counter
belay_cost_total{agent="billing",kind="model",route="scripted"} 0.3
belay_cost_total{agent="billing",kind="reflection",route="scripted"} 0.1
# HELP belay_recovery_cost_total The part of belay_cost_total that failures have caused.
# TYPE belay_recovery_cost_total counter
belay_recovery_cost_total{agent="billing",kind="model",route="scripted"} 0.1
belay_recovery_cost_total{agent="billing",kind="reflection",route="scripted"} 0.1
# HELP belay_saved_cost_total The cost of answers that were taken from the journal, and not asked for again.
# TYPE belay_saved_cost_total counter
belay_saved_cost_total{agent="billing"} 0.3
`), "belay_cost_total", "belay_recovery_cost_total", "belay_saved_cost_total"))
	})
}

func TestWithoutAPriceThereIsNoCost(t *testing.T) {
	scenario(t, func(r *rig) {
		result := r.run(agentOf(script(down, done)), belay.StatusSucceeded)
		r.equal("costs", []*belay.Cost{result.Cost, r.show().Steps[0].Cost, r.stats(belay.StatsFilter{}).Total.Cost}, make([]*belay.Cost, 3))
		r.lacks(r.stored(), "earmark", "cost")
	})
}

func TestAnUnknownCostIsNeverZero(t *testing.T) {
	t.Run("a fallback without a price", func(t *testing.T) {
		scenario(t, func(r *rig) {
			agent := agentOf(priced(script(belaytest.Reply{Err: classed(failure.Quota)})))
			agent.Models = append(agent.Models, script(done).Named("backup"))
			want := &belay.Cost{Recovery: new(0.0), Saved: new(0.0), Partial: true, UnknownAttempts: 1}
			r.equal("the result's", r.run(agent, belay.StatusSucceeded).Cost, want)
			r.equal("the total", r.stats(belay.StatsFilter{}).Total.Cost, want)
		})
	})
	t.Run("a stream that breaks after some of its usage", func(t *testing.T) {
		scenario(t, func(r *rig) {
			r.equal("cost", r.run(agentOf(alwaysBilled{priced(script(down, done))}), belay.StatusSucceeded).Cost,
				&belay.Cost{Spent: new(0.24), Recovery: new(0.14), Saved: new(0.0), Partial: true, UnknownAttempts: 1, AtMost: new(1.1)})
		})
	})
}

func TestANewPriceLeavesThePastAlone(t *testing.T) {
	scenario(t, func(r *rig) {
		m := priced(script(call("look", args{}), belaytest.Reply{Err: classed(failure.Auth)}, done))
		r.run(agentOf(m, lookTool()), belay.StatusFailed)
		m.Price = &model.Price{Output: 40_000}
		r.equal("cost", r.run(agentOf(m, lookTool()), belay.StatusSucceeded).Cost, costing(0.3, 0, 0.1))
	})
}

func TestTheLimitStopsARunBeforeTheRequest(t *testing.T) {
	scenario(t, func(r *rig) {
		m := priced(turns(looking(5)...))
		result := r.run(capped(agentOf(m, lookTool()), 1.2), belay.StatusFailed)
		r.contains(result.Reason, "could cost up to 1.00", "limit is 1.20", "spent 0.30", "raise limits.cost", "50 tokens")
		r.restart()
		r.run(capped(agentOf(m, lookTool()), 1.2), belay.StatusFailed)
		r.equal("requests", len(m.Requests()), 3)
		r.equal("spent under a higher limit", r.run(capped(agentOf(m, lookTool()), 1.5), belay.StatusSucceeded).Cost.Spent, new(0.6))
	})
}

func TestRequestsOfUnknownCostCountAtTheirMost(t *testing.T) {
	t.Run("timeouts", func(t *testing.T) {
		scenario(t, func(r *rig) {
			m := priced(script(belaytest.Reply{Hang: true}))
			r.contains(r.run(capped(agentOf(m), 2.5), belay.StatusFailed).Reason, "may have cost another 2.00")
			r.equal("requests", len(m.Requests()), 2)
		})
	})
	t.Run("crashes", func(t *testing.T) {
		scenario(t, func(r *rig) {
			m := priced(script(done))
			agent := capped(agentOf(m), 2.5)
			r.crashAt(3, agent) // Each dies with an answer that it has yet to commit.
			r.crashAt(4, agent)
			want := &belay.Cost{Saved: new(0.0), Partial: true, UnknownAttempts: 2, AtMost: new(2.0)}
			r.equal("the result's", r.run(agent, belay.StatusFailed).Cost, want)
			r.equal("the total", r.stats(belay.StatsFilter{}).Total.Cost, want)
			r.equal("requests", len(m.Requests()), 2)
		})
	})
}

// lingering takes a second over each answer, and counts the most requests that it has had at once.
type lingering struct {
	*belaytest.Model
	now, most *atomic.Int32
}

func (m lingering) Stream(ctx context.Context, req *model.Request) iter.Seq2[model.Chunk, error] {
	for n, most := m.now.Add(1), m.most.Load(); n > most && !m.most.CompareAndSwap(most, n); {
		most = m.most.Load()
	}
	time.Sleep(time.Second)
	m.now.Add(-1)
	return m.Model.Stream(ctx, req)
}

func TestInnerAgentsShareTheLimit(t *testing.T) {
	for _, test := range []struct {
		limit            float64
		status           belay.Status
		atOnce, requests int
	}{{10, belay.StatusSucceeded, 4, 4}, {2.5, belay.StatusSucceeded, 2, 4}, {1.2, belay.StatusFailed, 1, 2}} {
		t.Run(fmt.Sprint(test.limit), func(t *testing.T) {
			scenario(t, func(r *rig) {
				m := lingering{priced(script(done)).Named("inner"), new(atomic.Int32), new(atomic.Int32)}
				inner := &belay.Agent{Name: "helper", Models: []model.Model{m}}
				var fanOut belaytest.Reply
				for i := range 4 {
					fanOut = fanOut.And("helper", args{"prompt": fmt.Sprint("Part ", i)})
				}
				r.run(capped(agentOf(priced(turns(fanOut, done)), inner.Tool()), test.limit), test.status)
				r.equal("inner requests at once, and in all", []int{int(m.most.Load()), len(m.Requests())}, []int{test.atOnce, test.requests})
			})
		})
	}
}

func TestALimitThatCannotBeKeptIsAnError(t *testing.T) {
	scenario(t, func(r *rig) {
		free := script(done).Named("unpriced")
		for want, edit := range map[string]func(*belay.Agent){
			"unpriced has no price":       func(a *belay.Agent) { a.Models = append(a.Models, free) },
			"model unpriced has no price": func(a *belay.Agent) { a.Interpreter = free },
			`"helper": limits.cost`:       func(a *belay.Agent) { a.Handoffs = []*belay.Agent{{Name: "helper", Models: []model.Model{free}}} },
			"outermost agent": func(a *belay.Agent) {
				a.Handoffs = []*belay.Agent{capped(&belay.Agent{Name: "helper", Models: a.Models}, 1)}
			},
			"out of range":                func(a *belay.Agent) { a.Limits.Cost = math.NaN() },
			"a price is out of range":     func(a *belay.Agent) { a.Models[0].Info().Price.Input = -2 },
			"as if it were for one token": func(a *belay.Agent) { a.Models[0].Info().Price.Output = 0.00001 },
		} {
			agent := capped(agentOf(priced(script(done))), 5)
			edit(agent)
			_, err := r.Runtime.Run(r.Context(), agent, r.in)
			r.misuse(err, want)
		}

		result, err := r.RunFlow(r.Context(), &belay.Agent{Name: "flow", Limits: belay.Limits{Cost: 5}}, belay.Input{RunID: "flow"},
			func(ctx context.Context, flow *belay.Flow) (string, error) {
				return flow.Run(ctx, agentOf(free), "Go.")
			})
		r.contains(r.outcome(result, err, belay.StatusFailed).Reason, "unpriced has no price")
		r.equal("requests", len(free.Requests()), 0)

		r.run(agentOf(script(call("look", args{}), belaytest.Failure(failure.Auth)), lookTool()), belay.StatusFailed)
		r.contains(r.run(capped(agentOf(priced(script(done)), lookTool()), 5), belay.StatusFailed).Reason, "whose cost is not known")
	})
}

func TestARewoundRunDoesNotPayForItsCopies(t *testing.T) {
	scenario(t, func(r *rig) {
		agent := agentOf(priced(turns(looking(2)...)), lookTool())
		r.run(agent, belay.StatusSucceeded)
		r.goOnAs("r2", "3")
		r.equal("the new run's", r.run(agent, belay.StatusSucceeded).Cost, costing(0.1, 0, 0))
		copied := r.show().Steps[0]
		r.equal("a copy's", []*belay.Cost{copied.Cost, copied.Attempts[0].Cost}, make([]*belay.Cost, 2))
		r.equal("the total", r.stats(belay.StatsFilter{}).Total.Cost, costing(0.4, 0, 0))
	})
}

func TestAPauseSavesNothing(t *testing.T) {
	scenario(t, func(r *rig) {
		agent := agentOf(priced(script(call("look", args{}), belaytest.RateLimit(time.Hour), done)), lookTool())
		r.pending(agent, belay.PendingWaiting)
		time.Sleep(time.Hour)
		r.equal("cost", r.run(agent, belay.StatusSucceeded).Cost, costing(0.2, 0, 0))
	})
}
