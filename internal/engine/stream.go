package engine

import (
	"context"
	"iter"

	"github.com/belay/belay/belaytype"
)

// Stream implements the method of belay.Runtime that has this name.
func (eng *Engine) Stream(ctx context.Context, agent *belaytype.Agent, in belaytype.Input) iter.Seq2[belaytype.Event, error] {
	return func(yield func(belaytype.Event, error) bool) {
		ctx, interrupt := context.WithCancel(ctx)
		events := make(chan belaytype.Event)
		var result *belaytype.Result
		var err error
		go func() {
			defer close(events)
			result, err = eng.runAgent(ctx, &job{agent: agent, in: in, work: converse, emit: func(e belaytype.Event) { events <- e }})
		}()
		defer func() {
			interrupt()
			for open := true; open; { // This waits for writes in flight.
				_, open = <-events
			}
		}()

		for e := range events {
			if !yield(e, nil) {
				return
			}
		}
		last := belaytype.Event{Kind: belaytype.EventResult, RunID: in.RunID, Result: result}
		if result != nil {
			last.RunID, last.Agent = result.RunID, result.Agent
		}
		yield(last, err)
	}
}
