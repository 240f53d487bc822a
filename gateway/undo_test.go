package gateway_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/gateway"
	"github.com/belay/belay/journal"
)

func TestAFrameworksWritesAreUndoneForTheirTenant(t *testing.T) {
	t.Parallel()
	p := newProvider()
	t.Cleanup(p.Close)
	rt, err := belay.New(belay.Config{Store: journal.NewMemory()})
	must(t, err)
	var refunds []string
	refund := belay.UndoWith("refund", func(ctx context.Context, _ struct{}, receipt string) error {
		refunds = append(refunds, belay.CurrentRun(ctx).Scope+" "+receipt)
		return nil
	})
	g, err := gateway.New(gateway.Config{Runtime: rt, Agent: &belay.Agent{Name: "shop", OnFailure: belay.FailureUndo},
		Declared: []*belay.Tool{{Name: "charge", Undo: refund}}})
	must(t, err)
	defer g.Close()
	f, starts := &framework{client: &http.Client{Transport: g}, baseURL: p.URL + "/v1"}, 0
	order := func(runID, scope string, outcome error) (*belay.Result, error) {
		return g.RunJob(t.Context(), gateway.Job{RunID: runID, Scope: scope}, func(ctx context.Context) error {
			if starts++; belay.CurrentRun(ctx).Scope != scope {
				t.Errorf("the function is told of %+v", belay.CurrentRun(ctx))
			}
			_, err := f.run(ctx, "Charge.")
			return errors.Join(err, outcome)
		})
	}

	for range 2 {
		if result, err := order("stopped", "acme", belay.Stop(errors.New("no carrier"))); !errors.Is(err, belay.ErrCancelled) || len(result.Undone) != 1 {
			t.Fatalf("got %+v and %v, want a run that is undone", result, err)
		}
	}
	_, err = order("shipped", "beta", nil)
	must(t, err)
	if _, err := order("shipped", "acme", nil); !errors.Is(err, belay.ErrUsage) {
		t.Errorf("another tenant got %v, want a refusal", err)
	}
	if _, err := g.Undo(t.Context(), "shipped"); !errors.Is(err, belay.ErrCancelled) {
		t.Errorf("the undo ended with %v", err)
	}
	if want := []string{"acme rcpt-1", "beta rcpt-2"}; !slices.Equal(refunds, want) || starts != 2 {
		t.Errorf("got the refunds %q after %d starts, want %q after 2", refunds, starts, want)
	}
}

func TestCurrentRunIsTheInnermost(t *testing.T) {
	rt, err := belay.New(belay.Config{Store: journal.NewMemory()})
	if err != nil {
		t.Fatal(err)
	}
	g, err := gateway.New(gateway.Config{Runtime: rt})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	var seen []string
	flow := func(ctx context.Context, runID string, fn func(context.Context) error) error {
		_, err := rt.RunFlow(ctx, &belay.Agent{Name: "flow"}, belay.Input{RunID: runID}, func(ctx context.Context, _ *belay.Flow) (string, error) {
			seen = append(seen, belay.CurrentRun(ctx).ID)
			return "", fn(ctx)
		})
		return err
	}
	err = flow(t.Context(), "outer", func(ctx context.Context) error {
		_, err := g.Run(ctx, "program", func(ctx context.Context) error {
			seen = append(seen, belay.CurrentRun(ctx).ID)
			return flow(ctx, "inner", func(context.Context) error { return nil })
		})
		return err
	})
	if want := []string{"outer", "program", "inner"}; err != nil || !slices.Equal(seen, want) {
		t.Errorf("the code was told of the runs %q, and ended with %v; want %q", seen, err, want)
	}
}
