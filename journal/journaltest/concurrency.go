package journaltest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/belay/belay/journal"
)

const racers = 16

var concurrencyChecks = checks{
	"grants a lease to one racer": func(h *handle) {
		errs := h.race(func(store journal.Store, _ int) error {
			_, err := store.Acquire(h.Context(), subject)
			return err
		})
		h.winner(errs, journal.ErrHeld)
	},

	"grants a dead owner's lease to one racer": func(h *handle) {
		owner := h.another()
		owner.acquire(subject)
		owner.die()
		errs := h.race(func(store journal.Store, _ int) error {
			_, err := store.Acquire(h.Context(), subject)
			return err
		})
		h.winner(errs, journal.ErrHeld)
	},

	"gives a position to one racer": func(h *handle) {
		var want []string
		for range 2 { // A new log, then one that exists.
			errs := h.race(func(store journal.Store, i int) error {
				return store.Append(h.Context(), guestBatch(subject, len(want), strconv.Itoa(i), "end"))
			})
			want = append(want, strconv.Itoa(h.winner(errs, journal.ErrConflict)), "end")
		}
		h.wantRecords(subject, want...)
	},

	"commits racing repeats once": func(h *handle) {
		batch := guestBatch(subject, 0, "a", "b")
		h.ok(errors.Join(h.race(func(store journal.Store, _ int) error {
			return store.Append(h.Context(), batch)
		})...))
		h.wantRecords(subject, "a", "b")
	},

	"gives a position to one of its owner's racing batches": func(h *handle) {
		lease, want := h.acquire(subject), []string{}
		for range 4 {
			errs := h.race(func(_ journal.Store, i int) error {
				return h.store.Append(h.Context(), ownerBatch(lease, len(want), strconv.Itoa(i)))
			})
			want = append(want, strconv.Itoa(h.winner(errs, journal.ErrConflict)))
		}
		h.wantRecords(subject, want...)
	},

	"keeps a crowd's records apart": func(h *handle) {
		const crowd, each = 600, 3
		records := func(i int) []string { return slices.Repeat([]string{strconv.Itoa(i)}, each) }
		errs := make([]error, crowd)
		var running sync.WaitGroup
		for i := range crowd {
			running.Go(func() {
				lease, err := h.store.Acquire(h.Context(), run(strconv.Itoa(i)))
				for length := 0; length < each && err == nil; length++ {
					err = h.store.Append(h.Context(), ownerBatch(lease, length, records(i)[length]))
				}
				errs[i] = errors.Join(err, h.store.Release(h.Context(), lease))
			})
		}
		running.Wait()
		h.ok(errors.Join(errs...))
		for i := range crowd {
			h.wantRecords(run(strconv.Itoa(i)), records(i)...)
		}
	},

	"keeps a refusal from failing its neighbours": func(h *handle) {
		want := []string{"0", "1", "2", "3", "4"}
		h.ok(errors.Join(h.race(func(store journal.Store, i int) error {
			lease, err := store.Acquire(h.Context(), run(strconv.Itoa(i)))
			if err != nil {
				return err
			}
			for length, record := range want {
				if err := store.Append(h.Context(), ownerBatch(lease, 99, "x")); !errors.Is(err, journal.ErrConflict) {
					return errors.Join(errors.New("want ErrConflict"), err)
				}
				if err := store.Append(h.Context(), ownerBatch(lease, length, record)); err != nil {
					return err
				}
			}
			return store.Release(h.Context(), lease)
		})...))
		for i := range racers {
			h.wantRecords(run(strconv.Itoa(i)), want...)
		}
	},

	"never shows part of a commit": func(h *handle) {
		const batches, size = 30, 7
		writer, written := h.another().store, make(chan error, 1)
		var writing sync.WaitGroup
		defer writing.Wait()
		writing.Go(func() {
			var err error
			for length := 0; length < batches*size && err == nil; length += size {
				batch := guestBatch(subject, length, slices.Repeat([]string{"x"}, size)...)
				err = writer.Append(h.Context(), summarized(batch, journal.Summary{Status: strconv.Itoa(length + size)}))
			}
			written <- err
		})
		for len(written) == 0 {
			heads := h.list(journal.Query{Kind: "run"})
			read := len(h.read(subject, 0))
			h.wantEqual("records beyond a whole batch", read%size, 0)
			for _, head := range heads {
				if head.Status != fmt.Sprint(head.Length) || read < head.Length {
					h.Fatalf("read %d records after seeing the head %+v", read, head)
				}
			}
		}
		h.ok(<-written)
	},
}

// race runs racers at once over two handles, and returns each one's error.
func (h *handle) race(racer func(store journal.Store, i int) error) []error {
	h.Helper()
	stores := []journal.Store{h.store, h.another().store}
	errs := make([]error, racers)
	start := make(chan struct{})
	var running sync.WaitGroup
	for i := range errs {
		running.Go(func() {
			<-start
			errs[i] = racer(stores[i%len(stores)], i)
		})
	}
	close(start)
	running.Wait()
	return errs
}

// winner returns the one racer that succeeded. The others must have got lost.
func (h *handle) winner(errs []error, lost error) int {
	h.Helper()
	winner := slices.Index(errs, nil)
	if winner < 0 {
		h.Fatalf("no racer won: %v", errs)
	}
	for i, err := range errs {
		if i != winner {
			h.wantError(err, lost)
		}
	}
	return winner
}
