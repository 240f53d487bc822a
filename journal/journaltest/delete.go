package journaltest

import "github.com/belay/belay/journal"

var deleteChecks = checks{
	"removes one log": func(h *handle) {
		summary := journal.Summary{Status: "done", Label: "billing", Wake: noon}
		h.append(summarized(guestBatch(subject, 0, "a", "b"), summary))
		h.append(summarized(guestBatch(bystander, 0, "x"), summary))
		h.delete(h.acquire(subject))
		h.wantRecords(subject)
		h.wantRecords(bystander, "x")
		for _, query := range []journal.Query{{}, {Status: "done"}, {Label: "billing"}, {DueBy: noon}} {
			query.Kind = "run"
			h.wantListed(query, bystander.Name)
		}
	},

	"leaves no log that exists": func(h *handle) {
		anyExists := func(logs ...journal.Log) bool {
			found, err := journal.AnyExists(h.Context(), h.store, logs...)
			if err != nil {
				h.Fatal(err)
			}
			return found
		}
		h.append(guestBatch(subject, 0, "a"))
		h.wantEqual("whether one of two logs exists", anyExists(bystander, subject), true)
		h.delete(h.acquire(subject))
		h.wantEqual("whether a log exists that has only a lease", anyExists(bystander, subject), false)
		h.wantEqual("whether one of no logs exists", anyExists(), false)
	},

	"keeps the lease": func(h *handle) {
		lease := h.acquire(subject)
		h.append(ownerBatch(lease, 0, "a", "b"))
		h.delete(lease)
		h.another().wantHeld(subject)
		h.wantEqual("length", h.renew(lease), 0)
		h.wantRefused(ownerBatch(lease, 2, "x"), journal.ErrConflict)
		h.append(ownerBatch(lease, 0, "tombstone"))
		h.wantRecords(subject, "tombstone")
	},

	"accepts a missing log": func(h *handle) {
		h.delete(h.acquire(subject))
		h.wantRecords(subject)
	},

	"is not for guests": func(h *handle) {
		h.append(guestBatch(subject, 0, "a"))
		h.wantError(h.store.Delete(h.Context(), journal.Lease{Log: subject}), journal.ErrFenced)
		h.wantRecords(subject, "a")
	},

	"forgets the log's batches": func(h *handle) {
		batch := guestBatch(subject, 0, "a")
		h.append(batch)
		h.delete(h.acquire(subject))
		h.append(guestBatch(subject, 0, "b"))
		h.wantRefused(batch, journal.ErrConflict)
	},

	"frees no serial or epoch for reuse": func(h *handle) {
		old := h.acquire(subject)
		h.append(ownerBatch(old, 0, "a"))
		serial := h.head(subject).Serial
		h.delete(old)
		h.release(old)

		lease := h.acquire(subject)
		h.wantSuccessor(lease, old, false)
		h.append(ownerBatch(lease, 0, "b"))
		if got := h.head(subject).Serial; got <= serial {
			h.Errorf("the new log has serial %d, want one above %d", got, serial)
		}
	},
}
