package test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
)

var mailTask = belay.Task{Name: "mail", Effect: belay.Write}

// careless returns a flow that makes its steps in order, and ignores their errors.
func careless(steps ...func(context.Context, *belay.Flow) error) flowFunc {
	return func(ctx context.Context, flow *belay.Flow) (string, error) {
		for _, step := range steps {
			_ = step(ctx, flow)
		}
		return "done", nil
	}
}

func (s *service) step(task belay.Task, in args) func(context.Context, *belay.Flow) error {
	return func(ctx context.Context, flow *belay.Flow) error {
		_, err := belay.Do(ctx, flow, task, in, s.serve)
		return err
	}
}

func forked(step func(context.Context, *belay.Flow) error) func(context.Context, *belay.Flow) error {
	return func(ctx context.Context, flow *belay.Flow) error { return step(ctx, flow.Fork()) }
}

func TestAFlowMakesNoStepAfterAStop(t *testing.T) {
	for name, effect := range map[string]belay.Effect{"write": belay.Write, "keyed": belay.Keyed, "read": belay.Read, "idempotent": belay.Idempotent} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay, mail := replying(belay.Stop(errors.New("fraud"))), new(service)
				fn := careless(forked(pay.step(belay.Task{Name: "charge", Effect: effect}, nil)), mail.step(mailTask, nil), forked(mail.step(mailTask, nil)))
				r.contains(r.flow(fn, belay.StatusFailed).Reason, "fraud")
				r.equal("mails", mail.count(), 0)
			})
		})
	}
}

func TestAStopOutlastsACrashOfItsFlow(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, mail := replying(belay.Stop(errors.New("fraud"))), new(service)
		fn := careless(pay.step(chargeTask, nil), mail.step(mailTask, nil))
		r.crashFlowAt(4, fn)
		r.flow(fn, belay.StatusFailed)
		r.equal("charges, mails", []int{pay.count(), mail.count()}, []int{1, 0})
	})
}

func TestAStopInOneForkLetsAWriteInFlightFinishAndEndsTheRetriesOfAnother(t *testing.T) {
	scenario(t, func(r *rig) {
		slow := &service{reply: func(context.Context, int, args) (string, error) {
			time.Sleep(5 * time.Second)
			return "shipped", nil
		}}
		throttled := replying(&failure.Error{Class: failure.RateLimited, NotRun: true, RetryAfter: 10 * time.Second}, "sent")
		pay := replying(belay.Stop(errors.New("fraud")))
		r.flow(func(ctx context.Context, flow *belay.Flow) (string, error) {
			var wg sync.WaitGroup
			shipping, mailing := flow.Fork(), flow.Fork()
			wg.Go(func() { _ = slow.step(belay.Task{Name: "ship", Effect: belay.Write}, nil)(ctx, shipping) })
			wg.Go(func() { _ = throttled.step(mailTask, nil)(ctx, mailing) })
			synctest.Wait()
			_ = pay.step(chargeTask, nil)(ctx, flow)
			wg.Wait()
			return "done", nil
		}, belay.StatusFailed)
		r.equal("the shipment, attempts to mail", []any{r.show().Steps[0].Text, throttled.count()}, []any{"shipped", 1})
	})
}

func TestAFlowDoesNotSucceedWithAWriteInDoubt(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		r.crashFlowAt(3, careless(forked(pay.step(chargeTask, nil))))
		for _, fn := range []flowFunc{careless(), careless(forked(pay.step(chargeTask, nil))), careless()} {
			r.equal("kind", r.flow(fn, belay.StatusPaused).Pending[0].Kind, belay.PendingUnknown)
		}
		r.ok(r.ResolveNotRun(r.Context(), "r1", "1/1", 0))
		r.contains(strings.Join(r.flow(careless(), belay.StatusSucceeded).Warnings, "\n"), "1/1 (charge)")
		r.equal("charges", pay.count(), 1)
	})
}

func TestAFlowThatDropsARecordedWriteWaitsForAPerson(t *testing.T) {
	for name, settle := range map[string]func(*rig, flowFunc) flowFunc{
		"the code is restored": func(_ *rig, original flowFunc) flowFunc { return original },
		"it is resolved": func(r *rig, _ flowFunc) flowFunc {
			r.ok(r.ResolveDone(r.Context(), "r1", "1", "never mind"))
			return careless()
		},
		"it is denied": func(r *rig, _ flowFunc) flowFunc {
			r.ok(r.Deny(r.Context(), "r1", "1", "never mind"))
			return careless()
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay := new(service)
				original := careless(pay.step(chargeTask, nil))
				r.crashFlowAt(4, original)
				for range 2 {
					r.equal("kind", r.flow(careless(), belay.StatusPaused).Pending[0].Kind, belay.PendingEscalated)
				}
				r.misuse(r.ResolveNotRun(r.Context(), "r1", "1", 0), "has run")
				r.equal("pending", len(r.flow(settle(r, original), belay.StatusSucceeded).Pending), 0)
				r.equal("the result, charges", []any{r.show().Steps[0].Text, pay.count()}, []any{"rcpt-1", 1})
			})
		})
	}
}

func TestAFlowThatDropsARecordedReadSucceedsWithAWarning(t *testing.T) {
	scenario(t, func(r *rig) {
		r.crashFlowAt(3, careless(new(service).step(lookTask, nil)))
		r.contains(strings.Join(r.flow(careless(), belay.StatusSucceeded).Warnings, "\n"), "1 (look)")
	})
}

func TestAStepErrorTellsDeclinedFromDownAndIsTheSameOnReplay(t *testing.T) {
	declined := failure.Classify(failure.Response{From: failure.Tool, Status: 402, Body: []byte(`{"error":{"code":"card_declined","message":"Your card was declined."}}`)})
	for name, c := range map[string]struct {
		live  error
		class failure.Class
		code  string
	}{
		"declined":         {declined, failure.Permanent, "card_declined"},
		"declined by hand": {belay.Fail(declined), failure.Permanent, "card_declined"},
		"down":             {classed(failure.Transient), failure.Transient, ""},
		"rejected":         {belay.Correct(errors.New("no such invoice")), failure.InvalidRequest, ""},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay := replying(c.live)
				var seen []belay.StepError
				fn := careless(func(ctx context.Context, flow *belay.Flow) error {
					err := pay.step(chargeTask, nil)(ctx, flow)
					if failed, ok := errors.AsType[*belay.StepError](err); ok && !errors.Is(err, c.live) {
						seen = append(seen, *failed)
					}
					return err
				}, new(service).step(belay.Task{Name: "mail", Effect: belay.Write, NeedsApproval: true}, nil))
				r.flow(fn, belay.StatusPaused)
				r.restart()
				r.flow(fn, belay.StatusPaused)
				if len(seen) != 2 {
					r.Fatalf("the errors were %+v, want two without the live one", seen)
				}
				r.equal("the replayed error", seen[1], seen[0])
				r.equal("class, code", []any{seen[0].Class, seen[0].Code}, []any{c.class, c.code})
			})
		})
	}
}
