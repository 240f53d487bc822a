package speed

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
)

// counter is a scripted model that calls work with the number of the step that the
// call will be, up to the last.
type counter struct{ last int }

func (counter) Info() model.Info { return model.Info{ID: "counter"} }

func (c counter) Stream(_ context.Context, req *model.Request) iter.Seq2[model.Chunk, error] {
	n := len(req.Messages) + 1 // The prompt, and then a message for each step.
	part := model.Part{Text: "Done."}
	if n <= c.last {
		part = model.Part{Call: &model.Call{ID: fmt.Sprint("call_", n), Name: "work", Arguments: fmt.Sprintf(`{"N": %d}`, n)}}
	}
	return func(yield func(model.Chunk, error) bool) {
		yield(model.Chunk{Answer: &model.Answer{Parts: []model.Part{part}}}, nil)
	}
}

// talkerOf returns an agent whose one tool is step.
func talkerOf(m counter, step func(context.Context, int) (string, error)) *belay.Agent {
	tool := belay.NewTool("work", "Work.", belay.Read, func(ctx context.Context, in struct{ N int }) (string, error) { return step(ctx, in.N) })
	tool.Timeout = time.Hour
	return &belay.Agent{Name: "speed", Models: []model.Model{m}, Tools: []*belay.Tool{tool}, Limits: belay.Limits{Turns: longSteps}}
}
