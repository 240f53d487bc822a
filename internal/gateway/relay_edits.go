package gateway

import (
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/repair"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/model"
)

var _ step.Relay = (*relay)(nil)

// Unfit returns nil, since a request goes only to models of its own format.
func (m *relay) Unfit() *failure.Error { return nil }

func (m *relay) Edited(visit repair.Visitor) model.Model {
	edited, request := *m, *m.turnRequest
	request.req, edited.items = repaired(m.dialect, m.req, m.items, visit)
	edited.turnRequest, edited.edited = &request, true
	return &edited
}

func (m *relay) Blank() bool { return !m.out.position().Started && isBlank(m.dialect, m.last.answer) }
