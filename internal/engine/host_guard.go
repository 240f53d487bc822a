package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/transcript"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
)

// This file guards effects. A request that is not equal to an earlier one gets a new answer, and that
// answer may ask again for a write that the run has already made.

// guarded reports whether repeats of a tool's calls matter.
func guarded(tool *belaytype.Tool) bool {
	return isCompared(tool) && tool.OnRepeat != belaytype.RepeatRun
}

// unshown reports whether a call is a write of another exchange that the request's history lacks.
func (q *Request) unshown(run *state.Run, write state.Step) bool {
	id := state.TurnOf(write.ID)
	return (write.IsLeftOver() || !q.Shown[id] && run.Step(id).Exchange != q.exchange) && write.Wrote()
}

// leftOver reports whether an unshown write belongs only to exchanges that are adrift: its own, and
// those that have been given its result. One from before a rewind has no exchange of its own, and is
// left over even if the start is unknown. The caller holds placing.
func (q *Request) leftOver(run *state.Run, write state.Step) bool {
	return isUntaken(run, write) || (q.Start != "" || write.IsLeftOver()) && q.adrift(run, run.Step(state.TurnOf(write.ID)).Exchange) &&
		!slices.ContainsFunc(run.Gateway.Told[write.Signature], func(exchange string) bool { return exchange == q.exchange || !q.adrift(run, exchange) })
}

// isUntaken reports whether a write is from before a rewind, and no call has got its result since.
func isUntaken(run *state.Run, write state.Step) bool {
	return write.IsLeftOver() && !run.IsTaken(write.ID)
}

// noteOf returns what tells the model of those of some writes whose tools the request offers.
func (q *Request) noteOf(writes []state.Step) string {
	return transcript.EarlierWrites(slices.DeleteFunc(writes, func(write state.Step) bool { return !q.offers(write.Tool) }))
}

// leftOvers returns the request's left-over writes, oldest first. The caller holds placing.
func (q *Request) leftOvers() []state.Step {
	writes := View(q.HostedRun, func(run *state.Run) (writes []state.Step) {
		for _, id := range run.Gateway.Writes {
			if write := run.Step(id); q.unshown(run, write) && q.leftOver(run, write) {
				writes = append(writes, write)
			}
		}
		return writes
	})
	return slices.DeleteFunc(writes, func(write state.Step) bool { return !guarded(q.toolOf(write)) })
}

// MayStream reports whether the answer's text can go to the client as it is written. A client cannot
// take back the text of an answer that is then withheld. So it cannot if final answers are vetted, or
// if the model is likely to repeat a write.
func (q *Request) MayStream() bool {
	q.placing.Lock()
	defer q.placing.Unlock()
	if q.SkippedTurn || q.host.vetsAnswers() || View(q.HostedRun, q.repeatsTask) {
		return false
	}
	return len(q.Tools) == 0 || !slices.ContainsFunc(q.leftOvers(), func(write state.Step) bool { return q.offers(write.Tool) })
}

// repeatsTask reports whether the request is likely to be for a task that has been done. That is so if an
// equal request has led to a declared write in another exchange. With an unknown start, nothing shows a
// retry whose prompt has changed, so it is also assumed once any write has had to be kept back.
func (q *Request) repeatsTask(run *state.Run) bool {
	g, opening := run.Gateway, run.Step(q.exchange).Place
	if g.Exchanges[q.exchange].NewWork || len(q.Tools) == 0 {
		return false
	}
	return q.Start == "" && len(g.Told) > 0 || slices.ContainsFunc(g.ByHistory[opening.History], func(id string) bool {
		turn := run.Step(id)
		return turn.Place.Setup == opening.Setup && g.Exchanges[turn.Exchange].NewWork
	})
}

// told reports whether the exchange has already been given an earlier write's result for an equal call.
func (q *Request) told(signature string) bool {
	return View(q.HostedRun, func(run *state.Run) bool { return slices.Contains(run.Gateway.Told[signature], q.exchange) })
}

