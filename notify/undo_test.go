package notify

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/route"
)

// calling returns an agent that calls its one tool.
func calling(tool *belay.Tool) *belay.Agent {
	agent := charging(belay.Write, nil)
	agent.Tools[0], agent.Models[0] = tool, belaytest.Turns(belaytest.Call(tool.Name, "{}"), belaytest.Say("done"))
	return agent
}

func TestOfTheWaitsOnlyAQuestionAlerts(t *testing.T) {
	inBubble(t, func(w *world) {
		p := w.start()
		for id, wait := range map[string]route.Wait{
			"sleep":  {Kind: route.Sleep, Duration: day},
			"signal": {Kind: route.Signal, Name: "paid"},
			"ask":    {Kind: route.Ask, Question: "Which size?", Timeout: day},
		} {
			p.run(calling(belay.WaitTool("wait", "", wait)), id, belay.StatusPaused)
		}
		w.must(p.close())
		a := w.wantOnce()
		if a.Reason != "Which size?" || a.Until.IsZero() || !slices.Equal(a.Commands, []string{"belay answer ask 1.0 ANSWER", "belay deny ask 1.0"}) {
			w.Errorf("got %+v", a)
		}
	})
}

func TestEachQuestionOfOneCallAlerts(t *testing.T) {
	inBubble(t, func(w *world) {
		agent := calling(belay.NewTool("book", "", belay.Read, func(context.Context, struct{}) (string, error) { return "", &route.Question{Text: "Sure?"} }))
		p := w.start().run(agent, "r", belay.StatusPaused)
		time.Sleep(time.Hour)
		w.must(p.Answer(w.Context(), "r", "1.0", "yes"))
		p.run(agent, "r", belay.StatusPaused)
		time.Sleep(time.Hour)
		w.want(RunPaused, 2, 2)
	})
}

func TestARunThatFailsAndUndoesItselfIsAnnounced(t *testing.T) {
	inBubble(t, func(w *world) {
		agent := charging(belay.Write, belay.Stop(errors.New("out of stock")))
		agent.OnFailure = belay.FailureUndo
		w.must(w.start().run(agent, "r", belay.StatusCancelled).close())
		g := w.want(RunFailed, 1, 1)[0].Data
		if a := g.Alerts[0]; !a.Undoing || !strings.Contains(a.Reason, "out of stock") || !slices.Equal(a.Commands, []string{"belay show r"}) ||
			headline(RunFailed, g) != "Belay: a run failed, and is being undone" {
			w.Errorf("got %+v", a)
		}
	})
}

func TestAnUndoThatNeedsAPersonSaysWhatTheDecisionsMean(t *testing.T) {
	for name, c := range map[string]struct {
		fault       error
		before      belay.Status
		step, words string
	}{
		"a write without an undo": {nil, belay.StatusSucceeded, "1.0.undo", "the write still stands"},
		"a write in doubt":        {errors.New("the line went dead"), belay.StatusPaused, "1.0", "It is not sent again"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				agent := charging(belay.Write, c.fault)
				w.must(w.silent().run(agent, "r", c.before).Undo(w.Context(), "r"))
				w.silent().run(agent, "r", belay.StatusPaused)
				if a := w.wantOnce(); a.Step != c.step || !a.Undoing || !strings.Contains(subject(a), c.words) {
					w.Errorf("got %+v, said as %q", a, subject(a))
				}
				w.want(RunFailed, 0, 0)
			})
		})
	}
}
