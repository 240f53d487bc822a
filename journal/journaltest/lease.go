package journaltest

import (
	"errors"

	"github.com/belay/belay/journal"
)

var leaseChecks = checks{
	"does not create the log": func(h *handle) {
		lease := h.acquire(subject)
		if lease.Log != subject || lease.Epoch <= 0 || lease.Now.IsZero() || lease.Lapsed {
			h.Errorf("first lease is %+v, want the log, a positive epoch, a time and no lapse", lease)
		}
		h.wantEqual("length", h.renew(lease), 0)
		h.wantRecords(subject)
		h.wantListed(journal.Query{Kind: "run"})
	},

	"has one owner": func(h *handle) {
		lease := h.acquire(subject)
		other := h.another()
		h.wantHeld(subject)
		other.wantHeld(subject)
		other.acquire(bystander)
		other.acquire(journal.Log{Kind: "session", Name: subject.Name})
		h.append(ownerBatch(lease, 0, "a"))
	},

	"can be watched without being taken": func(h *handle) {
		other := h.another()
		wantWatched := func(want bool) {
			held, err := journal.Held(h.Context(), other.store, subject)
			if !errors.Is(err, errors.ErrUnsupported) && (err != nil || held != want) {
				h.Errorf("Held is %v, %v; want %v", held, err, want)
			}
		}
		wantWatched(false)
		lease := h.acquire(subject)
		wantWatched(true)
		h.release(lease)
		wantWatched(false)
		h.acquire(subject)
		h.die()
		wantWatched(false)
	},

	"passes on when released": func(h *handle) {
		var previous journal.Lease
		for i, owner := range []*handle{h, h, h.another(), h} {
			lease := owner.acquire(subject)
			h.wantSuccessor(lease, previous, false)
			h.wantEqual("length when acquired", lease.Length, i)
			owner.append(ownerBatch(lease, i, "a"))
			h.wantEqual("length", owner.renew(lease), i+1)
			owner.release(lease)
			owner.wantFenced(lease)
			previous = lease
		}
	},

	"is not disturbed by an earlier owner": func(h *handle) {
		old := h.acquire(subject)
		h.append(ownerBatch(old, 0, "a"))
		h.release(old)
		h.release(old)
		current := h.acquire(subject)
		h.wantFenced(old)
		h.release(old)
		h.wantHeld(subject)
		h.append(ownerBatch(current, 1, "b"))
	},

	"covers one log and one epoch": func(h *handle) {
		lease := h.acquire(subject)
		for _, wrong := range []journal.Lease{
			{Log: bystander, Epoch: lease.Epoch},
			{Log: subject, Epoch: lease.Epoch + 1},
			{Log: subject, Epoch: -1},
		} {
			h.wantFenced(wrong)
			h.release(wrong)
		}
		h.renew(lease)
	},

	"passes on when its owner dies": func(h *handle) {
		old := h.acquire(subject)
		h.append(ownerBatch(old, 0, "a"))
		next := h.another()
		h.die()
		lease := next.acquire(subject)
		h.wantSuccessor(lease, old, h.backend.Lapse != nil)
		next.wantFenced(old)
		next.append(ownerBatch(lease, 1, "b"))

		next.release(lease)
		h.wantSuccessor(next.acquire(subject), lease, false)
	},

	"ends with Close": func(h *handle) {
		old := h.acquire(subject)
		h.ok(h.store.Close())
		h.ok(h.store.Close())
		h.lapse()
		h.wantSuccessor(h.another().acquire(subject), old, h.backend.Lapse != nil)
	},

	"fences a live owner that let it lapse": func(h *handle) {
		if h.backend.Lapse == nil {
			return // Such a store never replaces a live owner.
		}
		old := h.acquire(subject)
		committed := ownerBatch(old, 0, "a")
		h.append(committed)
		h.lapse()
		next := h.another()
		lease := next.acquire(subject)
		h.wantSuccessor(lease, old, true)
		h.wantFenced(old)
		h.append(committed)
		h.release(old)
		h.append(guestBatch(subject, 1, "late report"))
		h.wantEqual("length", next.renew(lease), 2)
	},

	"lasts while it is renewed": func(h *handle) {
		lease, other := h.acquire(subject), h.another()
		for range 3 {
			if h.backend.Elapse != nil {
				h.ok(h.backend.Elapse())
			}
			other.wantHeld(subject)
			h.renew(lease)
		}
	},

	"lasts while its owner appends, and not while a guest does": func(h *handle) {
		if h.backend.Elapse == nil {
			return
		}
		lease, other := h.acquire(subject), h.another()
		for i := range 3 {
			h.ok(h.backend.Elapse())
			other.wantHeld(subject)
			h.append(ownerBatch(lease, i, "a"))
		}
		for i := range 2 {
			h.append(guestBatch(subject, 3+i, "b"))
			h.ok(h.backend.Elapse())
		}
		h.append(guestBatch(subject, 5, "b"))
		h.wantSuccessor(other.acquire(subject), lease, true)
	},
}

func (h *handle) wantSuccessor(lease, previous journal.Lease, lapsed bool) {
	h.Helper()
	if lease.Epoch <= previous.Epoch || lease.Lapsed != lapsed {
		h.Fatalf("lease is %+v, want an epoch above %d and Lapsed %v", lease, previous.Epoch, lapsed)
	}
}
