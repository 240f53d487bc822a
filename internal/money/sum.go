package money

import "github.com/belay/belay/belaytype"

// Charge is the cost of one attempt. It is stored in the journal.
type Charge struct {
	// Amount is the cost of the tokens that the provider has reported. Partial is set if there may
	// have been more.
	Amount  Amount `json:"amount,omitempty"`
	Partial bool   `json:"partial,omitempty"`
	// AtMost is what was earmarked for the attempt. Unbounded is set if no such amount could be named.
	AtMost    Amount `json:"at_most,omitempty"`
	Unbounded bool   `json:"unbounded,omitempty"`
	// Recovery is set if the attempt has failed, or an earlier failure has caused it.
	Recovery bool `json:"recovery,omitempty"`
}

// earmark counts as recovery, because an attempt whose end is never recorded has failed.
func earmark(atMost Amount, unbounded bool) Charge {
	return Charge{Partial: true, AtMost: atMost, Unbounded: unbounded, Recovery: true}
}

// Figure adds up the charges of some attempts.
type Figure struct {
	Amount Amount
	// Unknown counts the attempts whose cost is not all known.
	Unknown int
}

// Figure returns the figure of this one attempt.
func (c Charge) Figure() Figure {
	if c.Partial {
		return Figure{c.Amount, 1}
	}
	return Figure{Amount: c.Amount}
}

// Add counts more attempts.
func (f *Figure) Add(more Figure) {
	f.Amount, f.Unknown = f.Amount.Plus(more.Amount), f.Unknown+more.Unknown
}

// report never lets zero stand for an unknown amount.
func (f Figure) report() *float64 {
	if f.Amount == 0 && f.Unknown > 0 {
		return nil
	}
	return new(f.Amount.Float())
}

// Sum is the account of a step, a run, or many runs.
type Sum struct {
	Spent, Recovery, Saved Figure
	// Held is the most that the unknown costs can add to Spent, apart from those that Unbounded counts.
	Held      Amount
	Unbounded int32
	// Priced is set if any of the attempts had a price.
	Priced bool
}

// Add counts the charge of an attempt whose model has a price.
func (s *Sum) Add(c Charge) {
	s.Priced = true
	s.add(c)
}

// AddUnpriced counts an attempt whose model has no price.
func (s *Sum) AddUnpriced(recovery bool) {
	s.add(Charge{Partial: true, Unbounded: true, Recovery: recovery})
}

func (s *Sum) add(c Charge) {
	if s.Spent.Add(c.Figure()); c.Recovery {
		s.Recovery.Add(c.Figure())
	}
	if c.Partial && c.Unbounded {
		s.Unbounded++
	} else if c.Partial {
		s.Held = s.Held.Plus(max(c.AtMost-c.Amount, 0))
	}
}

// Settle puts the charge of an attempt in place of its earmark, which must have been added.
func (s *Sum) Settle(c Charge) {
	s.Spent.Unknown--
	s.Recovery.Unknown--
	if s.Held -= min(c.AtMost, s.Held); c.Unbounded {
		s.Unbounded--
	}
	s.Add(c)
}

// Report returns the sum as users see it, or nil if no attempt had a price.
func (s Sum) Report() *belaytype.Cost {
	if !s.Priced {
		return nil
	}
	cost := &belaytype.Cost{Spent: s.Spent.report(), Recovery: s.Recovery.report(), Saved: s.Saved.report(),
		Partial: s.Spent.Unknown > 0, UnknownAttempts: s.Spent.Unknown}
	if cost.Partial && s.Unbounded == 0 {
		cost.AtMost = new(s.Spent.Amount.Plus(s.Held).Float())
	}
	return cost
}

// Report returns the charge as users see it. It returns nil for a nil charge.
func (c *Charge) Report() *belaytype.Cost {
	if c == nil {
		return nil
	}
	var sum Sum
	sum.Add(*c)
	return sum.Report()
}
