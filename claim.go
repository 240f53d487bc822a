package belay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// claim is a record in the log of one value of [Tool.OnceBy]. The last one names
// the only step that may have made the write; that step's run knows whether it
// did. Once it has, a copy of the result is added, to outlive the run.
type claim struct {
	Run    string        `json:"run"`
	Nonce  string        `json:"nonce"`
	Step   string        `json:"step"`
	Result *event.Result `json:"result,omitempty"`
}

func (c claim) sameStep(other claim) bool { return c.Nonce == other.Nonce && c.Step == other.Step }

func (c *call) checkOnceBy() error {
	for _, name := range c.tool.OnceBy {
		if c.values[name] == nil {
			return fmt.Errorf("the argument %q is required: it tells this write from others", name)
		}
	}
	return nil
}

func (c *call) claimLog() journal.Log {
	key := map[string]any{}
	for _, name := range c.tool.OnceBy {
		key[name] = c.values[name]
		// Invoice 17 is invoice "17".
		if number, ok := key[name].(json.Number); ok {
			key[name] = schema.Exact(number)
		}
	}
	return journal.Log{Kind: "once", Name: c.tool.Name + "/" + schema.Digest(key)}
}

// runClaimed runs a tool step, under its business key if it has one.
func (o *owner) runClaimed(ctx context.Context, c *call, spec *step.Spec) error {
	if len(c.tool.OnceBy) == 0 {
		return o.x.Run(ctx, spec)
	}
	return o.runOnce(ctx, c, spec)
}

func (o *owner) runOnce(ctx context.Context, c *call, spec *step.Spec) error {
	held, err := lease.Wait(ctx, o.store, c.claimLog())
	if err != nil {
		return err
	}
	defer held.Release()
	claims, err := readAll[claim](ctx, o.store, held.Log)
	if err != nil {
		return err
	}
	record := func(next claim) error {
		claims = append(claims, next)
		return held.Append(ctx, len(claims)-1, journal.Summary{}, next)
	}

	mine := claim{Run: o.in.RunID, Nonce: o.x.Nonce, Step: c.ID}
	var last claim
	if len(claims) > 0 {
		last = claims[len(claims)-1]
	}
	if spec.Claim, err = o.standingOf(ctx, last, mine); err != nil {
		return err
	}
	switch {
	case spec.Claim.Result != nil && last.Result == nil:
		last.Result = spec.Claim.Result
		err = record(last)
	case spec.Claim.Result == nil && spec.Claim.InDoubt == "" && !last.sameStep(mine):
		err = record(mine)
	}
	if err != nil {
		return err
	}

	spec.Claim.Confirm = held.Confirm
	if err := o.x.Run(ctx, spec); err != nil {
		return err
	}
	if result := o.log.Step(c.ID).Result; result.Outcome == event.Succeeded && spec.Claim.Result == nil {
		mine.Result = keptResult(result)
		_ = record(mine) // If this is lost, the next claimant finds the result in the run.
	}
	return nil
}

// standingOf finds out what became of the last claim.
func (o *owner) standingOf(ctx context.Context, last, mine claim) (step.Claim, error) {
	if last.Run == "" || last.Result != nil || last.sameStep(mine) {
		return step.Claim{Result: last.Result}, nil
	}
	run, err := o.load(ctx, last.Run, nil)
	if errors.Is(err, ErrNotFound) || err == nil && run.Start.Nonce != last.Nonce {
		return step.Claim{InDoubt: fmt.Sprintf("run %q, which is no longer in the store", last.Run)}, nil
	}
	if err != nil {
		return step.Claim{}, err
	}
	switch s := run.Step(last.Step); {
	case s.Result != nil && s.Result.Outcome == event.Succeeded:
		return step.Claim{Result: keptResult(s.Result)}, nil
	case mayYetRun(run, s):
		return step.Claim{InDoubt: fmt.Sprintf("step %s of run %q", last.Step, last.Run)}, nil
	}
	return step.Claim{}, nil
}

// mayYetRun reports whether a step that has claimed a write may have made it, or may
// make it without looking at the claim again.
func mayYetRun(run *state.Run, s state.Step) bool {
	switch {
	case s.InFlight || s.Doubt != nil || s.Exposed:
		return true
	case s.Result != nil || run.Status == event.StatusCancelled:
		return false
	case s.Hold != nil:
		return s.Hold.Kind == event.Escalated // A person may be doing it by hand.
	}
	return run.Start.Door == event.Gateway // It may be on its way to the program.
}

func keptResult(result *event.Result) *event.Result {
	return &event.Result{Outcome: result.Outcome, Sealed: mask.Sealed{Text: result.Text}, Media: result.Media}
}

// readAll decodes a log that is not a run's.
func readAll[T any](ctx context.Context, store journal.Store, log journal.Log) ([]T, error) {
	var values []T
	for record, err := range store.Read(ctx, log, 0) {
		var value T
		if err == nil {
			err = event.Decode(record, &value)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s %q: %w", log.Kind, log.Name, err)
		}
		values = append(values, value)
	}
	return values, nil
}
