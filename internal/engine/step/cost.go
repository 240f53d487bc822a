package step

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/model"
)

// This file earmarks the most that a model request can cost before it is sent, and then notes what it has cost.

// meter is what a target needs for that, if its model has a price.
type meter struct {
	price  *model.Price
	extent func(*state.Step) money.Extent
}

func (x *Executor) meterOf(m model.Model, price *model.Price, prompt Prompt, route *string) *meter {
	return &meter{price, func(step *state.Step) money.Extent {
		return money.Measure(prompt.edited(m, step, x.editsFor(*route, step.RepairsFor(*route))))
	}}
}

// purse admits a run's requests one at a time, so that no two count on the same money.
type purse struct {
	admitting chan struct{}
	// flying counts the requests that have an earmark and no outcome. Each signals landed when it ends.
	flying atomic.Int32
	landed chan struct{}
}

// earmark commits the most that the attempt can cost, if its model has a price. It fails with a
// [*Failure] if that could take the run past its limit. Otherwise the caller must call [attempt.land].
func (a *attempt) earmark(ctx context.Context) error {
	m, limit := a.target.meter, a.spec.CostLimit
	if m == nil && limit == 0 {
		return nil
	}
	quote := turn.Quote{Route: a.target.id}
	if m != nil {
		quote.Price, quote.Extent = m.price, m.extent(a.step)
	}
	if reason := quote.Unbounded(); reason != "" && limit > 0 {
		return &Failure{Reason: reason}
	}

	a.purse.CompareAndSwap(nil, &purse{admitting: make(chan struct{}, 1), landed: make(chan struct{}, 1)})
	p := a.purse.Load()
	select {
	case p.admitting <- struct{}{}:
		defer func() { <-p.admitting }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if limit > 0 {
		if err := a.awaitRoom(ctx, p, quote); err != nil {
			return err
		}
	}
	charge := quote.Extent.Earmark(m.price)
	if err := a.Log.Commit(&event.Event{Type: event.Earmarked, Step: a.step.ID, Earmark: &event.Earmark{Route: a.target.id, Charge: charge}}); err != nil {
		return err
	}
	p.flying.Add(1)
	a.record.Cost = &charge
	return nil
}

// awaitRoom waits for the requests in flight before it refuses one, since most cost far less than their earmarks.
func (a *attempt) awaitRoom(ctx context.Context, p *purse, quote turn.Quote) error {
	for {
		alone := p.flying.Load() == 0
		account := View(a.Log, func(run *state.Run) money.Sum { return run.Costs.Sum })
		switch reason := turn.OverBudget(account, a.spec.CostLimit, quote); {
		case reason == "":
			return context.Cause(ctx)
		case alone:
			return &Failure{Reason: reason}
		}
		select {
		case <-p.landed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// land tells those who wait for room that the attempt is over, and its outcome committed if it has one.
func (a *attempt) land() {
	if a.record.Cost == nil {
		return
	}
	p := a.purse.Load()
	p.flying.Add(-1)
	select {
	case p.landed <- struct{}{}:
	default:
	}
}

// chargeAnswer notes the cost of an attempt that has succeeded, and warns if its provider has exceeded the earmark.
func (a *attempt) chargeAnswer(answer *model.Answer) error {
	charge := a.record.Cost
	if charge == nil {
		return nil
	}
	charge.Amount = money.Of(answer.Usage, a.target.meter.price)
	charge.Partial = isUnreported(answer.Usage, !isEmpty(answer))
	charge.Recovery = View(a.Log, func(run *state.Run) bool { return run.ForRecovery(a.step.ID) })
	if a.noteFree(); a.spec.CostLimit == 0 || charge.Amount <= charge.AtMost {
		return nil
	}
	return a.Log.Commit(&event.Event{Type: event.Warned, Reason: fmt.Sprintf("step %s cost %v, which is more than the %v that was reckoned with, "+
		"so limits.cost may not hold; check max_input_tokens and max_output_tokens in the price of %s, and that it heeds token limits",
		a.step.ID, charge.Amount, charge.AtMost, a.target.id)})
}

// chargeFailure notes the cost of an attempt that has failed.
func (a *attempt) chargeFailure(fault *failure.Error) {
	charge := a.record.Cost
	if charge == nil {
		return
	}
	if usage := a.record.Usage; usage != nil {
		// A provider goes on writing for a while after it was last heard, and reports its output only at the end.
		whole := fault.Status >= http.StatusBadRequest || fault.Class == failure.Refused || fault.Rule == emptyAnswer ||
			fault.Class == failure.ContextOverflow || fault.BadOutput && fault.Rule != repeating
		charge.Amount, charge.Partial = money.Of(*usage, a.target.meter.price), !whole || isUnreported(*usage, false)
	} else {
		charge.Partial = !a.isUnbilled(fault)
	}
	a.noteFree()
}

// noteFree knows the cost of a model that charges nothing, whatever it has reported.
func (a *attempt) noteFree() {
	if charge := a.record.Cost; charge.AtMost == 0 && !charge.Unbounded {
		charge.Partial = false
	}
}

func isUnreported(usage model.Usage, hasOutput bool) bool {
	return usage.InputTokens <= 0 || hasOutput && usage.OutputTokens <= 0
}

// isUnbilled reports whether a request never reached its provider, or was turned away by it. A proxy's
// 502 or 504 is neither, since the provider may have finished an answer that nobody waited for.
func (a *attempt) isUnbilled(fault *failure.Error) bool {
	const overloaded = 529
	switch fault.Status {
	case http.StatusInternalServerError, http.StatusServiceUnavailable, overloaded:
		return fault.NotRun || !a.target.hosted
	}
	return fault.NotRun && fault.Status/100 != 2
}
