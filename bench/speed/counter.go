package speed

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
)

// counter is a scripted model that calls work with the number of the step that the
// call will be, up to the last. Each answer begins with the text.
type counter struct {
	last int
	text string
}

func (counter) Info() model.Info { return model.Info{ID: "counter"} }

func (c counter) Stream(_ context.Context, req *model.Request) iter.Seq2[model.Chunk, error] {
	n := len(req.Messages) + 1 // The prompt, and then a message for each step.
	parts := []model.Part{{Text: c.text + "Done."}}
	if n <= c.last {
		call := &model.Call{ID: fmt.Sprint("call_", n), Name: "work", Arguments: fmt.Sprintf(`{"N": %d}`, n)}
		parts = []model.Part{{Text: strings.Clone(c.text)}, {Call: call}}
	}
	return func(yield func(model.Chunk, error) bool) {
		yield(model.Chunk{Answer: &model.Answer{Parts: parts}}, nil)
	}
}

// talkerOf returns an agent whose one tool is step.
func talkerOf(m counter, effect belay.Effect, step func(context.Context, int) (string, error)) *belay.Agent {
	tool := belay.NewTool("work", "Work.", effect, func(ctx context.Context, in struct{ N int }) (string, error) { return step(ctx, in.N) })
	tool.Timeout = time.Hour
	return &belay.Agent{Name: "speed", Models: []model.Model{m}, Tools: []*belay.Tool{tool}, Limits: belay.Limits{Turns: longSteps}}
}
