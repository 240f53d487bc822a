package upkeep

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/schema"
)

// A run that has been shown something of another may have repeated it anywhere: in a model's answer,
// in a later call, in its output. So such a run cannot be cleaned, and is forgotten whole.

// withCopies returns some targets and the runs that hold copies of them, or of one of those, less the ones
// that are done. If one of these must stay, it returns only that one, as the blocker.
func (c *catalog) withCopies(ctx context.Context, targets []target, done func(id string) bool) (group []target, blocker *target, err error) {
	// A link leads back to the run by which this one was found.
	type link struct {
		target
		from *link
	}
	queue := lists.Map(targets, func(t target) *link { return &link{target: t} })
	for seen := map[string]bool{}; len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		if seen[next.ID] || done(next.ID) {
			continue
		}
		if blocker = next.blocker; next.obstacle != nil {
			blocker = &next.target
		}
		if blocker != nil {
			for on := next.from; on != nil; on = on.from { // Or each run of a long session would walk the rest of it.
				on.blocker = blocker
			}
			return nil, blocker, nil
		}
		seen[next.ID], group = true, append(group, next.target)
		holders, err := c.holdersOf(ctx, next.listing)
		if err != nil {
			return nil, nil, err
		}
		for _, holder := range holders {
			queue = append(queue, &link{holder, next})
		}
	}
	return group, nil, nil
}

func (c *catalog) holdersOf(ctx context.Context, e *listing) (holders []target, err error) {
	reserved := len(e.Values)+len(c.valuesOf[e.Nonce]) > 0
	if reserved || e.stone != nil {
		if err := c.surveyOnce(ctx); err != nil {
			return nil, err
		}
	}
	for _, id := range slices.Concat(e.rewinds, c.byNonce[e.Nonce]) {
		other, err := c.lookUp(ctx, id)
		if err != nil {
			return nil, err
		}
		if other.exists() {
			holders = append(holders, target{other, fmt.Sprintf("it shares its history with run %q through a rewind", e.ID)})
		}
	}
	if reserved {
		holders = append(holders, c.takersOf(e)...)
	}
	next, err := c.nextInSession(ctx, e)
	if next != nil {
		holders = append(holders, target{next, fmt.Sprintf("its session has given it the history or the state of run %q", e.ID)})
	}
	return holders, err
}

// nextInSession returns the first later run that the session has passed anything on to, or nil.
func (c *catalog) nextInSession(ctx context.Context, e *listing) (*listing, error) {
	if e.Session == "" {
		return e.nextPruned, nil // It may have repeated something in a write, of which its reservation has a copy.
	}
	s, err := c.series(ctx, e.Session)
	place, listed := s.place[e.ID]
	if err != nil || !listed {
		return nil, err
	}
	at := place + 1
	if s.aloneFrom <= at && at < s.aloneTo {
		at = s.aloneTo
	}
	defer func() { s.aloneFrom, s.aloneTo = place+1, at }()
	for ; at < len(s.runs); at++ {
		if next, err := c.lookUp(ctx, s.runs[at]); err != nil || !next.standsAlone {
			return next, err
		}
	}
	return nil, nil
}

// taking is a call that was given the result of an earlier one. The result is a digest.
type taking struct{ run, result string }

// takersOf returns the runs that have come upon one of a run's reservations, and kept something of it.
func (c *catalog) takersOf(e *listing) (takers []target) {
	for _, value := range e.Values {
		for _, t := range c.takings[value] {
			// A value that was freed has had a result from more than one run.
			anothers := slices.ContainsFunc(c.values[value], func(r engine.Reservation) bool {
				return r.Result != nil && !e.made(r) && schema.Digest(r.Result.Text) == t.result
			})
			if !anothers {
				takers = append(takers, target{c.runs[t.run], fmt.Sprintf("it has taken a result of run %q through once_by", e.ID)})
			}
		}
	}
	for _, id := range c.namedBy[e.ID] {
		if other := c.runs[id]; other.scope == e.scope || e.startLost {
			takers = append(takers, target{other, fmt.Sprintf("it has been told of a write of run %q through once_by", e.ID)})
		}
	}
	return takers
}

// runNamed finds the run in what the engine says of another's reservation.
var runNamed = regexp.MustCompile(`step \S+ of run ("(?:[^"\\]|\\.)*")`)

// noteCopies adds to the catalog what an event has taken from a reservation.
func (c *catalog) noteCopies(run *state.Run, e *event.Event) {
	if e.Intent != nil && e.Intent.Once != "" { // Only this shows whose a damaged reservation is.
		c.noteValue(run.Start.Nonce, e.Intent.Once)
	}
	var told string
	var values []string
	switch r := e.Result; {
	case e.Hold != nil:
		told = e.Hold.Reason
	case r == nil || r.Code == event.Erased:
	case r.Once != "" && r.Outcome == event.Skipped:
		told, values = r.Warning, []string{r.Once}
	case r.Once != "":
		told = r.Text
	case r.Outcome == event.Skipped && !r.Repeat && r.Earlier == "" && run.Start.Scope == "":
		values = engine.MayBeReservedIn(run.Step(e.Step))
	}
	for _, value := range values {
		if _, reserved := c.values[value]; reserved {
			c.takings[value] = append(c.takings[value], taking{run.ID, schema.Digest(e.Result.Text)})
		}
	}
	if match := runNamed.FindStringSubmatch(told); match != nil {
		id, _ := strconv.Unquote(match[1])
		c.namedBy[id] = append(c.namedBy[id], run.ID)
	}
}
