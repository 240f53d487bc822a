package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

type classCounts = map[failure.Class]int

// stats also checks what must hold of every result.
func (r *rig) stats(filter belay.StatsFilter) *belay.Stats {
	r.Helper()
	stats, err := r.Stats(r.Context(), filter)
	r.ok(err)
	_, err = json.Marshal(stats)
	r.ok(err)
	for _, rows := range [][]belay.StatsRow{stats.Tools, stats.Models, {stats.Total}} {
		for _, row := range rows {
			var sum belay.StatsBucket
			for i, bucket := range row.History {
				sum.Attempts, sum.Failures = sum.Attempts+bucket.Attempts, sum.Failures+bucket.Failures
				r.equal("start", bucket.Start, stats.Total.History[0].Start.Add(time.Duration(int64(i)*stats.BucketMS)*time.Millisecond))
			}
			r.equal("history of "+row.Name, sum, belay.StatsBucket{Attempts: row.Attempts, Failures: row.Failures})
			r.equal("at most 64 buckets", len(row.History) <= 64, true)
		}
	}
	return stats
}

// rows compares all but the history, and the routes only where they are given.
func (r *rig) rows(got []belay.StatsRow, want ...belay.StatsRow) {
	r.Helper()
	for i := range got {
		if got[i].History = nil; i < len(want) && want[i].Routes == nil {
			got[i].Routes = nil
		}
	}
	r.equal("rows", got, want)
}

func usageOf(answers int) model.Usage {
	return model.Usage{InputTokens: 10 * answers, OutputTokens: 5 * answers}
}

func TestStatsOfRetriesAndFallback(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		primary := script(belaytest.RateLimit(2*time.Second), charge, belaytest.Failure(failure.Quota)).Named("primary")
		agent := agentOf(primary, pay.tool("charge", belay.Write, belaytest.Throttled(3*time.Second), belaytest.Throttled(4*time.Second)))
		agent.Models, agent.Retry = append(agent.Models, script(done).Named("backup")), belay.Retry{Base: 1, Cap: 1}
		r.run(agent, belay.StatusSucceeded)
		r.equal("charges", pay.count(), 1)

		stats := r.stats(belay.StatsFilter{})
		r.equal("statuses", stats.Statuses, map[belay.Status]int{belay.StatusSucceeded: 1})
		r.rows(stats.Tools, belay.StatsRow{Name: "charge", Calls: 1, Attempts: 3, Failures: 2, Classes: classCounts{failure.RateLimited: 2},
			Recovered: 1, RecoveryRate: new(1.0), RecoveryMedianMS: 7000, RecoveryP95MS: 7000, Routes: []belay.StatsRoute{{Route: "go:charge", Attempts: 3, Failures: 2}}})
		r.rows(stats.Models,
			belay.StatsRow{Name: "primary", Calls: 2, Attempts: 3, Failures: 2, Classes: classCounts{failure.RateLimited: 1, failure.Quota: 1},
				Recovered: 2, RecoveryRate: new(1.0), RecoveryP95MS: 2000, Usage: usageOf(1)},
			belay.StatsRow{Name: "backup", Calls: 1, Attempts: 1, Usage: usageOf(1)})
		r.rows([]belay.StatsRow{stats.Total}, belay.StatsRow{Calls: 3, Attempts: 7, Failures: 4, Classes: classCounts{failure.RateLimited: 3, failure.Quota: 1},
			Recovered: 3, RecoveryRate: new(1.0), RecoveryMedianMS: 2000, RecoveryP95MS: 7000, Usage: usageOf(2)})
	})
}

func TestStatsOfCorrections(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, mail := &service{reply: func(context.Context, int, args) (string, error) {
			time.Sleep(time.Second)
			return "rcpt-1", nil
		}}, replying(errors.New("mailbox 17 looks odd"))
		agent := agentOf(script(call("charge", "{"), call("chrage", args{}), charge, call("mail", args{}), say(""), done),
			pay.tool("charge", belay.Write), mail.tool("mail", belay.Read))
		agent.Reflect, agent.ReflectModels = belay.ReflectStep, []model.Model{script(say("I see.")).Named("critic")}
		agent.Interpreter = script(say("permanent")).Named("interpreter")
		r.run(agent, belay.StatusSucceeded)
		r.equal("calls at the services", []int{pay.count(), mail.count()}, []int{1, 1})

		stats := r.stats(belay.StatsFilter{})
		r.rows(stats.Tools,
			belay.StatsRow{Name: "charge", Calls: 2, Attempts: 1, Corrections: 1, Recovered: 1, RecoveryRate: new(1.0),
				RecoveryMedianMS: 1000, RecoveryP95MS: 1000, RecoveryTokens: 30},
			belay.StatsRow{Name: "(unknown)", Calls: 1, Corrections: 1, Recovered: 1, RecoveryRate: new(1.0),
				RecoveryMedianMS: 1000, RecoveryP95MS: 1000, RecoveryTokens: 30},
			belay.StatsRow{Name: "mail", Calls: 1, Attempts: 1, Failures: 1, Classes: classCounts{failure.Permanent: 1},
				Unrecovered: 1, RecoveryRate: new(0.0), RecoveryTokens: 30})
		r.rows(stats.Models,
			belay.StatsRow{Name: "scripted", Calls: 6, Attempts: 6, Corrections: 1, Recovered: 1, RecoveryRate: new(1.0), Usage: usageOf(6), RecoveryTokens: 45},
			belay.StatsRow{Name: "critic", Calls: 4, Attempts: 4, Usage: usageOf(4), RecoveryTokens: 60},
			belay.StatsRow{Name: "interpreter", Calls: 1, Attempts: 1, Usage: usageOf(1), RecoveryTokens: 15})
		r.equal("tokens on recovery", stats.Total.RecoveryTokens, 120)
	})
}

