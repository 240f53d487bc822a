package cli

import (
	"cmp"
	"reflect"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/route"
)

// toolSummary is what doctor says of a tool.
type toolSummary struct {
	Agent      string   `json:"agent"`
	Name       string   `json:"name"`
	Effect     string   `json:"effect"`
	EffectFrom string   `json:"effect_from"`
	Routes     []string `json:"routes"`
	Check      string   `json:"check,omitempty"`
	Approve    bool     `json:"approve"`
	IfLost     string   `json:"if_reply_lost"`
	// Undo names a route, or is "none".
	Undo      string `json:"undo,omitempty"`
	UndoCheck string `json:"undo_check,omitempty"`
	approval  string
}

func summarize(agent *belay.Agent, tool *belay.Tool, origin string) toolSummary {
	s := toolSummary{
		Agent: agent.Name, Name: tool.Name, Effect: cmp.Or(string(tool.Effect), "agent"), EffectFrom: origin,
		Routes: lists.Map(tool.Routes, func(r route.Route) string { return r.Info().ID }), Approve: tool.NeedsApproval != nil,
	}
	if s.approval = "needed for each call"; reflect.ValueOf(tool.NeedsApproval).Pointer() != reflect.ValueOf(belay.Always).Pointer() {
		s.approval = "needed for the calls that meet its condition"
	}
	if tool.ApprovalExpires > 0 {
		s.approval += ", and good for " + span(tool.ApprovalExpires)
	}
	if undo := belaytype.UndoTool(tool); undo != nil {
		if s.Undo = undo.Routes[0].Info().ID; undo.Check != nil {
			s.UndoCheck = undo.Check.Info().ID
		}
	} else if tool.Undo != nil {
		s.Undo = "none"
	}
	if _, waits := turn.WaitOf(tool); waits {
		s.IfLost = "nothing is sent; the wait outlasts a restart"
		return s
	}
	settle := "the run pauses for a person"
	if tool.Check != nil {
		s.Check, settle = tool.Check.Info().ID, "its check finds out whether it ran"
	}
	switch tool.Effect {
	case belay.Read, belay.Idempotent:
		if s.IfLost = "it is sent again"; len(tool.Routes) > 1 {
			s.IfLost += ", then by the next route"
		}
	case belay.Keyed:
		s.IfLost = "it is sent again under the same key; failing that, " + settle
	case belay.Write:
		s.IfLost = "it is not sent again; " + settle
	default:
		s.IfLost = "the agent continues from its own last step"
	}
	return s
}

func (s toolSummary) print(out *screen, withAgent bool) {
	name := s.Name
	if withAgent {
		name = s.Agent + "/" + name
	}
	out.printf("\n%s\n", out.paint(bold, oneLine(name)))
	field := func(label, text string) { out.printf("  %s %s\n", out.paint(dim, pad(label, 11)), oneLine(text)) }
	field("effect", s.Effect+" ("+s.EffectFrom+")")
	if s.Approve {
		field("approval", s.approval)
	}
	for _, id := range s.Routes {
		field("route", id)
	}
	if s.Check != "" {
		field("check", s.Check)
	}
	field("lost reply", s.IfLost)
	if s.Undo != "" {
		field("undo", s.Undo)
	}
	if s.UndoCheck != "" {
		field("undo check", s.UndoCheck)
	}
}
