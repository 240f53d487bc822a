package spans

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/model"
)

// spend adds the tokens of an answer or of a failed attempt to the span's total.
func (s *Span) spend(usage model.Usage) {
	if usage == (model.Usage{}) {
		return
	}
	s.usage = s.usage.Plus(usage)
	s.span.SetAttributes(inputTokens.Int(s.usage.InputTokens), outputTokens.Int(s.usage.OutputTokens))
	for _, part := range []attribute.KeyValue{cacheRead.Int(s.usage.CachedTokens), cacheWrite.Int(s.usage.CacheWriteTokens), reasoning.Int(s.usage.ReasoningTokens)} {
		if part.Value.AsInt64() > 0 {
			s.span.SetAttributes(part)
		}
	}
}

// charge adds the cost of a model request's attempt to the span's total.
func (s *Span) charge(a *event.Attempt) {
	if a.Cost != nil {
		s.cost.Add(*a.Cost)
	} else if a.MayBeBilled() {
		s.cost.AddUnpriced(a.Failure != nil)
	}
}

// noteCost waits for the span's end, since a later attempt can make an amount unknown.
func (s *Span) noteCost() {
	if cost := s.cost.Report(); cost != nil {
		s.span.SetAttributes(costPartial.Bool(cost.Partial))
		s.setAmount(costSpent, cost.Spent)
		s.setAmount(costRecovery, cost.Recovery)
	}
}

// RunCost notes on a run's span what the run has cost so far. The cost may be nil.
func (s *Span) RunCost(cost *belaytype.Cost) {
	if s == nil || cost == nil {
		return
	}
	s.span.SetAttributes(runCostPartial.Bool(cost.Partial))
	s.setAmount(runCostSpent, cost.Spent)
	s.setAmount(runCostRecovery, cost.Recovery)
	s.setAmount(runCostSaved, cost.Saved)
}

// setAmount leaves out an amount that is unknown.
func (s *Span) setAmount(key attribute.Key, amount *float64) {
	if amount != nil {
		s.span.SetAttributes(key.Float64(*amount))
	}
}
