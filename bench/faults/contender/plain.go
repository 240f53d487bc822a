package contender

import (
	"context"

	"github.com/belay/belay/model"
)

// plain makes a contender that keeps nothing on disk, so that a kill sends its runs back
// to their prompts.
func plain(c *clients, work func(context.Context, *errand) (string, error)) Contender {
	return func(ctx context.Context, job Job) (Outcome, error) {
		answer, err := work(ctx, newErrand(c, job))
		return judge(job.Run, answer, err), nil
	}
}

// noRetry ends a run at its first error.
func noRetry(ctx context.Context, e *errand) (string, error) { return pass(ctx, e, 0) }

// retryRun starts a run again at its first error, on the other host.
func retryRun(ctx context.Context, e *errand) (answer string, err error) {
	for attempt := range attempts {
		if attempt > 0 {
			backOff(ctx, (attempt-1)/len(e.models))
		}
		if answer, err = pass(ctx, e, attempt); err == nil {
			break
		}
	}
	return answer, err
}

func pass(ctx context.Context, e *errand, attempt int) (string, error) {
	once := func(call model.Call) (string, error) { return e.call(ctx, attempt, call) }
	return loop{
		ask:  func(request *model.Request) (*model.Answer, error) { return e.ask(ctx, attempt, request) },
		call: once, refund: once,
	}.converse(e.run)
}

// feedErrors retries a model request as the vendors' SDKs do, and gives every error of a
// tool to the model, whose next call is the retry.
func feedErrors(ctx context.Context, e *errand) (string, error) {
	failures := map[string]int{}
	return loop{
		tell: true,
		ask: func(request *model.Request) (*model.Answer, error) {
			return retry(ctx, attempts, len(e.models), func(attempt int) (*model.Answer, error) { return e.ask(ctx, attempt, request) })
		},
		call: func(call model.Call) (string, error) {
			attempt := failures[call.Name]
			text, err := e.call(ctx, attempt, call)
			if err != nil && retryable(err) {
				failures[call.Name]++
				backOff(ctx, attempt/len(e.models))
			}
			return text, err
		},
		refund: func(call model.Call) (string, error) {
			return retry(ctx, attempts, 1, func(attempt int) (string, error) { return e.call(ctx, attempt, call) })
		},
	}.converse(e.run)
}
