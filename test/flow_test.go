package test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
)

type flowFunc = func(context.Context, *belay.Flow) (string, error)

var (
	flowAgent  = &belay.Agent{Name: "orders"}
	chargeTask = belay.Task{Name: "charge", Effect: belay.Write}
	lookTask   = belay.Task{Name: "look", Effect: belay.Read}
)

func (r *rig) flow(fn flowFunc, want belay.Status) *belay.Result {
	r.Helper()
	result, err := r.RunFlow(r.Context(), flowAgent, r.in, fn)
	return r.outcome(result, err, want)
}

func (r *rig) crashFlowAt(n int, fn flowFunc) {
	r.Helper()
	if _, err := r.process(belaytest.CrashBefore(r.store, n)).RunFlow(r.Context(), flowAgent, r.in, fn); !errors.Is(err, belaytest.ErrCrashed) {
		r.Fatalf("the flow ended with %v before append %d", err, n)
	}
}

func TestDoReplaysATypedResult(t *testing.T) {
	scenario(t, func(r *rig) {
		charges := 0
		fn := func(ctx context.Context, flow *belay.Flow) (string, error) {
			paid, err := belay.Do(ctx, flow, chargeTask, int64(9007199254740993), func(_ context.Context, n int64) (payment, error) {
				charges++
				return payment{Amount: n}, nil
			})
			return fmt.Sprint(paid.Amount), err
		}
		r.crashFlowAt(4, fn)
		r.equal("output, charges", []any{r.flow(fn, belay.StatusSucceeded).Output, charges}, []any{"9007199254740993", 1})
		_, err := r.Runtime.Run(r.Context(), &belay.Agent{Name: "orders", Models: agentOf(script(done)).Models}, r.in)
		r.misuse(err, "RunFlow")
	})
}

func TestAReplayThatDiffersIsAnErrorAndNoCall(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		once := func(task belay.Task, invoice string, fork bool) flowFunc {
			return func(ctx context.Context, flow *belay.Flow) (string, error) {
				if fork {
					flow = flow.Fork()
				}
				_, _ = belay.Do(ctx, flow, task, args{"invoice": invoice}, pay.serve)
				return "the error is swallowed", nil
			}
		}
		r.crashFlowAt(4, once(chargeTask, "17", false))
		for _, changed := range []flowFunc{once(chargeTask, "18", false), once(lookTask, "17", false), once(chargeTask, "17", true)} {
			_, err := r.RunFlow(r.Context(), flowAgent, r.in, changed)
			r.misuse(err, "does not replay", `charge({"invoice":"17"})`)
		}
		r.flow(once(chargeTask, "17", false), belay.StatusSucceeded)
		r.equal("calls", pay.count(), 1)
	})
}

func TestAFlowCannotGoPastAnUnknownWrite(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := replying(errors.New("reset"), "second")
		fn := func(ctx context.Context, flow *belay.Flow) (string, error) {
			receipt, err := belay.Do(ctx, flow, chargeTask, args{}, pay.serve)
			if err != nil { // A retry of the user's own.
				return belay.Do(ctx, flow, chargeTask, args{}, pay.serve)
			}
			return receipt, nil
		}
		r.equal("tool", r.flow(fn, belay.StatusPaused).Pending[0].Tool, "charge")
		r.ok(r.ResolveDone(r.Context(), "r1", "1", "by hand"))
		r.equal("output, calls", []any{r.flow(fn, belay.StatusSucceeded).Output, pay.count()}, []any{"by hand", 1})
	})
}

func TestANewTryRepeatsOnlyTheStepThatFailedTheFlow(t *testing.T) {
	for name, wrap := range map[string]func(error) error{
		"wrapped":   func(err error) error { return fmt.Errorf("second: %w", err) },
		"flattened": func(err error) error { return errors.New(err.Error()) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				closed := belay.Fail(errors.New("closed"))
				handled, fatal := replying(closed), replying(closed, "open")
				fn := func(ctx context.Context, flow *belay.Flow) (string, error) {
					if _, err := belay.Do(ctx, flow, lookTask, args{}, handled.serve); !errors.As(err, new(*belay.StepError)) {
						return "", err
					}
					if _, err := belay.Do(ctx, flow, chargeTask, args{}, fatal.serve); err != nil {
						return "", wrap(err)
					}
					return "ok", nil
				}
				r.contains(r.flow(fn, belay.StatusFailed).Reason, "step 2 (charge): closed")
				r.flow(fn, belay.StatusSucceeded)
				r.equal("calls", []int{handled.count(), fatal.count()}, []int{1, 2})
			})
		})
	}
}

