package notify

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

func TestAnOutageSendsOneMessageAtOnceAndOneWithTheRest(t *testing.T) {
	inBubble(t, func(w *world) {
		p := w.start()
		time.Sleep(time.Second)
		p.pause("first").fail("first failure")
		time.Sleep(2 * minPause)
		w.want(RunPaused, 1, 1)
		w.want(RunFailed, 1, 1)
		for i := range 999 {
			p.pause(fmt.Sprint("p", i)).fail(fmt.Sprint("f", i))
			time.Sleep(20 * time.Millisecond)
		}
		time.Sleep(3 * time.Minute)
		for _, event := range []Event{RunPaused, RunFailed} {
			got := w.want(event, 2, 1000)
			if gap := got[1].at.Sub(got[0].at); len(got[1].Data.Alerts) != maxSample || gap < time.Minute || gap > time.Minute+time.Second {
				w.Errorf("the second message of %s came after %v with a sample of %d", event, gap, len(got[1].Data.Alerts))
			}
		}
	})
}

func TestManyShortProcessesSendAFewMessagesBetweenThem(t *testing.T) {
	inBubble(t, func(w *world) {
		var last error
		for i := range 200 {
			p := w.start()
			if i%2 == 0 {
				p.pause(fmt.Sprint(i))
			} else {
				p.fail(fmt.Sprint(i))
			}
			last = p.close()
		}
		w.want(RunPaused, 1+maxEarly, 1+maxEarly)
		if !errors.Is(last, errGathering) {
			w.Errorf("the last process said %v, want that its alert is held back", last)
		}
		time.Sleep(time.Minute)
		w.must(w.start().close())
		w.want(RunPaused, 2+maxEarly, 100)
		w.want(RunFailed, 2+maxEarly, 100)

		time.Sleep(2 * time.Minute)
		w.must(w.start().pause("calm").close())
		w.must(w.start().pause("calm again").close())
		w.want(RunPaused, 4+maxEarly, 102)
	})
}

func TestWorkersDoNotRepeatEachOther(t *testing.T) {
	inBubble(t, func(w *world) {
		var fleet []*process
		for range 8 {
			fleet = append(fleet, w.start())
		}
		down := charging(belay.Read, &failure.Error{Class: failure.Transient, Message: "down"})
		down.Retry = belay.Retry{Base: time.Millisecond, Cap: time.Millisecond}
		for i := range 80 {
			fleet[i%8].pause(fmt.Sprint("p", i)).fail(fmt.Sprint("f", i)).run(down, fmt.Sprint("d", i), belay.StatusSucceeded)
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(10 * time.Minute)
		w.want(RunPaused, 2, 80)
		w.want(RunFailed, 2, 80)
		w.want(ToolFailing, 1, 1)
		if a := w.want(BreakerOpened, 1, 1)[0].Data.Alerts[0]; a.Route != "go:charge" || a.Failures != 3 {
			w.Errorf("got %+v", a)
		}
	})
}

func TestAPauseIsAnnouncedOnceAndANewOneAgain(t *testing.T) {
	inBubble(t, func(w *world) {
		lossy := charging(belay.Write, errors.New("the line went dead"))
		lossy.Tools[0].NeedsApproval = asking().Tools[0].NeedsApproval
		again := func(messages int) {
			w.Helper()
			for range 3 {
				w.must(w.start().run(lossy, "r", belay.StatusPaused).close())
				w.silent().run(lossy, "r", belay.StatusPaused)
				time.Sleep(time.Hour)
			}
			w.want(RunPaused, messages, messages)
		}
		again(1)
		w.must(w.silent().Approve(w.Context(), "r", "1.0"))
		again(2)
		w.must(w.silent().ResolveNotRun(w.Context(), "r", "1.0", 0))
		again(3)
		got, _ := w.got(RunPaused)
		if a, b := got[1].Data.Alerts[0], got[2].Data.Alerts[0]; a.Kind != "unknown" || b.Kind != "unknown" || a.ID == b.ID || got[1].id() == got[2].id() {
			w.Errorf("two doubts on one step gave %+v and %+v", a, b)
		}
	})
}

func TestSettlingOneOfTwoStepsAnnouncesNothing(t *testing.T) {
	inBubble(t, func(w *world) {
		agent := *asking()
		agent.Models = []model.Model{belaytest.Turns(belaytest.Call("charge", `{"Card":"a"}`).And("charge", `{"Card":"b"}`))}
		w.must(w.start().run(&agent, "r", belay.StatusPaused).close())
		w.must(w.silent().Approve(w.Context(), "r", "1.0"))
		w.must(w.start().run(&agent, "r", belay.StatusPaused).close())
		w.want(RunPaused, 1, 2)
	})
}

func TestASweepFindsOnlyWhatStillNeedsAPerson(t *testing.T) {
	inBubble(t, func(w *world) {
		waiting := refused()
		waiting.Models = []model.Model{belaytest.Script(belaytest.RateLimit(2 * time.Hour)).Named("busy")}
		p := w.start().run(waiting, "waits", belay.StatusPaused)
		time.Sleep(time.Second)
		gone := w.silent().pause("lost").pause("approved").pause("cancelled")
		w.must(gone.Approve(w.Context(), "approved", "1.0"))
		w.must(gone.Cancel(w.Context(), "cancelled"))
		time.Sleep(sweepEvery)
		if a := w.want(RunPaused, 1, 1)[0].Data.Alerts[0]; a.RunID != "lost" {
			w.Errorf("got %+v", a)
		}
		w.must(p.close())
	})
}

func TestAnotherProcessDeliversUnderTheSameID(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{"down": status(503), "refusing": status(401), "hanging": hang} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				w.answerWith(answer)
				began := time.Now()
				p := w.start().pause("kept")
				time.Sleep(2 * minPause)
				p.fail("failed")
				if took := time.Since(began); took != 2*minPause {
					w.Errorf("the runs were held up by %v", took-2*minPause)
				}
				err := p.close()
				if took := time.Since(began) - 2*minPause; err == nil || strings.Contains(err.Error(), "sesame") || took > grace || len(p.reports) > 1 {
					w.Errorf("closing took %v and said %v, after %d reports", took, err, len(p.reports))
				}

				w.answerWith(nil)
				w.must(w.start().close())
				w.must(w.start().close())
				w.want(RunFailed, 1, 1)
				if first, last := w.attempts()[0], w.want(RunPaused, 1, 1)[0]; first.id() != last.id() || string(first.body) != string(last.body) {
					w.Errorf("%s was repeated as %s:\n%s\n%s", first.id(), last.id(), first.body, last.body)
				}
			})
		})
	}
}

