package cli

import (
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/model"
)

// tokensOf words a count of tokens, with the parts that it has.
func tokensOf(u model.Usage) string {
	return join(" ", fmt.Sprint(u.InputTokens, " tokens in"), aside(join(", ", some(u.CachedTokens, "cached"), some(u.CacheWriteTokens, "written to the cache")))) +
		", " + join(" ", fmt.Sprint(u.OutputTokens, " out"), aside(some(u.ReasoningTokens, "reasoning")))
}

func aside(text string) string {
	if text == "" {
		return ""
	}
	return "(" + text + ")"
}

func amountOf(amount *float64) string {
	if amount == nil {
		return "unknown"
	}
	return money.From(*amount).String()
}

// spentOf words what was spent, and says so if there may be more.
func spentOf(cost *belay.Cost) string {
	if cost.Partial && cost.Spent != nil {
		return "at least " + amountOf(cost.Spent)
	}
	return amountOf(cost.Spent)
}

// costOf words the cost of a run or of many. It is empty if no model had a price.
func costOf(cost *belay.Cost) string {
	if cost == nil {
		return ""
	}
	var recovery, saved, unknown string
	if cost.Recovery != nil && *cost.Recovery > 0 {
		recovery = "of which " + amountOf(cost.Recovery) + " on recovery"
	}
	if cost.Saved != nil && *cost.Saved > 0 {
		saved = amountOf(cost.Saved) + " saved by replay"
	}
	if cost.Partial {
		unknown = plural(cost.UnknownAttempts, "attempt") + " not fully counted"
	}
	if cost.AtMost != nil {
		unknown += ", so at most " + amountOf(cost.AtMost)
	}
	return join("; ", join(", ", spentOf(cost), recovery), saved, unknown)
}
