package step

import (
	"maps"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/repair"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/model"
)

// edited returns a model and its request as a visitor has edited them.
func (p *Prompt) edited(m model.Model, step *state.Step, visit repair.Visitor) (model.Model, *model.Request) {
	req := p.Request(*step)
	if visit == nil {
		return m, req
	}
	if relay, ok := m.(Relay); ok {
		return relay.Edited(visit), req
	}
	return m, repair.Request(req, m.Info().ID, p.Typed, visit)
}

// editsFor returns the visitor that makes a model's edits, or nil if it has none. They are those that
// have worked in this run or earlier in its session, and then those of the repairs given.
func (x *Executor) editsFor(route string, pending []*event.Repair) repair.Visitor {
	sets := []event.Edits{x.Inherited[route], View(x.Log, func(run *state.Run) event.Edits { return maps.Clone(run.Edits[route]) })}
	if len(pending) > 0 {
		sets = append(sets, pending[len(pending)-1].Edits)
	} else if len(sets[0])+len(sets[1]) == 0 {
		return nil
	}
	return repair.Applying(sets...)
}

// planRepair returns the next repair for a target that has rejected a part of the step's request, or nil.
func (x *Executor) planRepair(target *Target, step *state.Step) (planned *event.Repair, lastResort bool) {
	rejection := step.Round[target.id].Failure
	if len(repair.Suspects(rejection)) == 0 || target.walk == nil {
		return nil, false
	}
	standing := x.editsFor(target.id, nil)
	if standing == nil {
		standing = repair.Applying()
	}
	return repair.Plan(repair.Case{Route: target.id, Rejection: rejection, Standing: standing, Tried: step.RepairsFor(target.id),
		Walk: func(visit repair.Visitor) { target.walk(step, visit) }})
}

// repair journals a target's next repair. There is none if another agent of the run has just made the same one.
func (x *Executor) repair(spec *Spec, step *state.Step, target *Target) error {
	planned, _ := x.planRepair(target, step)
	if planned == nil {
		return nil
	}
	return x.commit(spec, nil, &event.Event{Type: event.Repaired, Repair: planned})
}
