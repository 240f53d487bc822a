package journaltest

import (
	"crypto/rand"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/journal"
)

// handle is a test with an open store. Its helpers end the test on an error, so
// other goroutines use the store directly.
type handle struct {
	*testing.T
	store   journal.Store
	backend Backend
}

// subject is the log that most checks use, and bystander is one that must not be
// affected.
var subject, bystander = run("subject"), run("bystander")

func run(name string) journal.Log { return journal.Log{Kind: "run", Name: name} }

func open(t *testing.T, backend Backend) *handle {
	t.Helper()
	store, err := backend.Open()
	if err != nil {
		t.Fatalf("Open: %v", err)
	}
	t.Cleanup(func() {
		if err := store.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	return &handle{T: t, store: store, backend: backend}
}

// another opens a second handle on the same data.
func (h *handle) another() *handle {
	h.Helper()
	return open(h.T, h.backend)
}

// die kills the handle and lets its leases end.
func (h *handle) die() {
	h.Helper()
	kill := h.backend.Kill
	if kill == nil {
		kill = journal.Store.Close
	}
	h.ok(kill(h.store))
	h.lapse()
}

func (h *handle) lapse() {
	h.Helper()
	if h.backend.Lapse != nil {
		h.ok(h.backend.Lapse())
	}
}

func guestBatch(log journal.Log, length int, records ...string) journal.Batch {
	batch := journal.Batch{Log: log, ID: rand.Text(), Length: length}
	for _, record := range records {
		batch.Records = append(batch.Records, []byte(record))
	}
	return batch
}

func ownerBatch(lease journal.Lease, length int, records ...string) journal.Batch {
	batch := guestBatch(lease.Log, length, records...)
	batch.Epoch = lease.Epoch
	return batch
}

func summarized(batch journal.Batch, summary journal.Summary) journal.Batch {
	batch.Summary = summary
	return batch
}

func (h *handle) ok(err error) {
	h.Helper()
	if err != nil {
		h.Fatalf("unexpected error: %v", err)
	}
}

func (h *handle) wantError(err, want error) {
	h.Helper()
	if !errors.Is(err, want) {
		h.Fatalf("got error %v, want %v", err, want)
	}
}

func (h *handle) wantEqual(what string, got, want any) {
	h.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		h.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (h *handle) append(batch journal.Batch) {
	h.Helper()
	h.ok(h.store.Append(h.Context(), batch))
}

func (h *handle) wantRefused(batch journal.Batch, want error) {
	h.Helper()
	h.wantError(h.store.Append(h.Context(), batch), want)
}

func (h *handle) read(log journal.Log, from int) (records []string) {
	h.Helper()
	for record, err := range h.store.Read(h.Context(), log, from) {
		h.ok(err)
		records = append(records, string(record))
	}
	return records
}

// wantRecords checks a log's records, and that its head agrees.
func (h *handle) wantRecords(log journal.Log, want ...string) {
	h.Helper()
	h.wantEqual("records", h.read(log, 0), want)
	if len(want) > 0 {
		h.wantEqual("length", h.head(log).Length, len(want))
		return
	}
	_, err := h.store.Head(h.Context(), log)
	h.wantError(err, journal.ErrNotFound)
}

func (h *handle) head(log journal.Log) journal.Head {
	h.Helper()
	head, err := h.store.Head(h.Context(), log)
	h.ok(err)
	return head
}

func (h *handle) list(query journal.Query) []journal.Head {
	h.Helper()
	heads, err := h.store.List(h.Context(), query)
	h.ok(err)
	return heads
}

func (h *handle) wantListed(query journal.Query, want ...string) {
	h.Helper()
	names := lists.Map(h.list(query), func(head journal.Head) string { return head.Log.Name })
	if diff := cmp.Diff(want, names, cmpopts.EquateEmpty()); diff != "" {
		h.Fatalf("List(%+v) (-want +got):\n%s", query, diff)
	}
}

func (h *handle) acquire(log journal.Log) journal.Lease {
	h.Helper()
	lease, err := h.store.Acquire(h.Context(), log)
	h.ok(err)
	return lease
}

func (h *handle) wantHeld(log journal.Log) {
	h.Helper()
	_, err := h.store.Acquire(h.Context(), log)
	h.wantError(err, journal.ErrHeld)
}

func (h *handle) renew(lease journal.Lease) int {
	h.Helper()
	length, err := h.store.Renew(h.Context(), lease)
	h.ok(err)
	return length
}

func (h *handle) release(lease journal.Lease) {
	h.Helper()
	h.ok(h.store.Release(h.Context(), lease))
}

func (h *handle) delete(lease journal.Lease) {
	h.Helper()
	h.ok(h.store.Delete(h.Context(), lease))
}

// wantFenced checks that a lease gives no power over its log.
func (h *handle) wantFenced(lease journal.Lease) {
	h.Helper()
	before := h.read(lease.Log, 0)
	_, err := h.store.Renew(h.Context(), lease)
	h.wantError(err, journal.ErrFenced)
	h.wantRefused(ownerBatch(lease, len(before), "fenced"), journal.ErrFenced)
	h.wantError(h.store.Delete(h.Context(), lease), journal.ErrFenced)
	h.wantRecords(lease.Log, before...)
}