// equalWrite returns the latest write of other work that a call may be repeating by accident, or a
// step that has not begun. A left-over write always counts. Some retries cannot be seen, though, so any
// other unshown write counts too if the tool is declared, the start is unknown, an exchange is in
// trouble, or the request may be a resend. That ends once this exchange has been handed a declared write.
func (q *Request) equalWrite(call state.Step, signature string, declared bool) state.Step {
	q.placing.Lock()
	defer q.placing.Unlock()
	return View(q.HostedRun, func(run *state.Run) state.Step {
		equal := run.Gateway.EqualWrites[signature]
		if len(equal) == 0 {
			return state.Step{}
		}
		wary := declared || q.Start == ""
		for exchange := range run.Gateway.Unanswered {
			wary = wary || exchange != q.exchange && q.inTrouble(run, exchange)
		}
		// A call that has been handed out in vain shows nothing, and may have been made elsewhere since.
		newWork := run.Gateway.Exchanges[q.exchange].NewWork && call.Served == 0
		for _, id := range slices.Backward(equal) {
			write := run.Step(id)
			if q.unshown(run, write) && !isUntaken(run, write) && (q.leftOver(run, write) || !newWork && (wary || q.mayResend(run, write))) {
				return write
			}
		}
		return state.Step{}
	})
}

// mayResend reports whether the request's exchange may have been opened by a client that lost an answer
// of a write's exchange, or could not reach a gateway, and asked again. Belay sees no failure in either
// case. The write's exchange must have had the same history. It must also have been replayed from an
// earlier start, or else have calls out for an equal request.
func (q *Request) mayResend(run *state.Run, write state.Step) bool {
	g, opening, exchange := run.Gateway, run.Step(q.exchange).Place, run.Step(state.TurnOf(write.ID)).Exchange
	callsOut := g.Current[exchange] != "" && !g.Unanswered[exchange]
	return !q.Forced && slices.ContainsFunc(slices.Concat(g.ByHistory[opening.History], g.ByPrompts[q.prompts]), func(id string) bool {
		turn := run.Step(id)
		return turn.Exchange == exchange && (g.Exchanges[exchange].Inherited || callsOut && turn.Place.Setup == opening.Setup)
	})
}

// guard keeps back each call of a turn that may repeat a write, by giving it the earlier result or
// by holding it for a person.
func (q *Request) guard(t state.Turn) error {
	var errs []error
	q.behind = map[string]string{}
	for _, call := range t.Calls {
		if call.Result != nil || !guarded(q.toolOf(call)) {
			continue
		}
		settled, err := q.meetLeftOver(call.ID)
		if !settled {
			err = q.guardCall(t, call.ID)
		}
		errs = append(errs, err)
	}
	return firstStop(errs)
}

func (q *Request) guardCall(t state.Turn, id string) error {
	call := q.Step(id)
	signature := state.SignatureOf(call)
	declared := q.declared(call.Tool) || View(q.HostedRun, func(run *state.Run) bool { return run.HasBrought(call.Tool) })
	// Of two equal calls in one answer, the second does not insist: the model has not been told yet.
	var earlier state.Step
	for _, twin := range q.Turn(t.Answer.ID).Calls {
		if twin.Result != nil && twin.Result.Earlier != "" && state.SignatureOf(twin) == signature {
			earlier = q.Step(twin.Result.Earlier)
		}
	}
	insists := q.told(signature)
	for !insists && call.Result == nil && !call.MayHaveRun() {
		if earlier = q.equalWrite(call, signature, declared); !earlier.MayHaveRun() {
			break
		}
		// A check may be able to settle the earlier write. If not, a person must.
		if err := cmp.Or(q.awaitReport(earlier), firstStop([]error{q.advance(earlier.ID, nil, "")})); err != nil {
			return err
		}
		switch now := q.Step(earlier.ID); {
		case !now.MayHaveRun():
		case now.Hold == nil && now.Claim != nil && q.comesBack(call): // Its check or its key is in the client.
			q.behind[id] = now.ID
			return nil
		default:
			return step.ErrPaused
		}
	}

	defer q.Lock(id)()
	if call = q.Step(id); call.Result != nil || call.MayHaveRun() || call.InFlight {
		return nil
	}
	tool, world := q.toolOf(call), &decide.World{OnceDone: earlier.Begun()}
	var standIn *event.Result
	if earlier.Begun() {
		standIn = madeForOtherWork(earlier)
	} else if !call.Approved && call.Served == 0 {
		standIn = q.repeated(t, call)
		if world.Repeats = standIn != nil; len(tool.OnceBy) == 0 && (declared || q.host.OnDiverge == DivergeAsk) {
			world.Diverges = divergence(call.Arguments.Text, q.diverges(call, signature, insists))
		}
	}
	switch d, kept := decide.KeepBack(&call, &decide.Policy{AskOnRepeat: tool.OnRepeat == belaytype.RepeatAsk}, world); {
	case !kept:
		return nil
	case d.Action == event.Skip:
		return q.x.Finish(q.ctx, id, standIn)
	default:
		d.Hold.Fixed = d.Hold.Fixed || call.Hold == nil // The program has yet to show that it would take other arguments.
		return q.x.Hold(call, *d.Hold)
	}
}

