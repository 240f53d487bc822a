package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/journal"
)

const (
	// A page of the inbox ends early once it has taken inboxPatience, or holds
	// inboxBytes of text.
	inboxPatience = 2 * time.Second
	inboxBytes    = 4 << 20
	// What waits in a run is remembered for inboxRuns runs, if it has at most
	// inboxRunBytes of text.
	inboxRuns, inboxRunBytes = 4096, 8 << 10
)

// inboxItem is a call that waits for a person.
type inboxItem struct {
	RunID   string       `json:"run_id"`
	Agent   string       `json:"agent"`
	Door    belay.Door   `json:"door"`
	Status  belay.Status `json:"status"`
	Updated time.Time    `json:"updated"`
	belay.Pending
}

type inboxPage struct {
	Pending []inboxItem `json:"pending"`
	Next    string      `json:"next,omitempty"`
}

// revision names a run's log at one length.
type revision struct {
	serial int64
	length int
}

// inbox looks through one page of the runs that have a status.
func (a *API) inbox(w http.ResponseWriter, r *http.Request) error {
	query, err := readListing(r)
	if err != nil {
		return err
	}
	limit := query.Limit
	query.Status, query.Limit = cmp.Or(query.Status, string(belay.StatusPaused)), limit+1
	heads, err := a.Store.List(r.Context(), query)
	if err != nil {
		return err
	}
	page, size, began := inboxPage{Pending: []inboxItem{}}, 0, time.Now()
	for i, head := range heads {
		if i == limit || i > 0 && (size >= inboxBytes || time.Since(began) > inboxPatience) {
			page.Next = cursorAfter(heads[i-1])
			break
		}
		items, err := a.waitingIn(r.Context(), head)
		if err != nil {
			return err
		}
		page.Pending, size = append(page.Pending, items...), size+sizeOf(items)
	}
	writeJSON(w, http.StatusOK, page)
	return nil
}

// waitingIn reads a run's journal only if it has changed since the last look.
func (a *API) waitingIn(ctx context.Context, head journal.Head) ([]inboxItem, error) {
	at := revision{head.Serial, head.Length}
	items, known := a.waiting.Get(at)
	if known {
		return items, nil
	}
	switch t, err := a.Runtime.Show(ctx, head.Log.Name); {
	case err == nil:
		items = itemsOf(t)
	case ctx.Err() != nil || errors.Is(err, journal.ErrUnavailable):
		return nil, err
	case errors.Is(err, belay.ErrNotFound) || errors.Is(err, journal.ErrNotFound): // It was pruned meanwhile.
	default:
		// One damaged run must neither hide the others nor go unnoticed.
		return []inboxItem{{RunID: head.Log.Name, Agent: head.Label, Status: belay.Status(head.Status), Updated: head.Updated.UTC(),
			Pending: belay.Pending{Kind: "unreadable", Reason: a.describe(err).Error.Message}}}, nil
	}
	if sizeOf(items) <= inboxRunBytes {
		a.waiting.Add(at, items)
	}
	return items, nil
}

func itemsOf(t *belay.Timeline) (items []inboxItem) {
	for _, p := range t.Pending {
		if p.Kind != belay.PendingWaiting {
			items = append(items, inboxItem{t.RunID, t.Agent, t.Door, t.Status, t.Updated, p})
		}
	}
	return items
}

func sizeOf(items []inboxItem) (size int) {
	for _, item := range items {
		size += len(item.RunID) + len(item.Arguments) + len(item.Reason) + len(item.Key)
	}
	return size
}
