package server

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/app/advice"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/seal"
	"github.com/belay/belay/journal"
)

// A page of the inbox ends early once it holds inboxBytes of text.
const inboxBytes = 4 << 20

// These kinds of item are about a whole run, and name no step.
const (
	// kindStalled is a run that goes no further until somebody takes its next step.
	kindStalled    belay.PendingKind = "stalled"
	kindUnreadable belay.PendingKind = "unreadable"
	// kindSealed is a run that is whole, and sealed with a key that this server lacks.
	kindSealed belay.PendingKind = "sealed"
)

// inboxItem is a call or a run that waits for a person.
type inboxItem struct {
	RunID   string       `json:"run_id"`
	Agent   string       `json:"agent"`
	Scope   string       `json:"scope,omitempty"`
	Prompt  string       `json:"prompt,omitempty"`
	Door    belay.Door   `json:"door"`
	Undoing bool         `json:"undoing,omitempty"`
	Status  belay.Status `json:"status"`
	Try     int          `json:"try,omitempty"`
	Updated time.Time    `json:"updated"`
	belay.Pending
	Next *advice.Next `json:"next,omitempty"`

	// serial is that of the run's log.
	serial int64
}

type inboxPage struct {
	Pending []inboxItem `json:"pending"`
	Next    string      `json:"next,omitempty"`
}

// inbox looks through one page of the runs that have a status, or else of those that are paused or running.
func (a *API) inbox(w http.ResponseWriter, r *http.Request) error {
	runs, err := readListing(r)
	if err != nil {
		return err
	}
	runs.HeadsOnly = true
	wanted := []string{runs.Status}
	if runs.Status == "" {
		wanted = []string{string(belay.StatusPaused), string(belay.StatusRunning)}
	}
	page := inboxPage{Pending: []inboxItem{}}
	// The page ends where the first of the walks has stopped, so that one cursor serves them all.
	var end int64
	for _, runs.Status = range wanted {
		size := 0
		next, err := a.walk(r.Context(), runs, func(run engine.Candidate) (full bool, err error) {
			items, err := a.waitingIn(r.Context(), run.Head)
			page.Pending, size = append(page.Pending, items...), size+sizeOf(items)
			return size >= inboxBytes, err
		})
		if err != nil {
			return err
		}
		if serial, _ := strconv.ParseInt(next, 10, 64); serial > end {
			end, page.Next = serial, next
		}
	}
	page.Pending = slices.DeleteFunc(page.Pending, func(item inboxItem) bool { return item.serial < end })
	writeJSON(w, http.StatusOK, page)
	return nil
}

func (a *API) waitingIn(ctx context.Context, head journal.Head) ([]inboxItem, error) {
	item := inboxItem{RunID: head.Log.Name, Agent: head.Label, Status: belay.Status(head.Status), Updated: head.Updated.UTC(), serial: head.Serial}
	run, err := a.glance(ctx, head)
	switch {
	case err == nil:
	case ctx.Err() != nil || errors.Is(err, journal.ErrUnavailable):
		return nil, err
	case errors.Is(err, belay.ErrNotFound) || errors.Is(err, journal.ErrNotFound): // It was pruned or forgotten meanwhile.
		return nil, nil
	default:
		// One damaged run must neither hide the others nor go unnoticed.
		item.Kind, item.Reason = kindUnreadable, a.describe(err).Error.Message
		if errors.Is(err, seal.ErrKey) {
			item.Kind = kindSealed
		}
		return []inboxItem{item}, nil
	}
	item.Status, item.Updated = run.Status, run.Updated
	item.Scope, item.Prompt, item.Door, item.Undoing, item.Try = run.Scope, run.Prompt, run.Door, run.Undoing, run.Try

	waiting := slices.DeleteFunc(slices.Clone(run.Pending), func(p belay.Pending) bool { return !advice.NeedsPerson(p) })
	if next := a.nextOf(ctx, run); next != nil {
		// A run that has only just changed may be on its way to a worker. Nothing is on its way to one that has failed.
		if next.Stalled && len(waiting) == 0 && (run.Status == belay.StatusFailed || run.Door == belay.DoorGateway || time.Since(run.Updated) > advice.Grace) {
			waiting = append(waiting, belay.Pending{Kind: kindStalled, Reason: run.Reason})
		}
		waiting, next.Settle, item.Next = append(waiting, next.Settle...), nil, next
	}
	var items []inboxItem
	for _, item.Pending = range waiting {
		items = append(items, item)
	}
	return items, nil
}

func sizeOf(items []inboxItem) (size int) {
	for _, item := range items {
		size += len(item.RunID) + len(item.Prompt) + textIn(item.Pending)
	}
	return size
}
