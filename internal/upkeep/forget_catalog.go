package upkeep

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

// member is what a plan keeps of a run.
type member struct {
	ID      string `json:"id"`
	Nonce   string `json:"nonce"`
	Session string `json:"session,omitempty"`
	// Values names the logs of the once_by values whose writes the run has made.
	Values []string `json:"values,omitempty"`
}

// listing is what the catalog knows of a run id.
type listing struct {
	member
	// head is that of the run's log. Its length is zero if there is none.
	head journal.Head
	// stone is nil unless the run has been pruned.
	stone *tombstone
	// scope and session are digests, since a tombstone has no more.
	scope, session string
	// startLost is set if damage hides the run's scope, and standsAlone if it has been given nothing by its session.
	startLost, standsAlone bool
	// rewinds names the runs that it was rewound from and to.
	rewinds []string
	// nextPruned is the run of its session that was pruned after it. It is known once the store has been surveyed.
	nextPruned *listing
	// obstacle is why the run must stay, if it must. blocker is a run with an obstacle that is known to hold a copy of it.
	obstacle error
	blocker  *target
}

func (e *listing) exists() bool { return e.head.Length > 0 || e.stone != nil }

// catalog knows what holds copies of what. It reads all reservations, but all runs only if it has to.
type catalog struct {
	*Keeper
	// asOf is when the reservations were read, by the store's clock.
	asOf time.Time
	runs map[string]*listing
	// sessions holds the runs of each session that has been read.
	sessions map[string]*series
	// values holds the reservations of each once_by value, and valuesOf the values whose
	// reservations name a run, by its id and by its nonce.
	values   map[string][]engine.Reservation
	valuesOf map[string][]string

	// The rest is complete only once the store has been surveyed.
	surveyed bool
	byNonce  map[string][]string
	// takings holds the calls that were given a result, by its once_by value. namedBy holds the
	// runs that a reservation has held up or warned, by the id of its run.
	takings map[string][]taking
	namedBy map[string][]string
}

func (k *Keeper) newCatalog(ctx context.Context, now time.Time) (*catalog, error) {
	c := &catalog{Keeper: k, asOf: now, runs: map[string]*listing{}, sessions: map[string]*series{}, values: map[string][]engine.Reservation{},
		valuesOf: map[string][]string{}, byNonce: map[string][]string{}, takings: map[string][]taking{}, namedBy: map[string][]string{}}
	for value, err := range readLogs[engine.Reservation](ctx, k, journal.Query{Kind: engine.ReservationKind}) {
		if err != nil {
			return nil, err
		}
		c.values[value.Log.Name] = value.records
		for _, r := range value.records {
			for _, key := range []string{r.Run, r.Nonce, r.TakenBy} {
				c.noteValue(key, value.Log.Name)
			}
		}
	}
	return c, nil
}

func (c *catalog) noteValue(key, value string) {
	if known := c.valuesOf[key]; key != "" && (len(known) == 0 || known[len(known)-1] != value) {
		c.valuesOf[key] = append(known, value)
	}
}

// touchedBy names the values whose reservations may hold something of a run.
func (c *catalog) touchedBy(e *listing) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.valuesOf[e.ID], c.valuesOf[e.Nonce]))))
}

// hasReserved reports whether a run has a reservation. An export may have brought that without the run.
func (c *catalog) hasReserved(runID string) bool {
	return slices.ContainsFunc(c.valuesOf[runID], func(value string) bool {
		return slices.ContainsFunc(c.values[value], func(r engine.Reservation) bool { return r.Run == runID })
	})
}

// lookUp returns a listing for any id, whether or not the store has such a run.
func (c *catalog) lookUp(ctx context.Context, id string) (*listing, error) {
	if e := c.runs[id]; e != nil {
		return e, nil
	}
	e := &listing{member: member{ID: id}}
	c.runs[id] = e
	return e, c.read(ctx, e)
}

// remember returns the listing of a run in a plan, of which the store may have little left.
func (c *catalog) remember(ctx context.Context, m member) (*listing, error) {
	e, err := c.lookUp(ctx, m.ID)
	e.Nonce, e.Session, e.Values = cmp.Or(e.Nonce, m.Nonce), cmp.Or(e.Session, m.Session), append(e.Values, m.Values...)
	return e, err
}

func (c *catalog) read(ctx context.Context, e *listing) (err error) {
	switch stone, length, err := step.ReadLast[tombstone](ctx, c.store, step.TombstoneOf(e.ID)); {
	case errors.Is(err, journal.ErrDamaged):
		e.stone = new(tombstone)
	case err != nil:
		return err
	case length > 0:
		e.stone = &stone
		e.Nonce, e.scope, e.session = e.stone.Nonce, e.stone.Scope, e.stone.Session
	}
	if e.head, err = c.store.Head(ctx, step.LogOf(e.ID)); err == nil {
		err = c.readRun(ctx, e)
	}
	if err != nil && !errors.Is(err, journal.ErrNotFound) {
		return err
	}
	if e.Nonce != "" {
		c.byNonce[e.Nonce] = append(c.byNonce[e.Nonce], e.ID)
	}
	for _, value := range c.touchedBy(e) {
		if slices.ContainsFunc(c.values[value], func(r engine.Reservation) bool { return r.Result != nil && e.made(r) }) {
			e.Values = append(e.Values, value)
		}
	}
	return nil
}

