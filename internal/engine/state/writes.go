package state

import "slices"

// writes tracks a run's successful writes, to recognise a repeat. Writes that
// run side by side count as simultaneous, so finishing order decides nothing.
type writes struct {
	latest map[string]*write // by signature
	// standing are the writes that no different write has followed. Only these can be repeats.
	standing []*write
}

type write struct {
	step *Step
	// followed is the index at which a later, different write succeeded, or 0.
	followed int
}

func (w *writes) add(step *Step) {
	if step.Intent == nil || step.Intent.Signature == "" {
		return
	}
	w.standing = slices.DeleteFunc(w.standing, func(old *write) bool {
		if old.step.Intent.Signature == step.Intent.Signature {
			return true
		}
		if old.step.Done < step.Intent.After {
			old.followed = step.Done
		}
		return old.followed > 0
	})
	if w.latest == nil {
		w.latest = map[string]*write{}
	}
	added := &write{step: step}
	w.latest[step.Intent.Signature], w.standing = added, append(w.standing, added)
}

// EqualWrite returns the latest write with this signature that succeeded in
// another turn than that of step id, and whether a different write had followed
// it when the log had the length after.
func (r *Run) EqualWrite(id, signature string, after int) (earlier *Step, followed bool) {
	found := r.writes.latest[signature]
	if found == nil || TurnOf(found.step.ID) == TurnOf(id) {
		return nil, false
	}
	return found.step, found.followed > 0 && found.followed < after
}
