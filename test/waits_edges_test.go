package test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/route"
)

func TestATimeoutThatHasPassedEndsAWaitAtOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		deadline := time.Now().Add(-time.Second)
		result := r.runFlow(belay.StatusFailed, func(ctx context.Context, flow *belay.Flow) (string, error) {
			return belay.WaitForSignal[string](ctx, flow, "paid", time.Until(deadline))
		})
		r.contains(result.Reason, "timed out")
	})
}

func TestAFlowCannotAwaitASignalThatNobodyCanSend(t *testing.T) {
	scenario(t, func(r *rig) {
		_, err := r.RunFlow(r.Context(), &belay.Agent{Name: "billing"}, r.in, func(ctx context.Context, flow *belay.Flow) (string, error) {
			return belay.WaitForSignal[string](ctx, flow, "", 0)
		})
		r.misuse(err, "signal's name")
	})
}

func TestASignalGoesBackIfItsWaitEndsWithoutIt(t *testing.T) {
	scenario(t, func(r *rig) {
		m, tripped := turns(call("await", args{}).And("pay", args{}), call("await", args{}), done), false
		pay := with(new(service).tool("pay", belay.Write), func(t *belay.Tool) {
			t.NeedsApproval = belay.Always
			t.Guardrails = []belay.Guardrail{func(context.Context, string) error {
				if tripped {
					return belay.Stop(errors.New("not now"))
				}
				return nil
			}}
		})
		agent := agentOf(m, awaitPayment(0), pay)
		r.run(agent, belay.StatusPaused)
		r.signal("1", "")
		tripped = true
		r.run(agent, belay.StatusFailed)
		r.run(agent, belay.StatusSucceeded)
		r.contains(lastSeen(m), "result: 1\n")
	})
}

func TestAModelIsShownNoTokenInASignalOrAnAnswer(t *testing.T) {
	scenario(t, func(r *rig) {
		token := "ghp_" + "0123456789abcdefghijklmnopqrstuvwxyz"
		agent := agentOf(turns(call("await", args{}), call("ask", args{}), done), awaitPayment(0), belay.WaitTool("ask", "", route.Wait{Kind: route.Ask, Question: "Well?"}))
		r.pending(agent, belay.PendingSignal)
		r.signal(`"`+token+`"`, "")
		r.ok(r.Answer(r.Context(), "r1", r.pending(agent, belay.PendingQuestion).Step, token))
		r.run(agent, belay.StatusSucceeded)
		r.lacks(r.stored(), token)
	})
}

// An errgroup cancels its context with the first error, and a pause is one.
func TestAPauseThatCancelsTheStepsBesideItIsStillAPause(t *testing.T) {
	scenario(t, func(r *rig) {
		slow := &service{reply: func(ctx context.Context, _ int, _ args) (string, error) {
			select {
			case <-ctx.Done():
			case <-time.After(2 * time.Second):
			}
			return "", ctx.Err()
		}}
		code := func(ctx context.Context, flow *belay.Flow) (string, error) {
			ctx, cancel := context.WithCancelCause(ctx)
			defer cancel(nil)
			return "", beside(flow, time.Second,
				func(f *belay.Flow) error {
					_, err := belay.Do(ctx, f, belay.Task{Name: "look", Effect: belay.Read}, args{}, slow.serve)
					return err
				},
				func(f *belay.Flow) error {
					err := f.Sleep(ctx, time.Hour)
					if err != nil {
						cancel(err)
					}
					return err
				})
		}
		r.runFlow(belay.StatusPaused, code)
		time.Sleep(time.Hour)
		r.runFlow(belay.StatusSucceeded, code)
	})
}

func TestAWaitThatItsFlowDoesNotReachKeepsNoWorkerBusy(t *testing.T) {
	scenario(t, func(r *rig) {
		starts, asks := new(atomic.Int64), false
		flow := belay.NewWorkflow("billing", func(ctx context.Context, flow *belay.Flow, _ order) (string, error) {
			if starts.Add(1); asks {
				if _, err := flow.Ask(ctx, "Go on?", 0); err != nil {
					return "", err
				}
			}
			return "", flow.Named("nap").Sleep(ctx, time.Minute)
		})
		r.in.Prompt = "{}"
		r.pending(flow.Agent, belay.PendingWaiting)
		asks = true // The code has been edited.
		r.work(flow.Agent)
		time.Sleep(time.Hour)
		r.equal("fewer than twenty starts in an hour", starts.Load() < 20, true)
		r.ok(r.Answer(r.Context(), "r1", "1", "yes"))
		time.Sleep(time.Second)
		r.equal("the status", r.show().Status, belay.StatusSucceeded)
	})
}

func TestAWorkerContinuesARunInItsSessionAndItsScope(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := &service{reply: func(ctx context.Context, _ int, _ args) (string, error) { return belay.CurrentRun(ctx).Scope, nil }}
		m := script(say("first"), charge, done)
		agent := agentOf(m, pay.tool("charge", belay.Write))
		r.in.Scope = "acme"
		for _, session := range []string{"s", ""} {
			if r.in.RunID, r.in.Session = "r1"+session, session; session != "" {
				r.run(agent, belay.StatusSucceeded)
				r.in.RunID = "r2"
				r.work(agent)
			}
			_, err := r.Submit(r.Context(), agent, r.in)
			r.ok(err)
			time.Sleep(time.Second)
			r.equal("the status", r.show().Status, belay.StatusSucceeded)
		}
		r.contains(belaytest.Transcript(m.Requests()[2]), "assistant: first", "result: acme")
	})
}
