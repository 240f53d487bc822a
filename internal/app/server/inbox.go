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
	// A page of the inbox ends early once it holds inboxBytes of text.
	inboxBytes = 4 << 20
	// What waits in a run is remembered for inboxRuns runs, if it has at most
	// inboxRunBytes of text.
	inboxRuns, inboxRunBytes = 4096, 8 << 10
)

// inboxItem is a call that waits for a person.
type inboxItem struct {
	RunID   string       `json:"run_id"`
	Agent   string       `json:"agent"`
	Scope   string       `json:"scope,omitempty"`
	Door    belay.Door   `json:"door"`
	Undoing bool         `json:"undoing,omitempty"`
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
	runs, err := readListing(r)
	if err != nil {
		return err
	}
	runs.Status = cmp.Or(runs.Status, string(belay.StatusPaused))
	page, size := inboxPage{Pending: []inboxItem{}}, 0
	page.Next, err = a.walk(r.Context(), runs, func(head journal.Head) (full bool, err error) {
		items, err := a.waitingIn(r.Context(), head)
		page.Pending, size = append(page.Pending, items...), size+sizeOf(items)
		return size >= inboxBytes, err
	})
	if err == nil {
		writeJSON(w, http.StatusOK, page)
	}
	return err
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
		if p.Kind != belay.PendingWaiting && p.Kind != belay.PendingSignal {
			items = append(items, inboxItem{t.RunID, t.Agent, t.Scope, t.Door, t.Undoing, t.Status, t.Updated, p})
		}
	}
	return items
}

func sizeOf(items []inboxItem) (size int) {
	for _, item := range items {
		size += len(item.RunID) + len(item.Arguments) + len(item.Reason) + len(item.Key) + len(item.Schema)
	}
	return size
}
