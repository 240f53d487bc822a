package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

const (
	defaultPage, maxPage = 50, 500
	// A page ends early once it has taken pagePatience.
	pagePatience = 2 * time.Second
)

var statuses = []belay.Status{belay.StatusRunning, belay.StatusPaused, belay.StatusSucceeded, belay.StatusFailed, belay.StatusCancelled}

// listing is a request for a page of runs.
type listing struct {
	journal.Query
	// These are in a run's first record, where the store cannot search.
	scope, metadataKey, metadataValue string
}

func readListing(r *http.Request) (listing, error) {
	l := listing{Query: journal.Query{Kind: step.RunKind}}
	var limit, cursor, metadata string
	err := parameters{"status": &l.Status, "agent": &l.Label, "scope": &l.scope, "metadata": &metadata, "limit": &limit, "cursor": &cursor}.read(r)
	if err = cmp.Or(err, checkFilter("agent", l.Label), checkFilter("scope", l.scope)); err != nil {
		return l, err
	}
	l.scope = cmp.Or(access.From(r.Context()).Scope, l.scope)
	if l.Status != "" && !slices.Contains(statuses, belay.Status(l.Status)) {
		return l, badRequestf("%.40q is not a status; write running, paused, succeeded, failed or cancelled", l.Status)
	}
	var paired bool
	if l.metadataKey, l.metadataValue, paired = strings.Cut(metadata, "="); metadata != "" && (!paired || l.metadataKey == "") {
		return l, badRequestf("metadata must be a key and its value, as in metadata=order=1001")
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

// matches reports whether a run has the scope and the metadata that are asked for. One whose start
// cannot be read has neither.
func (l listing) matches(ctx context.Context, store journal.Store, runID string) (bool, error) {
	if l.scope == "" && l.metadataKey == "" {
		return true, nil
	}
	start, err := step.ReadStart(ctx, store, runID)
	if ctx.Err() != nil || errors.Is(err, journal.ErrUnavailable) {
		return false, cmp.Or(err, ctx.Err())
	}
	value, has := start.Metadata[l.metadataKey]
	return err == nil && (l.scope == "" || start.Scope == l.scope) && (l.metadataKey == "" || has && value == l.metadataValue), nil
}

// walk visits the runs of one page, and returns the cursor of the next if there is one.
func (a *API) walk(ctx context.Context, l listing, visit func(journal.Head) (full bool, err error)) (next string, err error) {
	query, left := l.Query, l.Limit
	query.Limit++
	var deadline time.Time
	for full := false; ; {
		heads, err := a.Store.List(ctx, query)
		if err != nil {
			return "", err
		}
		deadline = cmp.Or(deadline, time.Now().Add(pagePatience))
		for _, head := range heads {
			if full {
				return strconv.FormatInt(query.Before, 10), nil
			}
			matches, err := l.matches(ctx, a.Store, head.Log.Name)
			if matches {
				left--
				full, err = visit(head)
			}
			if err != nil {
				return "", err
			}
			query.Before, full = head.Serial, full || left == 0 || time.Now().After(deadline)
		}
		if len(heads) < query.Limit {
			return "", nil
		}
		query.Limit = maxPage
	}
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
	p.Next, err = a.walk(r.Context(), runs, func(h journal.Head) (bool, error) {
		p.Runs = append(p.Runs, belay.RunSummary{
			RunID: h.Log.Name, Agent: h.Label, Status: belay.Status(h.Status), Created: h.Created.UTC(), Updated: h.Updated.UTC(), Wake: h.Wake.UTC()})
		return false, nil
	})
	if err == nil {
		writeJSON(w, http.StatusOK, p)
	}
	return err
}
