package server

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

const defaultPage, maxPage = 50, 500

// parameters maps each name that a query may have to where its value goes.
type parameters map[string]*string

func (p parameters) read(r *http.Request) error {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return badRequestf("the query is malformed: %v", err)
	}
	for name, given := range values {
		switch {
		case len(given) > 1:
			return badRequestf("the parameter %.40q appears twice", name)
		case p[name] == nil:
			return badRequestf("unknown parameter %.40q; this request takes %s", name, listNames(p))
		}
		*p[name] = given[0]
	}
	return nil
}

var statuses = []belay.Status{belay.StatusRunning, belay.StatusPaused, belay.StatusSucceeded, belay.StatusFailed, belay.StatusCancelled}

// readListing reads a request for a page of runs.
func readListing(r *http.Request) (journal.Query, error) {
	query := journal.Query{Kind: step.RunKind}
	var limit, cursor string
	err := parameters{"status": &query.Status, "agent": &query.Label, "limit": &limit, "cursor": &cursor}.read(r)
	if err = cmp.Or(err, checkAgent(query.Label)); err != nil {
		return query, err
	}
	if query.Status != "" && !slices.Contains(statuses, belay.Status(query.Status)) {
		return query, badRequestf("%.40q is not a status; write running, paused, succeeded, failed or cancelled", query.Status)
	}
	if query.Limit, err = strconv.Atoi(cmp.Or(limit, strconv.Itoa(defaultPage))); err != nil || query.Limit < 1 || query.Limit > maxPage {
		return query, badRequestf("limit must be a number from 1 to %d", maxPage)
	}
	if cursor != "" {
		if query.Before, err = strconv.ParseInt(cursor, 10, 64); err != nil || query.Before < 1 {
			return query, badRequestf(`cursor must be the "next" of an earlier page`)
		}
	}
	return query, nil
}

// checkAgent checks the name that runs are filtered by, if there is one.
func checkAgent(name string) error {
	if name == "" {
		return nil
	}
	return checkID("agent", &name)
}

// cursorAfter returns the cursor of the page that follows a run.
func cursorAfter(head journal.Head) string { return strconv.FormatInt(head.Serial, 10) }

// takeRunID checks the id in a request's path. If the path has none, it moves the
// query's run_id there.
func takeRunID(r *http.Request) error {
	id := r.PathValue("id")
	if id == "" {
		values, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil || len(values["run_id"]) != 1 {
			return badRequestf("name one run, as in ?run_id=invoice-17, with its id escaped")
		}
		id = values.Get("run_id")
		values.Del("run_id")
		rest := *r.URL
		rest.RawQuery = values.Encode()
		r.URL = &rest
		r.SetPathValue("id", id)
	}
	return checkID("the run's id", &id)
}
