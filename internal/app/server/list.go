package server

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/search"
)

const (
	defaultPage, maxPage = 50, 500
	// A page ends early once it has taken pagePatience.
	pagePatience = 2 * time.Second
)

// Statuses are those by which runs can be listed.
var Statuses = []belay.Status{belay.StatusRunning, belay.StatusPaused, belay.StatusSucceeded, belay.StatusFailed, belay.StatusCancelled}

// listing is a request for a page of runs.
type listing = search.Query

func readListing(r *http.Request) (listing, error) {
	var l listing
	var limit, cursor, metadata string
	err := parameters{"search": &l.Text, "status": &l.Status, "agent": &l.Label, "scope": &l.Scope, "session": &l.Session,
		"metadata": &metadata, "limit": &limit, "cursor": &cursor}.read(r)
	if err = cmp.Or(err, checkFilter("agent", l.Label), checkFilter("scope", l.Scope), checkFilter("session", l.Session)); err != nil {
		return l, err
	}
	if err := l.Validate(); err != nil {
		return l, badRequestf("%v", err)
	}
	l.Scope = cmp.Or(access.From(r.Context()).Scope, l.Scope)
	if l.Status != "" && !slices.Contains(Statuses, belay.Status(l.Status)) {
		return l, badRequestf("%.40q is not a status; write running, paused, succeeded, failed or cancelled", l.Status)
	}
	if metadata != "" {
		key, value, paired := strings.Cut(metadata, "=")
		if !paired || key == "" {
			return l, badRequestf("metadata must be a key and its value, as in metadata=order=1001")
		}
		l.Metadata = map[string]string{key: value}
	}
	if l.Limit, err = strconv.Atoi(cmp.Or(limit, strconv.Itoa(defaultPage))); err != nil || l.Limit < 1 || l.Limit > maxPage {
		return l, badRequestf("limit must be a number from 1 to %d", maxPage)
	}
	if cursor != "" {
		if l.Before, err = strconv.ParseInt(cursor, 10, 64); err != nil || l.Before < 1 {
			return l, badRequestf(`cursor must be the "next" of an earlier page`)
		}
	}
	return l, nil
}

// walk visits the runs of one page, and returns the cursor of the next if there is one.
func (a *API) walk(ctx context.Context, l listing, visit func(engine.Candidate) (full bool, err error)) (next string, err error) {
	left, full := l.Limit, false
	l.Limit++ // One more run shows whether there is a next page.
	var deadline time.Time
	for run, err := range (*engine.Engine)(a.Runtime).Search(ctx, l) {
		if err != nil {
			return "", err
		}
		if full {
			return next, nil
		}
		deadline = cmp.Or(deadline, time.Now().Add(pagePatience))
		if run.Matches {
			left--
			if full, err = visit(run); err != nil {
				return "", err
			}
		}
		next, full = strconv.FormatInt(run.Head.Serial, 10), full || left == 0 || time.Now().After(deadline)
	}
	return "", nil
}

type page struct {
	Runs []belay.RunSummary `json:"runs"`
	// Next is the cursor of the next page, if there is one.
	Next string `json:"next,omitempty"`
}

func (a *API) list(w http.ResponseWriter, r *http.Request) error {
	runs, err := readListing(r)
	if err != nil {
		return err
	}
	p := page{Runs: []belay.RunSummary{}}
	p.Next, err = a.walk(r.Context(), runs, func(run engine.Candidate) (bool, error) {
		row := run.Summary()
		row.Created, row.Updated, row.Wake = row.Created.UTC(), row.Updated.UTC(), row.Wake.UTC()
		p.Runs = append(p.Runs, row)
		return false, nil
	})
	return reply(w, p, err)
}
