package event

import "github.com/belay/belay/internal/money"

// Earmarked is committed before a request to a model that has a price. If the request's end is never
// recorded, as after a crash, this event shows that it may have been paid for.
const Earmarked Type = "earmarked"

// Earmark holds the most that an attempt can cost.
type Earmark struct {
	Route  string       `json:"route"`
	Charge money.Charge `json:"charge"`
}

// MayBeBilled reports whether a model request has reached its provider, for all that is known.
func (a *Attempt) MayBeBilled() bool { return a.Failure == nil || !a.Failure.NotRun || a.Usage != nil }
