package step

import (
	"encoding/json"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/structured"
	"github.com/belay/belay/route"
)

// richResult is [Executor.textResult] for a reply that may have data beside its text. The model is given
// both in one text.
func (x *Executor) richResult(reply route.Result, call Call) *event.Result {
	rich, text := event.Rich{}, reply.Text
	if more := structured.Beyond(reply.Text, reply.Structured); more != "" {
		rich.Text = new(x.textResult(reply.Text, call.KeepTokens).Text)
		text += "\n" + more
	}
	result := x.textResult(text, call.KeepTokens)
	if !call.Rich {
		return result
	}
	masked := func(data json.RawMessage) string {
		if text := x.SealResult(string(data), call.KeepTokens).Text; json.Valid([]byte(text)) {
			return text
		}
		return "" // There is none, or a secret stood where no string does.
	}
	if rich.Structured, rich.Blocks = masked(reply.Structured), masked(reply.Blocks); rich != (event.Rich{}) {
		result.Rich = &rich
	}
	return result
}
