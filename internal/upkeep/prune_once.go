package upkeep

import (
	"context"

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
		mine, err := held.take(ctx, log)
		if err != nil {
			return nil, err
		}
		last, length, err := step.ReadLast[engine.Reservation](ctx, p.store, log)
		if err != nil {
			return nil, err
		}
		if last.Nonce != run.Start.Nonce || last.Run != run.ID || last.Result != nil {
			continue
		}
		if last, err = closed(last, run); err != nil {
			return nil, err
		}
		records = append(records, unwritten{held: mine, length: length, value: last})
	}
	return records, nil
}

// openReservations finds the reservations that name a step and have no copy of its result.
// It has to read them all, because a run does not record which it has made. It passes over a
// damaged one, which stays as it is and goes on blocking its value.
func (k *Keeper) openReservations(ctx context.Context) (map[holder][]journal.Log, error) {
	open := map[holder][]journal.Log{}
	for value, err := range readLogs[engine.Reservation](ctx, k, journal.Query{Kind: engine.ReservationKind}) {
		if err != nil {
			return nil, err
		}
		if value.damaged {
			continue
		}
		if last := value.records[len(value.records)-1]; last.Run != "" && last.Result == nil {
			by := holder{last.Run, last.Nonce}
			open[by] = append(open[by], value.Log)
		}
	}
	return open, nil
}
