package speed

import (
	"context"
	"fmt"
	"iter"

	"github.com/belay/belay/model"
)

// counter is a scripted model that for ever calls work with the number of the step
// that the call will be.
type counter struct{}

func (counter) Info() model.Info { return model.Info{ID: "counter"} }

func (counter) Stream(_ context.Context, req *model.Request) iter.Seq2[model.Chunk, error] {
	n := len(req.Messages) + 1 // The prompt, and then a message for each step.
	call := &model.Call{ID: fmt.Sprint("call_", n), Name: "work", Arguments: fmt.Sprintf(`{"N": %d}`, n)}
	return func(yield func(model.Chunk, error) bool) {
		yield(model.Chunk{Answer: &model.Answer{Parts: []model.Part{{Call: call}}}}, nil)
	}
}
