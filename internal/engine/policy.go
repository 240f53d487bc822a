package engine

import (
	"cmp"
	"time"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/decide"
)

// retryOf fills in retry settings from those of base, and then from the defaults.
func retryOf(r, base belaytype.Retry) decide.Retry {
	return decide.Retry{
		Attempts: cmp.Or(r.Attempts, base.Attempts, 4),
		Base:     cmp.Or(r.Base, base.Base, 250*time.Millisecond),
		Cap:      cmp.Or(r.Cap, base.Cap, 30*time.Second),
		MaxWait:  max(0, cmp.Or(r.MaxWait, base.MaxWait, time.Minute)),
	}
}

func timeoutOf(tool *belaytype.Tool) time.Duration { return cmp.Or(tool.Timeout, 30*time.Second) }

func policyOf(tool *belaytype.Tool, agent *belaytype.Agent) decide.Policy {
	return decide.Policy{
		Retry:             retryOf(tool.Retry, agent.Retry),
		Write:             tool.Effect.Writes(),
		Keyed:             tool.Effect == belaytype.Keyed,
		Looks:             looks(tool),
		HasCheck:          tool.Check != nil,
		SettleAfter:       max(0, cmp.Or(tool.SettleAfter, timeoutOf(tool))),
		KeyTTL:            cmp.Or(tool.KeyTTL, 24*time.Hour),
		AskOnRepeat:       tool.OnRepeat == belaytype.RepeatAsk,
		EscalatePermanent: tool.OnPermanent == belaytype.ExhaustedEscalate,
		ApprovalExpires:   tool.ApprovalExpires,
		Escalate:          tool.OnExhausted == belaytype.ExhaustedEscalate,
	}
}

// looks reports whether a tool is a read, or may well be one.
func looks(tool *belaytype.Tool) bool {
	return tool.Effect == belaytype.Read || tool.ReadOnlyHint || tool.Undeclared
}