// madeForOtherWork returns the result of a call that equals a finished write of another exchange.
func madeForOtherWork(earlier state.Step) *event.Result {
	if earlier.IsLeftOver() {
		return madeBeforeRewind(earlier)
	}
	result := step.Skipped(earlier.Result)
	result.Earlier, result.Warning = earlier.ID, fmt.Sprintf("it was not run, because step %s has made an equal call for other work; "+
		"set on_repeat: run on the tool if each job must make its own", earlier.ID)
	return result
}

// releaseBehind gives the result of a write that has been settled to the calls that were served to settle it.
func (r *HostedRun) releaseBehind(write state.Step) error {
	if write.Result == nil || !write.Wrote() {
		return nil
	}
	for id, ahead := range View(r, func(run *state.Run) map[string]string { return maps.Clone(run.Gateway.Behind) }) {
		if ahead == write.ID && r.Step(id).Result == nil {
			if err := r.x.Finish(r.ctx, id, madeForOtherWork(write)); err != nil {
				return err
			}
		}
	}
	return nil
}

// diverges returns the earlier write because of which a call needs approval, or a step that has not
// begun. That is a left-over write of the same tool, or the equal write that the model insists on.
func (q *Request) diverges(call state.Step, signature string, insists bool) state.Step {
	q.placing.Lock()
	defer q.placing.Unlock()
	// If the prompt changes at every start, the approved call itself is never asked for again. So its
	// approval also covers an equal call.
	if View(q.HostedRun, func(run *state.Run) bool {
		return run.Gateway.Trusted[q.Start] || run.Gateway.Approved[signature]
	}) {
		return state.Step{}
	}
	if insists {
		return View(q.HostedRun, func(run *state.Run) state.Step { return run.Step(run.Gateway.EqualWrites[signature][0]) })
	}
	for _, write := range slices.Backward(q.leftOvers()) {
		if write.Tool == call.Tool {
			return write
		}
	}
	return state.Step{}
}

// repeated returns the result for a write that the request's own history has already made since the
// user last spoke. It returns nil for any other call.
func (q *Request) repeated(t state.Turn, call state.Step) *event.Result {
	tool, comesBack := new(*q.toolOf(call)), q.comesBack(call)
	history := &state.History{Turns: append(slices.Clip(q.Recent), t.Answer.ID), LostTrack: t.Answer.Attempts > 0 || q.SkippedTurn}
	// Most tools that nobody has declared are reads or shells, whose calls may well be repeated. Inside
	// the client, such a repeat is suspect only if the model may have lost track of what it did.
	if tool.Undeclared = !q.declared(call.Tool); !guarded(tool) || tool.Undeclared && (!comesBack && !history.LostTrack || q.told(state.SignatureOf(call))) {
		return nil
	}
	intent := event.Intent{Signature: signature(q.x.Nonce, tool.Name, turn.NewCall(call, tool, q.x.Unseal)), After: call.Asked}
	earlier := View(q.HostedRun, func(run *state.Run) *event.Result {
		if write := run.Repeated(call, intent, repeatsOf(tool), history); write != nil {
			return write.Result
		}
		return nil
	})
	switch {
	case earlier == nil:
		return nil
	case earlier.Route == event.InClient && !comesBack: // What the agent reported may be an error.
		result := turn.Correction(event.NotRunAgain+" was already made, and may have had its effect. The agent reported: %s", earlier.Text)
		result.Invented = true
		return result
	}
	return skipped(earlier)
}

// skipped is [step.Skipped] for a result that only a model will read.
func skipped(earlier *event.Result) *event.Result {
	result := step.Skipped(earlier)
	result.Text, result.Spots = mask.Cut(result.Text, event.MaxResult), nil
	return result
}

// divergence returns the [step.Spec.Diverges] of a call with these arguments, which may repeat the
// other step. It is empty if that has not begun.
func divergence(arguments string, other state.Step) string {
	if !other.Begun() {
		return ""
	}
	return fmt.Sprintf("it may repeat a write of an earlier attempt: this call has the arguments %s, and step %s had %s",
		mask.Cut(arguments, maxQuoted/2), other.ID, mask.Cut(other.Arguments.Text, maxQuoted/2))
}
