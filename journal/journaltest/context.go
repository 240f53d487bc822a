package journaltest

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/belay/belay/journal"
)

var contextChecks = checks{
	"changes nothing once done": func(h *handle) {
		lease := h.acquire(subject)
		h.append(ownerBatch(lease, 0, "a"))
		ctx, cancel := context.WithCancel(h.Context())
		cancel()

		_, headErr := h.store.Head(ctx, subject)
		_, listErr := h.store.List(ctx, journal.Query{Kind: "run"})
		_, acquireErr := h.store.Acquire(ctx, bystander)
		_, renewErr := h.store.Renew(ctx, lease)
		for method, err := range map[string]error{
			"Append":  h.store.Append(ctx, ownerBatch(lease, 1, "b")),
			"Read":    readError(ctx, h.store, subject),
			"Head":    headErr,
			"List":    listErr,
			"Delete":  h.store.Delete(ctx, lease),
			"Acquire": acquireErr,
			"Renew":   renewErr,
			"Release": h.store.Release(ctx, lease),
		} {
			if !errors.Is(err, context.Canceled) {
				h.Errorf("%s gave %v, want %v", method, err, context.Canceled)
			}
		}
		h.wantRecords(subject, "a")
		h.renew(lease)
		h.acquire(bystander)
	},

	"tells the truth about an append that it interrupts": func(h *handle) {
		for round := range 5 {
			log := func(i int) journal.Log { return run(strconv.Itoa(round*racers + i)) }
			errs := h.race(func(store journal.Store, i int) error {
				ctx, cancel := context.WithTimeout(h.Context(), time.Duration(i*round)*100*time.Microsecond)
				defer cancel()
				batch := guestBatch(log(i), 0, "a")
				err := store.Append(ctx, batch)
				if errors.Is(err, journal.ErrUnavailable) {
					return store.Append(h.Context(), batch)
				}
				return err
			})
			for i, err := range errs {
				if err == nil {
					h.wantRecords(log(i), "a")
					continue
				}
				h.wantError(err, context.DeadlineExceeded)
				h.append(guestBatch(log(i), 0, "instead"))
				h.wantRecords(log(i), "instead")
			}
		}
	},
}

// readError reads a log to its end and returns the errors.
func readError(ctx context.Context, store journal.Store, log journal.Log) (errs error) {
	for _, err := range store.Read(ctx, log, 0) {
		errs = errors.Join(errs, err)
	}
	return errs
}
