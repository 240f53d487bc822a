package main

import "math"

// pairs counts the cases by which of two modes recovered them. Only the cases on which
// the modes disagree say which is better.
type pairs struct{ both, onlyMode, onlyBase, neither int }

func (p *pairs) add(mode, base bool) {
	switch {
	case mode && base:
		p.both++
	case mode:
		p.onlyMode++
	case base:
		p.onlyBase++
	default:
		p.neither++
	}
}

func (p pairs) cases() float64 { return float64(p.both + p.onlyMode + p.onlyBase + p.neither) }

// difference returns the mode's rate of recovery less the base's.
func (p pairs) difference() float64 { return float64(p.onlyMode-p.onlyBase) / p.cases() }

// interval returns the 95% confidence interval of the difference by the method of Bonett and Price.
// That adds one case to each side of the disagreement, which keeps the interval honest for small counts.
func (p pairs) interval() (low, high float64) {
	const z = 1.959964
	n := p.cases() + 2
	won, lost := float64(p.onlyMode+1)/n, float64(p.onlyBase+1)/n
	centre := won - lost
	margin := z * math.Sqrt((won+lost-centre*centre)/n)
	return max(centre-margin, -1), min(centre+margin, 1)
}

// mcNemar returns the two-sided p-value of McNemar's exact test. It is the chance of a split at least
// this uneven, if a fair coin decided each case on which the modes disagree.
func (p pairs) mcNemar() float64 {
	n := p.onlyMode + p.onlyBase
	tail, term := 0.0, math.Pow(0.5, float64(n))
	for k := range min(p.onlyMode, p.onlyBase) + 1 {
		tail += term
		term *= float64(n-k) / float64(k+1)
	}
	return min(2*tail, 1)
}
