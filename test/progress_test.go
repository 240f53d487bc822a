package test

import (
	"context"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/route"
)

// slowJob is a route to work that reports its progress every 20 seconds for a time, and is done at another.
type slowJob struct {
	reportsFor, takes time.Duration
	starts            []time.Time
	// ended is how long its latest call lasted.
	ended time.Duration
}

func (*slowJob) Info() route.Info { return route.Info{ID: "slow", ReportsProgress: true} }

func (j *slowJob) Call(ctx context.Context, call route.Call) (route.Result, error) {
	began := time.Now()
	j.starts = append(j.starts, began)
	defer func() { j.ended = time.Since(began) }()
	for finished := time.After(j.takes); ; {
		select {
		case <-finished:
			return route.Result{Text: "built"}, nil
		case <-ctx.Done():
			return route.Result{}, ctx.Err()
		case <-time.After(20 * time.Second):
			if time.Since(began) <= j.reportsFor && call.Progress != nil {
				call.Progress(route.Progress{})
			}
		}
	}
}

func TestProgressExtendsOnlyADefaultTimeoutAndOnlyUpToTheCap(t *testing.T) {
	for name, test := range map[string]struct {
		job           slowJob
		timeout, ends time.Duration
		status        belay.Status
	}{
		"it finishes":       {slowJob{reportsFor: time.Hour, takes: 5 * time.Minute}, 0, 5 * time.Minute, belay.StatusSucceeded},
		"it falls silent":   {slowJob{reportsFor: time.Minute, takes: time.Hour}, 0, 90 * time.Second, belay.StatusPaused},
		"it never finishes": {slowJob{reportsFor: time.Hour, takes: time.Hour}, 0, 10 * time.Minute, belay.StatusPaused},
		"a stated timeout":  {slowJob{reportsFor: time.Hour, takes: time.Hour}, 30 * time.Second, 30 * time.Second, belay.StatusPaused},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				job := test.job
				r.run(agentOf(turns(call("build", args{}), done), &belay.Tool{Name: "build", Effect: belay.Write, Timeout: test.timeout, Routes: []route.Route{&job}}), test.status)
				r.equal("the calls, and the length", []any{len(job.starts), job.ended}, []any{1, test.ends})
			})
		})
	}
}

func TestAfterACrashLongWorkIsGivenItsTimeToShow(t *testing.T) {
	scenario(t, func(r *rig) {
		job := &slowJob{reportsFor: time.Hour, takes: time.Minute}
		look := belay.NewTool("look", "", belay.Read, func(context.Context, args) (string, error) {
			if time.Since(job.starts[0]) < 4*time.Minute {
				return "", nil
			}
			return "found", nil
		})
		m := turns(call("build", args{}), done)
		agent := agentOf(m, &belay.Tool{Name: "build", Effect: belay.Write, Routes: []route.Route{job}, Check: look.Routes[0]})
		r.crashAt(5, agent) // The start, the answer, the intent and its extension are in the journal.
		r.work(agent)
		time.Sleep(15 * time.Minute)
		r.contains(lastSeen(m), "found")
		r.equal("the calls", len(job.starts), 1)
	})
}
