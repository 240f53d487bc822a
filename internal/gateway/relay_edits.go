package gateway

import (
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/repair"
	"github.com/belay/belay/model"
)

// This file has what the executor asks of a relay beyond a [model.Model].

// Unfit returns why this model must be skipped, or nil.
func (m *relay) Unfit() *failure.Error {
	if !m.translated {
		return nil
	}
	return m.translation().unfit
}

// Edited returns the relay with a visitor's edits to its request.
func (m *relay) Edited(visit repair.Visitor) model.Model {
	if m.translated {
		t := m.translation()
		edited := *m
		edited.repaired = repair.Request(&t.Request, m.Target.ID, t.Forced || t.Output != nil, visit)
		return &edited
	}
	edited, request := *m, *m.turnRequest
	items, _, _ := m.forTarget(m.items) // What this model is not sent needs no repair.
	request.req, edited.items = repaired(m.dialect, m.req, items, visit)
	edited.turnRequest, edited.mended = &request, true
	return &edited
}

// Blank reports whether the answer that has just come is empty, and the client has had none of it.
func (m *relay) Blank() bool { return !m.out.position().Started && isBlank(m.dialect, m.last.answer) }
