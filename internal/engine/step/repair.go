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
	sets := []event.Edits{x.Inherited[route], x.learnedEdits(route)}
	if len(pending) > 0 {
		sets = append(sets, pending[len(pending)-1].Edits)
	} else if len(sets[0])+len(sets[1]) == 0 {
		return nil
	}
	return repair.Applying(sets...)
}

// plannedRepair is a target's latest plan, with all that it was made from. One rejection is decided on when it
// is recorded and again before the repair, and each plan walks the whole request.
type plannedRepair struct {
	rejection      event.Failure
	tried, shrinks int
	learned        event.Edits

	repair     *event.Repair
	lastResort bool
}

// planRepair returns the next repair for a target that has rejected a part of the step's request, or nil.
func (x *Executor) planRepair(target *Target, step *state.Step) (planned *event.Repair, lastResort bool) {
	rejection := step.Round[target.id].Failure
	if len(repair.Suspects(rejection)) == 0 || target.walk == nil {
		return nil, false
	}
	tried, learned := step.RepairsFor(target.id), x.learnedEdits(target.id)
	p := target.planned
	if p == nil || p.rejection != rejection || p.tried != len(tried) || p.shrinks != step.Shrinks || !maps.Equal(p.learned, learned) {
		p = &plannedRepair{rejection: rejection, tried: len(tried), shrinks: step.Shrinks, learned: learned}
		p.repair, p.lastResort = repair.Plan(repair.Case{Route: target.id, Rejection: rejection, Tried: tried,
			Standing: repair.Applying(x.Inherited[target.id], learned), Walk: func(visit repair.Visitor) { target.walk(step, visit) }})
		target.planned = p
	}
	return p.repair, p.lastResort
}

// learnedEdits returns the edits with which a model has answered in this run.
func (x *Executor) learnedEdits(route string) event.Edits {
	return View(x.Log, func(run *state.Run) event.Edits { return maps.Clone(run.Edits[route]) })
}

// repair journals a target's next repair. There is none if another agent of the run has just made the same one.
func (x *Executor) repair(spec *Spec, step *state.Step, target *Target) error {
	planned, _ := x.planRepair(target, step)
	if planned == nil {
		return nil
	}
	return x.commit(spec, nil, &event.Event{Type: event.Repaired, Repair: planned})
}
