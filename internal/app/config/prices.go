package config

import (
	"errors"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/model"
)

// priceSpec gives what a million tokens cost.
type priceSpec struct {
	written
	Input           amount   `key:"input,required"`
	Cached          amount   `key:"cached"`
	CacheWrite      amount   `key:"cache_write"`
	Output          amount   `key:"output,required"`
	MaxInputTokens  positive `key:"max_input_tokens"`
	MaxOutputTokens positive `key:"max_output_tokens"`
}

// amount is a sum of money, and budget is one above zero.
type (
	amount float64
	budget float64
)

func (a *amount) parse(text string) error {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if *a = amount(n); err != nil || (&model.Price{Input: n}).Validate() != nil {
		return errors.New("write what a million tokens cost as a number from 0 to a billion, such as 1.25, without a currency")
	}
	return nil
}

func (b *budget) parse(text string) error {
	if err := (*amount)(b).parse(text); err != nil || money.From(float64(*b)) == 0 {
		return errors.New("write a number above zero and up to a billion, such as 2.00, without a currency")
	}
	return nil
}

// price returns nil for a price that was left out.
func (p *priceSpec) price() *model.Price {
	if p == nil {
		return nil
	}
	optional := func(key string, a amount) float64 {
		if a == 0 && p.has(key) {
			return model.Free
		}
		return float64(a)
	}
	return &model.Price{Input: float64(p.Input), Output: float64(p.Output), Cached: optional("cached", p.Cached), CacheWrite: optional("cache_write", p.CacheWrite),
		MaxInputTokens: int(p.MaxInputTokens), MaxOutputTokens: int(p.MaxOutputTokens)}
}

// priceOf returns a model's price, and reports one that is missing at the model's own line.
func (b *builder) priceOf(spec *modelSpec) *model.Price {
	switch _, ownCaching := spec.Options["cache_control"]; {
	case spec.Price == nil && b.spec.Limits.Cost > 0:
		b.problems.add(spec.place, "limits.cost cannot be kept without this model's price; add price: {input: X, output: Y}, for a million tokens")
		return new(model.Price) // The agent's own check need not say it again.
	case spec.Price != nil && spec.Provider == "anthropic" && !ownCaching && !spec.Price.has("cache_write"):
		b.remarks.add(spec.at("price"), "Anthropic charges more for tokens that are written to its cache; add cache_write, or they count as plain input")
	}
	return spec.Price.price()
}

func (c clientModelsSpec) prices() map[string]model.Price {
	prices := map[string]model.Price{}
	for name, spec := range c.Prices {
		prices[name] = *spec.price()
	}
	return prices
}
