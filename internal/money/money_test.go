package money_test

import (
	"math"
	"testing"

	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/model"
)

func TestEachKindOfTokenHasItsPrice(t *testing.T) {
	usage := model.Usage{InputTokens: 1000, CachedTokens: 600, CacheWriteTokens: 300, OutputTokens: 50, ReasoningTokens: 40}
	for _, test := range []struct {
		usage model.Usage
		price model.Price
		want  float64
	}{
		{usage, model.Price{Input: 3, Cached: 0.3, CacheWrite: 3.75, Output: 15}, 0.002355},
		{usage, model.Price{Input: 3, Output: 15}, 0.00375},
		{usage, model.Price{Input: 3, Cached: model.Free, CacheWrite: model.Free}, 0.0003},
		{model.Usage{InputTokens: 10, CachedTokens: 99, OutputTokens: -5}, model.Price{Input: 3, Cached: 1, Output: 15}, 0.00001},
		{model.Usage{InputTokens: 1}, model.Price{Input: 0.0001}, 1e-9},
	} {
		if got := money.Of(test.usage, &test.price).Float(); got != test.want {
			t.Errorf("%+v at %+v: got %v, want %v", test.usage, test.price, got, test.want)
		}
	}
}

func TestSumsNeitherDriftNorOverflow(t *testing.T) {
	var sum money.Sum
	for range 1_000_000 {
		sum.Add(money.Charge{Amount: money.From(0.1)})
	}
	if got := *sum.Report().Spent; got != 100_000 {
		t.Errorf("a million tenths are %v", got)
	}
	huge := money.Of(model.Usage{OutputTokens: math.MaxInt}, &model.Price{Output: 1e9})
	if total := huge.Plus(huge).Plus(huge); total <= money.From(1e9) {
		t.Errorf("the total is %v", total)
	}
}

func TestAmountsAreNeverRoundedToNothing(t *testing.T) {
	for amount, want := range map[float64]string{0: "0", 1e-9: "0.000000001", 0.00041234: "0.000412", 0.3: "0.30", 0.125: "0.125", 0.9999: "1.00", 1234.567: "1234.57"} {
		if got := money.From(amount).String(); got != want {
			t.Errorf("%v: got %s, want %s", amount, got, want)
		}
	}
}

func TestTheMostTokensOfARequest(t *testing.T) {
	for _, test := range []struct {
		extent        money.Extent
		price         model.Price
		input, output int
		bounded       bool
	}{
		{money.Extent{Input: 9, Output: 5, Answers: 3}, model.Price{Input: 1}, 9, 15, true},
		{money.Extent{Input: 9}, model.Price{Input: 1}, 9, 131_072, true},
		{money.Extent{Input: 9, Output: 5}, model.Price{Input: 1, MaxInputTokens: 7, MaxOutputTokens: 4}, 7, 4, true},
		{money.Extent{Input: 9, Output: 5, Unseen: "a file"}, model.Price{Input: 1, MaxInputTokens: 99}, 99, 5, true},
		{money.Extent{Input: 9, Output: 5, Unseen: "a file"}, model.Price{Input: 1}, 0, 5, false},
	} {
		if got, bounded := test.extent.Most(&test.price); got.InputTokens != test.input || got.OutputTokens != test.output || bounded != test.bounded {
			t.Errorf("%+v at %+v: got %+v, %v", test.extent, test.price, got, bounded)
		}
	}
}
