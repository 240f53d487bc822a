package journaltest

import "github.com/belay/belay/journal"

var damageChecks = checks{
	"to the first batch": func(h *handle) { h.survivesDamage(0) },
	"to a middle batch":  func(h *handle) { h.survivesDamage(1) },
	"to the last batch":  func(h *handle) { h.survivesDamage(2) },
}

// survivesDamage checks that a log with one damaged batch can be read up to that
// batch, and can still be found, appended to and deleted.
func (h *handle) survivesDamage(index int) {
	if h.backend.Damage == nil {
		h.Skip("the backend has no Damage")
	}
	records := []string{"a", "b", "c"}
	for i, record := range records {
		h.append(guestBatch(subject, i, record))
	}
	h.ok(h.backend.Damage(subject, index))

	var read int
	var failure error
	for record, err := range h.store.Read(h.Context(), subject, 0) {
		if failure = err; err == nil {
			h.wantEqual("record", string(record), records[read])
			read++
		}
	}
	h.wantError(failure, journal.ErrDamaged)
	h.wantEqual("records before the damage", read, index)

	h.wantEqual("length", h.head(subject).Length, len(records))
	h.wantListed(journal.Query{Kind: subject.Kind}, subject.Name)
	lease := h.acquire(subject)
	h.append(ownerBatch(lease, lease.Length, "d"))
	h.wantEqual("records after the damage", h.read(subject, len(records)), []string{"d"})
	h.delete(lease)
	h.wantRecords(subject)
}
