package model

import "errors"

// Usage counts tokens, in the same way for every provider.
type Usage struct {
	// InputTokens includes cached ones, and OutputTokens includes reasoning.
	InputTokens  int `json:"input_tokens"`
	OutputTokens int `json:"output_tokens"`
	// CachedTokens are those of InputTokens that were read from the provider's cache,
	// and CacheWriteTokens those that were written to it.
	CachedTokens     int `json:"cached_tokens,omitempty"`
	CacheWriteTokens int `json:"cache_write_tokens,omitempty"`
	// ReasoningTokens are those of OutputTokens that the model spent on thinking.
	ReasoningTokens int `json:"reasoning_tokens,omitempty"`
}

// Plus returns the sum of two counts.
func (u Usage) Plus(more Usage) Usage {
	return Usage{
		InputTokens:      u.InputTokens + more.InputTokens,
		OutputTokens:     u.OutputTokens + more.OutputTokens,
		CachedTokens:     u.CachedTokens + more.CachedTokens,
		CacheWriteTokens: u.CacheWriteTokens + more.CacheWriteTokens,
		ReasoningTokens:  u.ReasoningTokens + more.ReasoningTokens,
	}
}

// Price is what a million of a model's tokens cost. It has no currency, so give all
// prices and limits in the same one. Nine decimal places count.
type Price struct {
	// Input and Output are free if they are zero. Reasoning is paid for as output.
	Input, Output float64
	// Cached is for input that is read from the provider's cache, and CacheWrite for input that is
	// written to it. Each defaults to Input, and may be [Free].
	Cached, CacheWrite float64

	// MaxInputTokens is the most input that one request can be billed for, which is usually the
	// model's context window. A limit on cost needs it for a request whose size does not show, such
	// as one with a PDF, or with a tool that the provider runs.
	MaxInputTokens int
	// MaxOutputTokens is the most that the model can write in one answer. A limit on cost reckons
	// with it for a request that sets no token limit. The default is 131,072.
	MaxOutputTokens int
}

// Free sets a part of a [Price] to zero where 0 selects the default.
const Free = -1

// maxPrice is the most that a million tokens can cost.
const maxPrice = 1e9

// leastPrice is far below what any model asks for a million tokens, and above what any asks for one. A price
// for one token would make a limit on cost a million times too high.
const leastPrice = 0.001

// Validate reports what is wrong with a price. A nil price is valid.
func (p *Price) Validate() error {
	if p == nil {
		return nil
	}
	valid := func(amount float64) bool { return amount >= 0 && amount <= maxPrice } // NaN is neither.
	switch {
	case !valid(p.Input), !valid(p.Output), !valid(p.Cached) && p.Cached != Free, !valid(p.CacheWrite) && p.CacheWrite != Free:
		return errors.New("a price is out of range; give what a million tokens cost, from 0 to a billion")
	case p.Input > 0 && p.Input < leastPrice, p.Output > 0 && p.Output < leastPrice:
		return errors.New("a price is below 0.001, as if it were for one token; give what a million tokens cost")
	case p.MaxInputTokens < 0 || p.MaxOutputTokens < 0:
		return errors.New("the most tokens of a request can't be negative; leave that out of the price for its default")
	}
	return nil
}
