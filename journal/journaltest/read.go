package journaltest

import (
	"slices"
	"strconv"

	"github.com/belay/belay/journal"
)

var readChecks = checks{
	"finds nothing in a missing log": func(h *handle) {
		h.wantRecords(subject)
		h.wantEqual("records", h.read(subject, 3), []string{})
	},

	"starts at any index": func(h *handle) {
		records := h.fill(subject, 7, 3)
		for from := range len(records) + 2 {
			h.wantEqual("records", h.read(subject, from), records[min(from, len(records)):])
		}
	},

	"yields a long log whole": func(h *handle) {
		records := h.fill(subject, 5000, 97)
		h.wantRecords(subject, records...)
		h.wantEqual("records", h.read(subject, 2345), records[2345:])
	},

	"can be left early and run again": func(h *handle) {
		h.fill(subject, 3, 1)
		sequence := h.store.Read(h.Context(), subject, 1)
		for range 100 { // More than a pool has connections.
			for record, err := range sequence {
				h.ok(err)
				h.wantEqual("record", string(record), "1")
				break
			}
		}
	},

	"gives records to keep": func(h *handle) {
		records := h.fill(subject, 6, 3)
		var kept [][]byte
		for record, err := range h.store.Read(h.Context(), subject, 0) {
			h.ok(err)
			kept = append(kept, record)
		}
		for i, record := range kept {
			h.wantEqual("record", string(record), records[i])
			clear(record[:cap(record)])
		}
		h.wantRecords(subject, records...)
	},

	"lets the caller use the store meanwhile": func(h *handle) {
		h.fill(subject, 2, 1)
		var nest func(depth int)
		nest = func(depth int) {
			for _, err := range h.store.Read(h.Context(), subject, 0) {
				h.ok(err)
				h.append(guestBatch(subject, h.head(subject).Length, "more"))
				if depth > 1 {
					nest(depth - 1)
				}
				break
			}
		}
		nest(40)
		h.wantEqual("length", h.head(subject).Length, 42)
	},

	"is not cut short or mixed by a deletion": func(h *handle) {
		records := h.fill(subject, 5000, 500)
		lease := h.acquire(subject)
		var got []string
		for record, err := range h.store.Read(h.Context(), subject, 0) {
			if err != nil {
				h.wantError(err, journal.ErrNotFound)
				records = records[:len(got)]
				continue
			}
			if got = append(got, string(record)); len(got) == 1 {
				h.delete(lease)
				h.append(ownerBatch(lease, 0, slices.Repeat([]string{"new"}, len(records))...))
			}
		}
		h.wantEqual("records", got, records)
	},
}

// fill creates a log of the numbers below length, and returns its records.
func (h *handle) fill(log journal.Log, length, perBatch int) []string {
	h.Helper()
	records := make([]string, length)
	for i := range records {
		records[i] = strconv.Itoa(i)
	}
	for start := 0; start < length; start += perBatch {
		h.append(guestBatch(log, start, records[start:min(start+perBatch, length)]...))
	}
	return records
}
