package browsertest

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
)

// seedSteps makes a flow of n reads, of which the 4,321st fails once.
func seedSteps(ctx context.Context, rt *belay.Runtime, runID string, n int) {
	agent, failed := &belay.Agent{Name: "reconcile", Retry: belay.Retry{Base: time.Millisecond}, Limits: belay.Limits{Turns: n}}, false
	_, _ = rt.RunFlow(ctx, agent, belay.Input{RunID: runID}, func(ctx context.Context, f *belay.Flow) (_ string, err error) {
		for i := 1; i <= n && err == nil; i++ {
			_, err = belay.Do(ctx, f, belay.Task{Name: "match", Effect: belay.Read}, map[string]int{"line": i}, func(context.Context, map[string]int) (string, error) {
				if i == 4321 && !failed {
					failed = true
					return "", &failure.Error{Class: failure.Transient, Message: "the ledger is busy"}
				}
				return fmt.Sprintf("entry %d.", i), nil
			})
		}
		return "matched", err
	})
}

func TestARunOf5000StepsDrawsOnlyWhatIsInView(t *testing.T) {
	s := newSite(t, &site{})
	s.seed(func(ctx context.Context, rt *belay.Runtime) { seedSteps(ctx, rt, "long", 5000) })
	b := open(t, s.url+"/#/runs/long")
	b.sees(".chart", "5,000 steps")
	b.sees(".detail", "4321", "the ledger is busy")
	t.Logf("drawn %s ms after the navigation began", b.eval(`Math.round(performance.now())`))

	b.tabTo("Steps")
	b.press(kb.End, kb.ArrowUp)
	b.sees(".detail", "entry 5000.")
	b.press(kb.Home)
	b.sees(".detail", "entry 1.")
	b.eval(`document.querySelector(".tree").scrollTop = document.querySelector(".rows").offsetHeight / 2`)
	b.sees(".tree", `{"line":2505}`)
	if n, _ := strconv.Atoi(b.eval(`document.querySelectorAll("*").length`)); n > 1000 {
		t.Errorf("the document has %d elements", n)
	}

	b.click("label", "Trouble only")
	b.sees(".chart", "1 of 5,000 steps", "retry")
	b.click("label", "Trouble only")
	b.click("#find", "")
	b.press("entry 777.")
	b.sees(".chart", "1 of 5,000 steps", `{"line":777}`)
}

func TestAnHoursPauseLeavesRoomForTheWork(t *testing.T) {
	b := open(t, newSite(t, &site{}).url)
	got := b.eval(`import("./inspector/scale.js").then(({scaleOf}) => {
		const hour = 3600000;
		const {x} = scaleOf([{from: 0, to: 100, kind: "work"}, {from: 100, to: hour, kind: "person"}, {from: hour, to: hour + 100, kind: "work"}], 0);
		return [0, 50, 100, hour, hour + 100].map((time) => Math.round(100 * x(time)));
	})`)
	if want := "0,21,42,58,100"; got != want {
		t.Errorf("got the percentages %s, want %s", got, want)
	}
}

func TestRunsAreFilteredAndPagedByTheURL(t *testing.T) {
	s := newSite(t, &site{})
	s.seed(func(ctx context.Context, rt *belay.Runtime) {
		for i := range 52 {
			seedSteps(ctx, rt, fmt.Sprintf("day-%02d", i), 1)
		}
		seedDoubt(ctx, rt)
	})
	b := open(t, s.url)
	b.sees("table", "payout-1", "day-51")
	b.click("#agent", "")
	b.press("reconcile", kb.Enter)
	b.sees("table", "day-02")
	b.lacks("table", "payout-1")
	b.click("a", "Older")
	b.sees("table", "day-00")
	b.reload()
	b.sees("table", "day-01")
	b.lacks("table", "day-02")
	b.click("a", "Paused")
	b.sees("main", "No runs match")

	b.visit("#/runs?status=done")
	b.sees(".alarm", "is not a status")
	b.visit("#/runs/absent")
	b.sees("main", "not in the store")
}

func TestThePageOutlivesItsServer(t *testing.T) {
	s := newSite(t, &site{policy: "approve: true"})
	s.start("r")
	b := open(t, s.url+"/#/runs/r")
	b.sees(status, "paused")
	s.stop()
	b.sees(".alarm", "keeps trying")
	b.click("button", "Approve")
	b.click("button", "Approve the call")
	b.sees(".confirm", "cannot be reached")

	s.serve(strings.TrimPrefix(s.url, "http://"))
	b.click("button", "Approve the call")
	b.sees(status, "succeeded")
	b.lacks("main", "keeps trying")
	s.wantCharges(1)
}
