package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/search"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/storekit"
	"github.com/belay/belay/journal"
)

// A store that is a [journal.Searcher] answers for the runs that have an entry, which an owner
// commits when its run stops. Every other run is read: one that is at work, one that an earlier
// version wrote, one in a store without entries. The search then gives the store the entries that it
// has made. So an entry is only ever a shortcut, and the lack of one never hides a run.

const (
	// searchPage is how many runs the store is asked for at once.
	searchPage = 200
	// shortRun is a number of events.
	shortRun = 500
)

// Runs implements the method of belay.Runtime that has this name.
func (eng *Engine) Runs(ctx context.Context, filter belaytype.RunFilter) iter.Seq2[belaytype.RunSummary, error] {
	query := search.Query{Query: journal.Query{Status: string(filter.Status), Label: filter.Agent, DueBy: filter.DueBy},
		Text: filter.Search, Scope: filter.Scope, Session: filter.Session}
	if filter.MetadataKey != "" {
		query.Metadata = map[string]string{filter.MetadataKey: filter.MetadataValue}
	}
	return func(yield func(belaytype.RunSummary, error) bool) {
		for candidate, err := range eng.Search(ctx, query) {
			if (err != nil || candidate.Matches) && !yield(candidate.Summary(), err) {
				return
			}
		}
	}
}

// Candidate is a run that a search has looked at.
type Candidate struct {
	Head    journal.Head
	Matches bool

	brief      search.Brief
	unreadable string
}

// Summary returns the run's row in a list.
func (c Candidate) Summary() belaytype.RunSummary {
	return belaytype.RunSummary{RunID: c.Head.Log.Name, Agent: c.Head.Label, Status: belaytype.Status(c.Head.Status),
		Created: c.Head.Created, Updated: c.Head.Updated, Wake: c.Head.Wake,
		Prompt: c.brief.Prompt, Scope: c.brief.Scope, Session: c.brief.Session, Unreadable: c.unreadable}
}

// Search yields the runs that match, newest first. It also yields those that it has read in vain,
// so that its caller can stop a slow search and later go on from there. It ends after an error.
func (eng *Engine) Search(ctx context.Context, query search.Query) iter.Seq2[Candidate, error] {
	return func(yield func(Candidate, error) bool) {
		s := &runSearch{store: eng.store, searcher: search.Of(eng.store), query: query, terms: query.Terms(), tags: query.Tags()}
		defer s.index(ctx)
		if err := s.run(ctx, yield); err != nil {
			yield(Candidate{}, err)
		}
	}
}

type runSearch struct {
	store    journal.Store
	searcher journal.Searcher // nil if the store keeps no entries
	query    search.Query
	// terms begins with tags.
	terms, tags []string
	// made holds the entries that the store has yet to be given, and size counts their bytes.
	made []journal.Indexed
	size int
}

func (s *runSearch) run(ctx context.Context, yield func(Candidate, error) bool) error {
	if err := s.query.Validate(); err != nil {
		return err
	}
	page := s.query.Query
	page.Kind, page.Limit = step.RunKind, cmp.Or(page.Limit, searchPage)
	for ; ; page.Limit = searchPage {
		hits, err := s.hits(ctx, page)
		if err != nil {
			return err
		}
		for _, hit := range hits {
			candidate, err := s.judge(ctx, hit)
			if err != nil || !yield(candidate, nil) {
				return err
			}
			page.Before = hit.Head.Serial
		}
		if len(hits) < page.Limit {
			return nil
		}
	}
}

func (s *runSearch) hits(ctx context.Context, page journal.Query) ([]journal.Hit, error) {
	if s.searcher != nil {
		return s.searcher.Search(ctx, page, s.terms)
	}
	heads, err := s.store.List(ctx, page)
	return storekit.Unindexed(heads), err
}

// judge finds out whether a hit matches, and reads its run if the store could not tell.
func (s *runSearch) judge(ctx context.Context, hit journal.Hit) (Candidate, error) {
	c := Candidate{Head: hit.Head, Matches: true}
	if s.query.HeadsOnly && len(s.terms) == 0 || hit.Brief != "" && json.Unmarshal([]byte(hit.Brief), &c.brief) == nil {
		return c, nil
	}
	whole := s.readsWhole(hit.Head)
	run, err := s.read(ctx, hit.Head.Log, whole)
	entry := search.EntryOf(run)
	_ = json.Unmarshal([]byte(entry.Brief), &c.brief)
	switch {
	case errors.Is(err, journal.ErrNotFound), err == nil && run.Length == 0: // It was deleted meanwhile.
		c.Matches = false
	case err == nil:
		if c.Matches = entry.Matches(s.terms); whole && run.Length == hit.Head.Length {
			s.keep(ctx, journal.Indexed{Head: hit.Head, Entry: entry})
		}
	case ctx.Err() != nil, errors.Is(err, journal.ErrUnavailable),
		len(s.terms) > 0 && !errors.Is(err, journal.ErrDamaged) && !errors.Is(err, journal.ErrNewerFormat):
		return c, fmt.Errorf("read run %q: %w", run.ID, err)
	default: // The text may be in the part that can't be read. A scope, which keeps tenants apart, must be proved.
		c.Matches, c.unreadable = entry.Matches(s.tags), err.Error()
	}
	return c, nil
}

// readsWhole reports whether to read a run past its prompt. Only a text can stand anywhere in a run. But
// to make the entry of a short run that rests costs little more, and saves later lists from reading it.
func (s *runSearch) readsWhole(head journal.Head) bool {
	return len(s.terms) > len(s.tags) || s.searcher != nil && head.Status != string(event.StatusRunning) && head.Length <= shortRun
}

// read folds a whole run, or only as far as its prompt. After an error it returns what it has.
func (s *runSearch) read(ctx context.Context, log journal.Log, whole bool) (*state.Run, error) {
	run := state.New(log.Name)
	for record, err := range s.store.Read(ctx, log, 0) {
		var e event.Event
		if err == nil {
			err = event.Decode(record, &e)
		}
		if err == nil {
			err = run.Apply(&e)
		}
		if err != nil || !whole && (run.Start.Door != event.Gateway || e.Place != nil && e.Place.Message != "") {
			return run, err
		}
	}
	return run, nil
}

// keep gathers entries for the store. A run that is too large for one is read by every search.
func (s *runSearch) keep(ctx context.Context, made journal.Indexed) {
	if s.searcher == nil || made.Entry.Validate() != nil {
		return
	}
	if s.made, s.size = append(s.made, made), s.size+len(made.Entry.Text); len(s.made) == searchPage || s.size > 1<<20 {
		s.index(ctx)
	}
}

func (s *runSearch) index(ctx context.Context) {
	if len(s.made) > 0 {
		_ = s.searcher.Index(ctx, s.made) // If the store is read-only or full, the next search reads these runs again.
		s.made, s.size = nil, 0
	}
}
