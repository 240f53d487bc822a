package test

import (
	"context"
	"iter"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/model"
)

// billed is a model whose provider reports 100 input tokens before each reply.
type billed struct{ *belaytest.Model }

func (b billed) Stream(ctx context.Context, req *model.Request) iter.Seq2[model.Chunk, error] {
	return func(yield func(model.Chunk, error) bool) {
		if yield(model.Chunk{Usage: model.Usage{InputTokens: 100}}, nil) {
			b.Model.Stream(ctx, req)(yield)
		}
	}
}

func TestFailedAttemptsCountTheirTokensOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		agent := agentOf(billed{script(down, belaytest.Reply{Hang: true}, done)})
		r.run(agent, belay.StatusSucceeded)
		r.restart()
		r.equal("usage", r.show().Usage, model.Usage{InputTokens: 210, OutputTokens: 5})
	})
}

func TestTheTokenLimitEndsTheRetriesOfOneRequest(t *testing.T) {
	scenario(t, func(r *rig) {
		m := script(down)
		agent := agentOf(billed{m})
		agent.Limits.Tokens = 150
		for range 2 {
			r.contains(r.run(agent, belay.StatusFailed).Reason, "limits.tokens")
			r.restart()
		}
		r.equal("requests", len(m.Requests()), 2)
	})
}
