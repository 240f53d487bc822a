package turn

import (
	"fmt"
	"strings"

	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/model"
)

// Quote is a request that is about to be sent to a model.
type Quote struct {
	Route string
	// Price is nil if the model has none.
	Price  *model.Price
	Extent money.Extent
}

// Unbounded returns why the request may not be sent under any limit on cost, or "" if its cost has a bound.
func (q Quote) Unbounded() string {
	const cannot = "limits.cost cannot be kept, because "
	if q.Price == nil {
		return fmt.Sprintf(cannot+"model %s has no price; give it one, under client_models.prices if a gateway's client has named it", q.Route)
	}
	if _, bounded := q.Extent.Most(q.Price); !bounded {
		return fmt.Sprintf(cannot+"the request to %s has %s, whose tokens cannot be counted in advance; "+
			"set max_input_tokens in the model's price, usually to its context window", q.Route, q.Extent.Unseen)
	}
	return ""
}

// OverBudget returns why a request whose cost has a bound may not be sent, or "" if the run stays
// within its limit whatever that request, and all others of unknown cost, turn out to cost.
func OverBudget(account money.Sum, limit money.Amount, q Quote) string {
	if account.Unbounded > 0 {
		return "limits.cost cannot be kept, because the run has made requests without it whose cost is not known; " +
			"go on without that limit, or start a new run"
	}
	most := q.Extent.Earmark(q.Price).AtMost
	if account.Spent.Amount.Plus(account.Held).Plus(most) <= limit {
		return ""
	}
	var reason strings.Builder
	fmt.Fprintf(&reason, "the next request to %s could cost up to %v, and the run's limit is %v", q.Route, most, limit)
	if spent := account.Spent.Amount; spent > 0 {
		fmt.Fprintf(&reason, "; it has spent %v", spent)
	}
	if account.Held > 0 {
		fmt.Fprintf(&reason, "; requests that were cut off, or whose usage was not reported, may have cost another %v", account.Held)
	}
	reason.WriteString("; raise limits.cost to go on")
	if tokens, _ := q.Extent.Most(q.Price); q.Extent.Output == 0 && q.Price.Output > 0 {
		fmt.Fprintf(&reason, ", or give the request a token limit, without which its answer counts as %d tokens", tokens.OutputTokens)
	}
	return reason.String()
}
