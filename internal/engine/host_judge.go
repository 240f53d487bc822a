package engine

import (
	"cmp"
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/transcript"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/model"
)

// This file applies the turn rules to the turns of an exchange.

func (r *HostedRun) rules() turn.Rules {
	return turn.ClientRules(r.agent, r.host.Extras, func(name string) *belaytype.Tool {
		if r.wrapped(name) != nil {
			return r.clientTool(state.Step{Tool: name})
		}
		return cmp.Or(r.host.Declared[name], r.OwnTool(name), new(belaytype.Tool))
	})
}

func (q *Request) rules() turn.Rules {
	rules := q.HostedRun.rules()
	rules.Models = q.Models
	return rules
}

// demoted returns the models that have used up their corrections in the exchange, before one of its turns.
func (q *Request) demoted(id string) []string {
	if q.Models < 2 {
		return nil
	}
	return q.progressBefore(id, q.rules()).Demoted()
}

// finished returns a turn with only the calls that have a result.
func (r *HostedRun) finished(id string) state.Turn {
	t := r.Turn(id)
	t.Calls = slices.DeleteFunc(t.Calls, func(call state.Step) bool { return call.Result == nil })
	return t
}

// progressBefore returns the counts of an exchange as they stood before one of its turns.
func (r *HostedRun) progressBefore(last string, rules turn.Rules) *turn.Progress {
	progress := new(turn.Progress)
	for id := r.Step(last).Exchange; id != "" && id != last; id = r.NextTurn(id) {
		t := r.finished(id)
		progress.Judge(t, rules)
		progress.Remember(t, rules)
	}
	return progress
}

// judge fails the try if the turn rules allow no turn after this one. Otherwise it returns what the
// model is to be told before its next turn, if anything.
func (q *Request) judge(id string) (note string, err error) {
	rules, t := q.rules(), q.finished(id)
	progress := q.progressBefore(id, rules)
	outcome := progress.Judge(t, rules)
	stands := outcome.Verdict != "" && View(q.HostedRun, func(run *state.Run) bool {
		// If the run had already failed when the request came, the request begins the next try.
		beginsTry := run.Status == event.StatusFailed && t.Done() < run.Stopped && run.Stopped < q.arrived
		return turn.VerdictStands(t, run) && !beginsTry
	})
	if stands {
		return "", &step.Failure{Step: id, Reason: outcome.Verdict, Final: turn.StopReason(t) != ""}
	}
	if outcome.GaveWay != "" {
		if err := q.warn(outcome.GaveWay); err != nil {
			return "", err
		}
	}
	q.learn(q.ctx, q.agent, outcome.Recoveries)
	for i, call := range t.Calls {
		if result := *call.Result; result.Reported && result.Outcome == event.Correction {
			result.Lesson = q.recall(q.ctx, q.agent, call, result.Text)
			t.Calls[i].Result = &result
		}
	}
	return transcript.Advice(progress, t, outcome, rules), nil
}

// vetPrompt runs the input guardrails on the prompt of a first turn.
func (q *Request) vetPrompt(first state.Step) error {
	if first.Place.Prompt == "" || first.Attempts > 0 {
		return nil
	}
	reason, err := turn.VetPrompt(q.ctx, q.agent, q.Prompt)
	if reason != "" {
		return &step.Failure{Step: first.ID, Reason: q.x.ErrorText(reason), Final: true}
	}
	return err
}

// vetsAnswers reports whether a final answer may be rejected.
func (h *Host) vetsAnswers() bool {
	return h.Extras.Required || h.Extras.MustCall || h.Extras.NonAnswers || len(h.Agent.OutputGuardrails)+len(h.Agent.Output) > 0
}

// ReviewFinal reports whether a final answer may be served. If it is withheld, the request goes on to
// the next turn, before which the model is told why.
func (q *Request) ReviewFinal(t state.Turn) (bool, error) {
	id := t.Answer.ID
	if t.Vetting.Result == nil {
		if !q.host.vetsAnswers() || t.Answer.Served > 0 || !t.Final() {
			return true, nil
		}
		rules := q.rules()
		answer := turn.Answer{Text: outputOf(q.agent, t), Asked: []string{q.Prompt}, CutOff: t.Answer.Result.Answer.Finish == model.Truncated}
		if !q.NoCalls {
			answer.Tools = q.Tools
		}
		rejection, err := q.progressBefore(id, rules).VetAnswer(q.ctx, q.agent, answer, rules)
		if rejection == nil {
			return err == nil, err
		}
		if err := q.x.Finish(q.ctx, state.VettingID(id), rejection); err != nil {
			return false, err
		}
	}
	if t.Answer.Withheld {
		return false, nil
	}
	return false, q.log.Commit(&event.Event{Type: event.Withheld, Step: id, Reason: q.Turn(id).Vetting.Result.Text})
}