func TestAPauseSettledWhileTheWebhookWasDownIsDropped(t *testing.T) {
	inBubble(t, func(w *world) {
		w.answerWith(status(500))
		p := w.start().pause("settled")
		time.Sleep(time.Minute)
		p.pause("open")
		w.must(p.Deny(w.Context(), "settled", "1.0", ""))
		w.answerWith(nil)
		time.Sleep(time.Hour)
		if a := w.want(RunPaused, 1, 1)[0].Data.Alerts[0]; a.RunID != "open" {
			w.Errorf("got %+v", a)
		}
	})
}

func TestADeadWebhookIsLeftAloneAndReportedOnce(t *testing.T) {
	inBubble(t, func(w *world) {
		w.answerWith(status(502))
		p := w.start().pause("r")
		time.Sleep(10 * time.Minute)
		before := len(w.attempts())
		for i := range 100 {
			_ = w.start().fail(fmt.Sprint(i)).close()
		}
		if more := len(w.attempts()) - before; before < 10 || before > 50 || more > 10 || len(p.reports) != 1 {
			w.Errorf("got %d attempts, %d more from a hundred processes, and %d reports", before, more, len(p.reports))
		}
		w.answerWith(nil)
		time.Sleep(3 * time.Minute)
		w.want(RunPaused, 1, 1)
		if _, alerts := w.got(RunFailed); alerts != 100 {
			w.Errorf("got %d failures, want 100", alerts)
		}
	})
}

func TestRetryAfterHoldsForEveryProcess(t *testing.T) {
	inBubble(t, func(w *world) {
		w.answerWith(status(429, "Retry-After", "300"))
		began := time.Now()
		_ = w.start().pause("r").close()
		w.answerWith(nil)
		w.start()
		time.Sleep(time.Hour)
		if after := w.want(RunPaused, 1, 1)[0].at.Sub(began); after != 300*time.Second || len(w.attempts()) != 2 {
			w.Errorf("it came after %v, in %d attempts", after, len(w.attempts()))
		}
	})
}

func TestAMessageThatIsRefusedStopsNoOtherEvent(t *testing.T) {
	inBubble(t, func(w *world) {
		w.answerWith(status(400))
		w.start().pause("p").fail("f")
		time.Sleep(5 * time.Minute)
		for _, d := range w.attempts() {
			if d.Type == RunFailed {
				return
			}
		}
		w.Error("only the pause was ever tried")
	})
}

func TestAFailureRateIsJudgedOverItsWindowAndAcrossProcesses(t *testing.T) {
	inBubble(t, func(w *world) {
		w.config.Events = []Event{ToolFailing}
		runs := 0
		attempts := func(n int, err error) {
			for range n {
				runs++
				w.must(w.start().run(charging(belay.Read, err), fmt.Sprint(runs), belay.StatusSucceeded).close())
			}
		}
		broken := &failure.Error{Class: failure.Permanent, Message: "no such ledger"}
		attempts(9, broken) // Too few.
		time.Sleep(6 * time.Minute)
		attempts(6, nil)
		attempts(20, &failure.Error{Class: failure.InvalidRequest, Message: "the model's own mistake"})
		attempts(5, broken)
		w.want(ToolFailing, 0, 0)
		attempts(10, broken)
		a := w.want(ToolFailing, 1, 1)[0].Data.Alerts[0]
		if a.Tool != "charge" || a.Attempts != 12 || a.Failures != 6 || !strings.Contains(a.Reason, "no such ledger") {
			w.Errorf("got %+v", a)
		}
		time.Sleep(quietFor)
		attempts(10, broken)
		w.want(ToolFailing, 2, 2)

		w.must(w.start().pause("p").fail("f").close())
		if got := len(w.attempts()); got != 2 {
			w.Errorf("got %d messages, some of events that were not asked for", got)
		}
	})
}

func TestEachWebhookOnAStoreHearsOfAPause(t *testing.T) {
	inBubble(t, func(w *world) {
		w.start().pause("r")
		w.config.URL += "-other"
		w.start()
		time.Sleep(time.Minute)
		synctest.Wait()
		w.want(RunPaused, 2, 2)
	})
}
