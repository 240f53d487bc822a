package journaltest

import (
	"time"

	"github.com/belay/belay/journal"
)

var appendChecks = checks{
	"keeps records in order": func(h *handle) {
		lease := h.acquire(subject)
		h.append(ownerBatch(lease, 0, "a", "b"))
		h.append(guestBatch(bystander, 0, "x"))
		h.append(ownerBatch(lease, 2, "c"))
		h.wantRecords(subject, "a", "b", "c")
		h.wantRecords(bystander, "x")
	},

	"outlives its writer": func(h *handle) {
		h.append(ownerBatch(h.acquire(subject), 0, "a"))
		head := h.head(subject)
		h.die()
		next := h.another()
		next.wantRecords(subject, "a")
		next.wantEqual("head", next.head(subject), head)
	},

	"needs the expected length": func(h *handle) {
		lease := h.acquire(subject)
		h.wantRefused(ownerBatch(lease, 1, "x"), journal.ErrConflict)
		h.wantRecords(subject)

		h.append(ownerBatch(lease, 0, "a", "b"))
		for _, length := range []int{-1, 0, 1, 3} {
			h.wantRefused(ownerBatch(lease, length, "x"), journal.ErrConflict)
			h.wantRefused(guestBatch(subject, length, "x"), journal.ErrConflict)
		}
		h.wantRecords(subject, "a", "b")
	},

	"leaves no trace when refused": func(h *handle) {
		h.append(summarized(guestBatch(subject, 0, "a"), journal.Summary{Status: "running"}))
		before := h.head(subject)
		early := summarized(guestBatch(subject, 2, "c", "d"), journal.Summary{Status: "done"})
		h.wantRefused(early, journal.ErrConflict)
		h.wantEqual("head", h.head(subject), before)
		h.wantListed(journal.Query{Kind: "run", Status: "done"})

		h.append(guestBatch(subject, 1, "b"))
		h.append(early)
		h.wantRecords(subject, "a", "b", "c", "d")
	},

	"reports fencing before a conflict": func(h *handle) {
		lease := h.acquire(subject)
		h.append(ownerBatch(lease, 0, "a"))
		h.release(lease)
		h.wantRefused(ownerBatch(lease, 0, "x"), journal.ErrFenced)
		h.wantRefused(ownerBatch(lease, 5, "x"), journal.ErrFenced)
	},

	"lets a guest in without disturbing the owner": func(h *handle) {
		lease := h.acquire(subject)
		guest := h.another()
		guest.append(guestBatch(subject, 0, "guest"))
		guest.wantHeld(subject)
		h.wantRefused(ownerBatch(lease, 0, "owner"), journal.ErrConflict)
		h.append(ownerBatch(lease, h.renew(lease), "owner"))
		guest.wantRecords(subject, "guest", "owner")
	},

	"ignores a repeat whatever has happened since": func(h *handle) {
		lease := h.acquire(subject)
		batches := []journal.Batch{
			summarized(ownerBatch(lease, 0, "a", "b"), journal.Summary{Status: "running"}),
			summarized(guestBatch(subject, 2, "c"), journal.Summary{Status: "paused"}),
			summarized(ownerBatch(lease, 3, "d"), journal.Summary{Status: "done"}),
		}
		repeat := func(h *handle, batches []journal.Batch) {
			before := h.head(subject)
			for _, batch := range batches {
				h.append(batch)
				h.wantEqual("head after a repeat", h.head(subject), before)
			}
		}
		for i, batch := range batches {
			h.append(batch)
			repeat(h, batches[:i+1])
		}
		h.release(lease)
		repeat(h, batches)

		next := h.another()
		next.acquire(subject)
		repeat(h, batches)
		repeat(next, batches)
		next.wantRecords(subject, "a", "b", "c", "d")
	},

	"knows a repeat by its ID and not its records": func(h *handle) {
		h.append(guestBatch(subject, 0, "a"))
		h.wantRefused(guestBatch(subject, 0, "a"), journal.ErrConflict)
	},

	"replaces the summary": func(h *handle) {
		wake := time.Date(2031, 5, 6, 7, 8, 9, 123e6, time.FixedZone("east", 3600))
		for i, summary := range []journal.Summary{
			{Status: "running", Label: "billing"},
			{Status: "running", Label: "billing"},
			{Status: "running", Label: "billing", Wake: wake},
			{Status: "waiting", Label: "billing", Wake: wake},
			{Status: "waiting", Label: "refunds", Wake: wake},
			{Status: "waiting", Label: "refunds"},
			{Wake: time.Unix(0, 0)},
			{Wake: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)},
			{},
		} {
			h.append(summarized(guestBatch(subject, i, "a"), summary))
			h.wantEqual("summary", h.head(subject).Summary, summary)
		}
	},

	"keeps the wake time to the millisecond": func(h *handle) {
		h.append(summarized(guestBatch(subject, 0, "a"), journal.Summary{Wake: time.Unix(1e9, 123_999_999)}))
		h.wantEqual("wake", h.head(subject).Wake, time.Unix(1e9, 123e6))
	},

	"dates the head by the store's clock": func(h *handle) {
		earliest := h.acquire(subject).Now.Truncate(time.Millisecond)
		h.append(guestBatch(subject, 0, "a"))
		first := h.head(subject)
		time.Sleep(2 * time.Millisecond) // The clock must tick.
		h.append(guestBatch(subject, 1, "b"))
		second := h.head(subject)
		latest := h.acquire(bystander).Now.Add(time.Millisecond)

		h.wantEqual("log", second.Log, subject)
		h.wantEqual("serial", second.Serial, first.Serial)
		h.wantEqual("creation time", second.Created, first.Created)
		if first.Created.Before(earliest) || !second.Updated.After(first.Updated) || second.Updated.After(latest) {
			h.Errorf("created %v and updated %v, want them in order between %v and %v", first.Created, second.Updated, earliest, latest)
		}
	},

	"does not keep the caller's memory": func(h *handle) {
		batch := guestBatch(subject, 0, "a", "b")
		h.append(batch)
		batch.Records[0][0], batch.Records[1] = 'x', nil
		h.wantRecords(subject, "a", "b")
	},
}
