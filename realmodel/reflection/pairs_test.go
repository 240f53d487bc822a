package main

import (
	"math"
	"testing"
)

func TestMcNemarIsTheTailOfAFairCoin(t *testing.T) {
	t.Parallel()
	for p, want := range map[pairs]float64{
		{both: 9}:                            1,
		{onlyMode: 4, onlyBase: 4}:           1,
		{onlyMode: 6, neither: 50}:           2.0 / 64,
		{onlyMode: 1, onlyBase: 9}:           2 * (1 + 10.0) / 1024,
		{onlyMode: 12, onlyBase: 2, both: 7}: 2 * (1 + 14 + 91.0) / 16384,
	} {
		if got := p.mcNemar(); math.Abs(got-want) > 1e-12 {
			t.Errorf("%+v: p is %v, want %v", p, got, want)
		}
	}
}

// The test adds up the chances of all results whose interval holds the true difference.
func TestTheIntervalHoldsTheTruth95TimesIn100(t *testing.T) {
	t.Parallel()
	const cases = 88
	// part is one count's factor in a multinomial probability.
	part := func(count int, chance float64) float64 {
		return math.Pow(chance, float64(count)) / math.Gamma(float64(count+1))
	}
	for _, truth := range []struct{ win, loss float64 }{{0.1, 0.1}, {0.2, 0.05}, {0.05, 0.3}, {0.4, 0.3}, {0.15, 0.02}} {
		covered := 0.0
		for won := range cases + 1 {
			for lost := range cases + 1 - won {
				p := pairs{onlyMode: won, onlyBase: lost, both: cases - won - lost}
				if low, high := p.interval(); low <= truth.win-truth.loss && truth.win-truth.loss <= high {
					covered += math.Gamma(cases+1) * part(won, truth.win) * part(lost, truth.loss) * part(p.both, 1-truth.win-truth.loss)
				}
			}
		}
		if covered < 0.94 || covered > 0.97 {
			t.Errorf("%+v: the interval holds the truth with a chance of %.3f", truth, covered)
		}
	}
}
