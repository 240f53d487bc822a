package test

import (
	"context"
	"iter"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/metrics"
	"github.com/belay/belay/model"
)

// alwaysBilled is a model whose provider charges for a request even if it fails.
type alwaysBilled struct{ *belaytest.Model }

func (m alwaysBilled) Stream(ctx context.Context, req *model.Request) iter.Seq2[model.Chunk, error] {
	return func(yield func(model.Chunk, error) bool) {
		if yield(model.Chunk{Usage: model.Usage{InputTokens: 100, OutputTokens: 7}}, nil) {
			m.Model.Stream(ctx, req)(yield)
		}
	}
}

func TestEveryCountOfTokensIncludesFailedAttempts(t *testing.T) {
	scenario(t, func(r *rig) {
		spans := r.traced(false)
		collector := metrics.New(r.Runtime)
		agent := agentOf(alwaysBilled{script(down, belaytest.Failure(failure.Quota)).Named("primary")})
		agent.Models = append(agent.Models, script(done).Named("backup"))
		want := model.Usage{InputTokens: 210, OutputTokens: 19}
		r.equal("the result's", r.run(agent, belay.StatusSucceeded).Usage, want)

		stats := r.stats(belay.StatsFilter{})
		r.equal("the total, the backup's and the primary's", []model.Usage{stats.Total.Usage, stats.Models[0].Usage, stats.Models[1].Usage},
			[]model.Usage{want, usageOf(1), {InputTokens: 200, OutputTokens: 14}})
		chat := spans.attributes(1)
		r.equal("the span's", []any{chat["gen_ai.usage.input_tokens"], chat["gen_ai.usage.output_tokens"]}, []any{210, 19})
		r.ok(testutil.CollectAndCompare(collector, strings.NewReader(`
# HELP belay_tokens_total Tokens of answers and of failed attempts, as their provider reported them.
# TYPE belay_tokens_total counter
belay_tokens_total{kind="model",route="backup",type="input"} 10
belay_tokens_total{kind="model",route="backup",type="output"} 5
belay_tokens_total{kind="model",route="primary",type="input"} 200
belay_tokens_total{kind="model",route="primary",type="output"} 14
`), "belay_tokens_total"))
	})
}
