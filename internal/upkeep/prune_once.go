package upkeep

import (
	"context"
	"errors"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/journal"
)

// holder names a run. A nonce alone does not, since a rewind passes it on.
type holder struct{ run, nonce string }

// closeReservations returns the records that make a run's reservations independent of the run.
func (p *pruner) closeReservations(ctx context.Context, held *leases, run *state.Run) (records []unwritten, err error) {
	for _, log := range p.open[holder{run.ID, run.Start.Nonce}] {
		mine, err := held.take(ctx, p.store, log)
		if err != nil {
			return nil, err
		}
		reservations, err := step.ReadAll[engine.Reservation](ctx, p.store, log)
		if err != nil {
			return nil, err
		}
		last := reservations[len(reservations)-1]
		if last.Nonce != run.Start.Nonce || last.Run != run.ID || last.Result != nil {
			continue
		}
		if last, err = closed(last, run); err != nil {
			return nil, err
		}
		records = append(records, unwritten{held: mine, length: len(reservations), value: last})
	}
	return records, nil
}

// openReservations finds the reservations that name a step and have no copy of its result.
// It has to read them all, because a run does not record which it has made. It passes over a
// damaged one, which stays as it is and goes on blocking its value.
func (k *Keeper) openReservations(ctx context.Context) (map[holder][]journal.Log, error) {
	open := map[holder][]journal.Log{}
	for head, err := range k.Heads(ctx, journal.Query{Kind: engine.ReservationKind}) {
		var reservations []engine.Reservation
		if err == nil {
			reservations, err = step.ReadAll[engine.Reservation](ctx, k.store, head.Log)
		}
		if errors.Is(err, journal.ErrDamaged) {
			continue
		} else if err != nil {
			return nil, err
		}
		if last := reservations[len(reservations)-1]; last.Run != "" && last.Result == nil {
			by := holder{last.Run, last.Nonce}
			open[by] = append(open[by], head.Log)
		}
	}
	return open, nil
}