func TestStatsCountAReplayOnceAndNeverForAPause(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, mail := new(service), new(service)
		m := script(charge, call("mail", args{}), done, belaytest.Failure(failure.Auth), done)
		agent := agentOf(m, pay.tool("charge", belay.Write), with(mail.tool("mail", belay.Read), func(t *belay.Tool) { t.NeedsApproval = belay.Always }))
		replayed := func() []int {
			total := r.stats(belay.StatsFilter{}).Total
			return []int{total.SavedTokens, total.PreventedBy["replayed"], total.RepeatsPrevented}
		}
		r.ok(r.Approve(r.Context(), "r1", r.pending(agent, belay.PendingApproval).Step))
		r.crashAt(3, agent) // It dies with the final answer in hand.
		r.equal("after the pause", replayed(), []int{0, 0, 0})
		r.run(agent, belay.StatusFailed)
		r.equal("after the crash", replayed(), []int{30, 1, 1})
		r.equal("unrecovered", r.stats(belay.StatsFilter{}).Total.Unrecovered, 1)
		r.run(agent, belay.StatusSucceeded)
		r.equal("after the new try", replayed(), []int{30, 1, 1})

		stats := r.stats(belay.StatsFilter{})
		r.equal("crashes, recovered", []int{stats.Crashes, stats.Total.Recovered}, []int{1, 1})
		r.equal("charges, mails, requests", []int{pay.count(), mail.count(), len(m.Requests())}, []int{1, 1, 5})
	})
}

func TestStatsOfRepeatsPrevented(t *testing.T) {
	found := belay.Func("ledger", func(context.Context, args) (string, error) { return "in the ledger", nil })
	for name, c := range map[string]struct {
		effect  belay.Effect
		fault   belaytest.Fault
		check   route.Route
		settle  func(*rig) error
		repeats map[string]int
		sent    int
	}{
		"asked for twice":   {belay.Write, belaytest.Pass, nil, nil, map[string]int{"skipped": 1}, 1},
		"found by a check":  {belay.Write, belaytest.LostReply, found, nil, map[string]int{"skipped": 1, "confirmed": 1}, 1},
		"sent with its key": {belay.Keyed, belaytest.LostReply, nil, nil, map[string]int{"skipped": 1}, 2},
		"found by a person": {belay.Write, belaytest.LostReply, nil,
			func(r *rig) error { return r.ResolveDone(r.Context(), "r1", "1.0", "seen") }, map[string]int{"skipped": 1, "confirmed": 1}, 1},
		"not run": {belay.Write, belaytest.LostRequest, nil,
			func(r *rig) error { return r.ResolveNotRun(r.Context(), "r1", "1.0", 0) }, map[string]int{"skipped": 1}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay := new(service)
				agent := agentOf(script(charge, charge, done), with(pay.tool("charge", c.effect, c.fault), func(t *belay.Tool) { t.Check = c.check }))
				if c.settle != nil {
					r.pending(agent, belay.PendingUnknown)
					row := r.stats(belay.StatsFilter{}).Tools[0]
					r.equal("while paused", []any{row.Recovering, row.RecoveryRate}, []any{1, (*float64)(nil)})
					r.ok(c.settle(r))
				}
				r.run(agent, belay.StatusSucceeded)
				r.equal("sent", pay.count(), c.sent)
				r.equal("repeats", r.stats(belay.StatsFilter{}).Tools[0].PreventedBy, c.repeats)
			})
		})
	}
}

func TestStatsCountTheAttemptThatACrashEnded(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		agent := agentOf(turns(charge, done), pay.tool("charge", belay.Write))
		r.crashAt(4, agent)
		r.pending(agent, belay.PendingUnknown)
		r.ok(r.Cancel(r.Context(), "r1"))
		r.equal("charges", pay.count(), 1)
		r.rows(r.stats(belay.StatsFilter{}).Tools, belay.StatsRow{Name: "charge", Calls: 1, Attempts: 1, Failures: 1,
			Classes: classCounts{failure.Transient: 1}, Unrecovered: 1, RecoveryRate: new(0.0)})
	})
}