// made reports whether a reservation is the run's, or came to it through a rewind.
func (e *listing) made(r engine.Reservation) bool {
	return r.Run == e.ID || r.Nonce == e.Nonce && r.Nonce != ""
}

func (c *catalog) readRun(ctx context.Context, e *listing) (err error) {
	run, events, unread := c.fold(ctx, e.ID)
	if unread != nil && !errors.Is(unread, journal.ErrDamaged) {
		return unread
	}
	start := run.Start
	if e.startLost = run.Length == 0; e.startLost {
		if start.Session, err = c.sessionOf(ctx, e.ID); err != nil {
			return err
		}
	}
	e.Nonce, e.Session, e.scope, e.session = start.Nonce, start.Session, digestOf(start.Scope), digestOf(start.Session)
	e.standsAlone = start.Door == event.Flow && start.State == nil
	e.rewinds = append(e.rewinds, rewindsOf(run)...)
	for _, ev := range events {
		c.noteCopies(run, ev)
	}
	e.obstacle = cmp.Or(checkEnded(e.head), c.checkSettled(ctx, e.head, run, unread))
	return nil
}

// fold reads a run as far as it can be read.
func (k *Keeper) fold(ctx context.Context, runID string) (run *state.Run, events []*event.Event, err error) {
	run = state.New(runID)
	err = step.Read(ctx, k.store, run, func(_ *state.Run, e *event.Event) { events = append(events, e) })
	return run, events, err
}

// survey reads every run and tombstone that is new to the catalog, or has changed.
func (c *catalog) survey(ctx context.Context) error {
	newer := map[string]*listing{} // by session
	for _, kind := range []string{step.RunKind, tombstoneKind} {
		for head, err := range c.Heads(ctx, journal.Query{Kind: kind}) {
			if e := c.runs[head.Log.Name]; err == nil && e == nil {
				_, err = c.lookUp(ctx, head.Log.Name)
			} else if err == nil && kind == step.RunKind && e.head.Length != head.Length {
				err = c.read(ctx, e)
			}
			if err != nil {
				return err
			}
			if e := c.runs[head.Log.Name]; kind == tombstoneKind && e.session != "" {
				e.nextPruned, newer[e.session] = newer[e.session], e
			}
		}
	}
	c.surveyed = true
	return nil
}

func (c *catalog) surveyOnce(ctx context.Context) error {
	if c.surveyed {
		return nil
	}
	return c.survey(ctx)
}

// all returns every run, pruned or not, oldest first.
func (c *catalog) all(ctx context.Context) ([]*listing, error) {
	err := c.surveyOnce(ctx)
	all := slices.DeleteFunc(slices.Collect(maps.Values(c.runs)), func(e *listing) bool { return !e.exists() })
	slices.SortFunc(all, func(a, b *listing) int {
		return cmp.Or(cmp.Compare(a.head.Serial, b.head.Serial), cmp.Compare(a.ID, b.ID))
	})
	return all, err
}

// inSession returns a session's runs, those that have been pruned first.
func (c *catalog) inSession(ctx context.Context, session string) (found []*listing, err error) {
	var ids []string
	for pruned, err := range readLogs[tombstone](ctx, c.Keeper, journal.Query{Kind: tombstoneKind}) {
		if err != nil {
			return nil, err
		}
		if stones := pruned.records; len(stones) > 0 && stones[len(stones)-1].Session == digestOf(session) {
			ids = append(ids, pruned.Log.Name)
		}
	}
	s, err := c.series(ctx, session)
	if err != nil {
		return nil, err
	}
	for _, id := range append(ids, s.runs...) {
		e, err := c.lookUp(ctx, id)
		if err != nil {
			return nil, err
		}
		found = append(found, e)
	}
	return found, nil
}

// series is the runs of a session, oldest first, with the place of each.
type series struct {
	runs  []string
	place map[string]int
	// runs[aloneFrom:aloneTo] were last found to stand alone, and need not be gone through again.
	aloneFrom, aloneTo int
}

func (c *catalog) series(ctx context.Context, session string) (*series, error) {
	if s := c.sessions[session]; s != nil {
		return s, nil
	}
	runs, err := c.sessionRuns(ctx, session)
	s := &series{runs: runs, place: map[string]int{}}
	for i, id := range runs {
		s.place[id] = i
	}
	c.sessions[session] = s
	return s, err
}
