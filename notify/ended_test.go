package notify

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
)

// cancelInFlight has another process cancel a run while p has its write in flight. The write ends
// with err a moment later.
func (p *process) cancelInFlight(runID string, err error) *process {
	agent := charging(belay.Write, nil)
	agent.Tools[0] = belay.NewTool("charge", "", belay.Write, func(context.Context, struct{ Card string }) (string, error) {
		p.w.must(p.w.silent().Cancel(p.w.Context(), runID))
		time.Sleep(2 * time.Second)
		return "paid", err
	})
	return p.run(agent, runID, belay.StatusCancelled)
}

// wantOnce checks that, over several restarts, the webhook gets one alert, and returns it.
func (w *world) wantOnce() alert {
	w.Helper()
	for range 3 {
		p := w.start()
		time.Sleep(5 * time.Minute)
		w.must(p.close())
	}
	return w.want(RunPaused, 1, 1)[0].Data.Alerts[0]
}

func TestAWriteThatFallsIntoDoubtAfterACancelIsAnnouncedOnce(t *testing.T) {
	inBubble(t, func(w *world) {
		w.must(w.start().cancelInFlight("r", errors.New("the line went dead")).close())
		w.want(RunPaused, 1, 1)
		if a := w.wantOnce(); a.Status != "cancelled" || a.Kind != "unknown" || len(a.Commands) != 2 {
			w.Errorf("got %+v", a)
		}
		w.must(w.silent().ResolveDone(w.Context(), "r", "1.0", "paid"))
		p := w.start()
		if w.must(p.close()); len(p.notifier.sender.state.receipts) > 0 {
			w.Error("the receipt has outlived the doubt")
		}
	})
}

func TestAWriteThatFinishesAfterACancelRaisesNothing(t *testing.T) {
	inBubble(t, func(w *world) {
		w.config.Interval = time.Second
		w.start().cancelInFlight("r", nil)
		time.Sleep(time.Hour)
		w.want(RunPaused, 0, 0)
	})
}

func TestAWriteWhoseOwnerDiesAfterACancelIsAnnouncedOnce(t *testing.T) {
	inBubble(t, func(w *world) {
		agent := charging(belay.Write, nil)
		agent.Tools[0] = belay.NewTool("charge", "", belay.Write, func(context.Context, struct{ Card string }) (string, error) {
			return "paid", w.silent().Cancel(w.Context(), "r")
		})
		dying, err := belay.New(belay.Config{Store: belaytest.CrashBefore(w.store, 4)})
		w.must(err)
		_, _ = dying.Run(w.Context(), agent, belay.Input{RunID: "r", Prompt: "Charge it."})
		w.must(w.start().close())
		w.want(RunPaused, 0, 0)
		w.wantOnce()
		w.must(w.silent().Cancel(w.Context(), "r")) // This records the death, which puts the write in doubt.
		w.wantOnce()
	})
}

func TestEndingARunDoesNotRepeatItsAlert(t *testing.T) {
	inBubble(t, func(w *world) {
		p := w.start().run(charging(belay.Write, errors.New("the line went dead")), "r", belay.StatusPaused)
		time.Sleep(time.Second)
		w.must(p.Cancel(w.Context(), "r"))
		w.must(p.close())
		w.wantOnce()
	})
}

func TestOldRunsAreReadOnceAndALateChangeIsFound(t *testing.T) {
	inBubble(t, func(w *world) {
		w.silent().run(charging(belay.Write, nil), "good", belay.StatusSucceeded).fail("bad")
		w.must(w.store.Append(w.Context(), journal.Batch{Log: journal.Log{Kind: "run", Name: "damaged"}, ID: "1",
			Records: [][]byte{{0}}, Summary: journal.Summary{Status: "cancelled"}}))
		w.clone("good", 7000)
		time.Sleep(time.Minute)
		meter := &metered{Store: w.store}
		w.store = meter
		p := w.start()
		time.Sleep(time.Minute)
		w.must(p.close())
		w.start()
		time.Sleep(time.Minute)
		if runs := meter.runs.Load(); runs != 7003 {
			w.Errorf("7003 runs took %d readings", runs)
		}
		w.silent().cancelInFlight("late", errors.New("the line went dead"))
		time.Sleep(2 * sweepEvery)
		w.want(RunPaused, 1, 1)
	})
}

func TestAFlowsStepThatWasNotReplayedHasItsOwnAdvice(t *testing.T) {
	inBubble(t, func(w *world) {
		p := w.silent()
		for _, edited := range []bool{false, true} {
			_, _ = p.RunFlow(w.Context(), &belay.Agent{Name: "payouts"}, belay.Input{RunID: "r"}, func(ctx context.Context, f *belay.Flow) (string, error) {
				if edited {
					return "done", nil
				}
				_, _ = belay.Do(ctx, f, belay.Task{Name: "wire", Effect: belay.Write}, 1, func(context.Context, int) (string, error) { return "sent", nil })
				return "", errors.New("a bug")
			})
		}
		if a := w.wantOnce(); !a.HasRun || strings.Contains(fmt.Sprint(a.Commands), "--not-run") || !strings.Contains(subject(a), "did not replay") {
			w.Errorf("got %+v", a)
		}
	})
}

func TestADamagedLogOfAlertsDoesNotSilenceThem(t *testing.T) {
	inBubble(t, func(w *world) {
		p := w.start().pause("first")
		w.must(p.close())
		head := p.notifier.sender.state.head
		w.must(w.store.Append(w.Context(), journal.Batch{Log: head.Log, ID: rand.Text(), Length: head.Length,
			Records: [][]byte{[]byte("\x01?")}, Summary: journal.Summary{Label: p.notifier.sender.state.name}}))
		w.must(w.start().pause("second").close())
		w.must(w.start().close())
		w.want(RunPaused, 2, 2)
	})
}