func TestAFailureThatTheFlowActedOnIsNotRetried(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, stock := replying(belay.Fail(errors.New("declined")), "rcpt-1"), new(service)
		fn := func(ctx context.Context, flow *belay.Flow) (string, error) {
			receipt, err := belay.Do(ctx, flow, chargeTask, args{}, pay.serve)
			if err != nil {
				_, _ = belay.Do(ctx, flow, belay.Task{Name: "release", Effect: belay.Write}, args{}, stock.serve)
			}
			return receipt, err
		}
		r.flow(fn, belay.StatusFailed)
		r.flow(fn, belay.StatusFailed)
		r.equal("charges, releases", []int{pay.count(), stock.count()}, []int{1, 1})
	})
}

func TestForksKeepTheirPositionsWhateverTheOrder(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := &service{reply: func(_ context.Context, _ int, in args) (string, error) { return in["n"].(string), nil }}
		fanOut := func(delays ...time.Duration) flowFunc {
			return func(ctx context.Context, flow *belay.Flow) (string, error) {
				results := make([]string, len(delays))
				var wg sync.WaitGroup
				for i, delay := range delays {
					fork := flow.Fork()
					wg.Go(func() {
						time.Sleep(delay)
						results[i], _ = belay.Do(ctx, fork, chargeTask, args{"n": fmt.Sprint(i)}, pay.serve)
					})
				}
				wg.Wait()
				return fmt.Sprint(results), nil
			}
		}
		r.crashFlowAt(6, fanOut(1, 2, 3))
		r.equal("output, calls", []any{r.flow(fanOut(3, 2, 1), belay.StatusSucceeded).Output, pay.count()}, []any{"[0 1 2]", 3})
	})
}

func TestStepsOfOneFlowCannotOverlap(t *testing.T) {
	scenario(t, func(r *rig) {
		inner := new(service)
		_, err := r.RunFlow(r.Context(), flowAgent, r.in, func(ctx context.Context, flow *belay.Flow) (string, error) {
			return belay.Do(ctx, flow, lookTask, args{}, func(ctx context.Context, in args) (string, error) {
				return belay.Do(ctx, flow, chargeTask, in, inner.serve)
			})
		})
		r.misuse(err, "Flow.Fork")
		r.equal("calls", inner.count(), 0)
	})
}

func TestAFlowsStepCanNeedApproval(t *testing.T) {
	scenario(t, func(r *rig) {
		paid := 0
		pay := func(want belay.Status) *belay.Result {
			result, err := r.RunFlow(r.Context(), &belay.Agent{Name: "orders"}, r.in, func(ctx context.Context, flow *belay.Flow) (string, error) {
				return belay.Do(ctx, flow, belay.Task{Name: "pay", Effect: belay.Write, NeedsApproval: true}, 17,
					func(context.Context, int) (string, error) { paid++; return "paid", nil })
			})
			return r.outcome(result, err, want)
		}
		r.equal("pending, and payments", []any{pay(belay.StatusPaused).Pending[0].Arguments, paid}, []any{"17", 0})
		r.ok(r.Approve(r.Context(), "r1", "1"))
		r.equal("output, and payments", []any{pay(belay.StatusSucceeded).Output, paid}, []any{"paid", 1})

		r.in.RunID = "r2"
		pay(belay.StatusPaused)
		r.ok(r.Deny(r.Context(), "r2", "1", "too much"))
		r.equal("reason, and payments", []any{pay(belay.StatusFailed).Reason, paid}, []any{"step 1 (pay): it was denied: too much", 1})
		r.equal("payments after another try", []any{pay(belay.StatusFailed).Try, paid}, []any{2, 1})
	})
}