func TestStatsOfAFlowHaveBoundedRows(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, mail := new(service), replying(classed(failure.Permanent), "sent")
		flow := func(ctx context.Context, flow *belay.Flow) (string, error) {
			for n := range 250 {
				if _, err := belay.Do(ctx, flow, belay.Task{Name: fmt.Sprint("charge ", n), Effect: belay.Write}, args{}, pay.serve); err != nil {
					return "", err
				}
			}
			return belay.Do(ctx, flow, belay.Task{Name: "mail", Effect: belay.Write}, args{}, mail.serve)
		}
		for _, want := range []belay.Status{belay.StatusFailed, belay.StatusSucceeded} {
			result, err := r.RunFlow(r.Context(), &belay.Agent{Name: "billing"}, r.in, flow)
			r.outcome(result, err, want)
		}
		r.equal("charges", pay.count(), 250)
		stats := r.stats(belay.StatsFilter{})
		r.equal("rows, routes", []int{len(stats.Tools), len(stats.Models), len(stats.Tools[0].Routes)}, []int{201, 0, 21})
		r.rows(stats.Tools[:1], belay.StatsRow{Name: "(other)", Calls: 51, Attempts: 52, Failures: 1, Classes: classCounts{failure.Permanent: 1},
			Recovered: 1, RecoveryRate: new(1.0), RepeatsPrevented: 50, PreventedBy: map[string]int{"replayed": 50}})
	})
}

func TestStatsKeepToTheirFilter(t *testing.T) {
	scenario(t, func(r *rig) {
		r.equal("runs in an empty store", r.stats(belay.StatsFilter{}).Runs, 0)
		agent := agentOf(turns(charge, done), with(new(service).tool("charge", belay.Write), func(t *belay.Tool) { t.NeedsApproval = belay.Always }))
		other := &belay.Agent{Name: "other", Models: []model.Model{script(done)}}
		r.pending(agent, belay.PendingApproval)
		for n := range 3 {
			_, err := r.Runtime.Run(r.Context(), other, belay.Input{RunID: fmt.Sprint("other-", n), Prompt: "Hello."})
			r.ok(err)
			time.Sleep(100 * 24 * time.Hour)
		}
		r.ok(r.Approve(r.Context(), "r1", "1.0"))
		r.run(agent, belay.StatusSucceeded)

		for _, c := range []struct {
			filter         belay.StatsFilter
			runs, attempts int
			truncated      bool
		}{
			{belay.StatsFilter{}, 4, 6, false},
			{belay.StatsFilter{Agent: "other"}, 3, 3, false},
			{belay.StatsFilter{Agent: "other", Limit: 3}, 3, 3, false},
			{belay.StatsFilter{Limit: 2}, 2, 2, true},
			{belay.StatsFilter{Since: time.Now().Add(-time.Hour), Limit: 1}, 1, 2, false},
			{belay.StatsFilter{Since: time.Now().Add(time.Hour)}, 0, 0, false},
			{belay.StatsFilter{Since: time.Time{}.Add(time.Hour)}, 4, 6, false},
		} {
			stats := r.stats(c.filter)
			r.equal(fmt.Sprintf("%+v", c.filter), []any{stats.Runs, stats.Total.Attempts, stats.Truncated}, []any{c.runs, c.attempts, c.truncated})
		}
		_, err := r.Stats(r.Context(), belay.StatsFilter{Limit: -1})
		r.misuse(err, "negative")
	})
}

// unevenStore gives an error at the end of some logs.
type unevenStore struct {
	journal.Store
	errs map[string]error
}

func (s unevenStore) Read(ctx context.Context, log journal.Log, from int) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for record, err := range s.Store.Read(ctx, log, from) {
			if !yield(record, err) {
				return
			}
		}
		if err := s.errs[log.Name]; err != nil {
			yield(nil, err)
		}
	}
}

func TestStatsPassOverRunsThatCannotBeRead(t *testing.T) {
	scenario(t, func(r *rig) {
		for _, r.in.RunID = range []string{"whole", "pruned", "damaged"} {
			r.run(agentOf(script(done)), belay.StatusSucceeded)
		}
		log := journal.Log{Kind: "run", Name: "damaged"}
		head, err := r.store.Head(r.Context(), log)
		r.ok(err)
		r.ok(r.store.Append(r.Context(), journal.Batch{Log: log, ID: "b", Length: head.Length, Records: [][]byte{{1, '{'}}, Summary: head.Summary}))
		uneven := unevenStore{r.store, map[string]error{"pruned": journal.ErrNotFound}}
		r.Runtime = r.process(uneven)
		stats := r.stats(belay.StatsFilter{})
		r.equal("runs, calls, unreadable", []any{stats.Runs, stats.Total.Calls, stats.Unreadable}, []any{1, 1, []string{"damaged"}})

		uneven.errs["whole"] = journal.ErrUnavailable
		_, err = r.Stats(r.Context(), belay.StatsFilter{})
		r.equal("an outage is an error", errors.Is(err, journal.ErrUnavailable), true)
	})
}
