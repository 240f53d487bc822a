package belaytest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

func TestEachFaultDoesWhatItSays(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		fault   belaytest.Fault
		charges int
		status  belay.Status
		atLeast time.Duration
	}{
		"Pass":        {belaytest.Pass, 1, belay.StatusSucceeded, 0},
		"Unreachable": {belaytest.Unreachable, 1, belay.StatusSucceeded, 0},
		"Throttled":   {belaytest.Throttled(20 * time.Second), 1, belay.StatusSucceeded, 20 * time.Second},
		"LostRequest": {belaytest.LostRequest, 0, belay.StatusPaused, 0},
		"LostReply":   {belaytest.LostReply, 1, belay.StatusPaused, 0},
		"Timeout":     {belaytest.Timeout, 1, belay.StatusPaused, 30 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				charges, start := 0, time.Now()
				agent := billing(&charges)
				agent.Tools[0] = belaytest.Inject(agent.Tools[0], test.fault)
				result, err := run(journal.NewMemory(), agent)
				if result == nil || result.Status != test.status || charges != test.charges || time.Since(start) < test.atLeast {
					t.Errorf("got %+v, %v, with %d charges after %v", result, err, charges, time.Since(start))
				}
			})
		})
	}
}

func TestInjectLeavesTheToolAlone(t *testing.T) {
	t.Parallel()
	charges := 0
	tool := billing(&charges).Tools[0]
	belaytest.Inject(tool, belaytest.Unreachable)
	if _, err := tool.Routes[0].Call(t.Context(), route.Call{Arguments: []byte(`{}`)}); err != nil || charges != 1 {
		t.Errorf("got %v, with %d charges", err, charges)
	}
}

func TestOnlyCrashAfterCommitsItsAppend(t *testing.T) {
	t.Parallel()
	known := func(crash func(journal.Store, int) journal.Store) bool {
		store := journal.NewMemory()
		if _, err := run(crash(store, 1), billing(new(int))); !errors.Is(err, belaytest.ErrCrashed) {
			t.Fatalf("got %v", err)
		}
		rt, err := belay.New(belay.Config{Store: store})
		if err != nil {
			t.Fatal(err)
		}
		_, err = rt.Show(t.Context(), "job")
		return !errors.Is(err, belay.ErrNotFound)
	}
	if before, after := known(belaytest.CrashBefore), known(belaytest.CrashAfter); before || !after {
		t.Errorf("the run is known: %v before, %v after", before, after)
	}
}

// ask returns the pieces of text that a request yields, and how it ends.
func ask(ctx context.Context, m model.Model) (pieces []string, err error) {
	for chunk, err := range m.Stream(ctx, &model.Request{}) {
		if err != nil {
			return pieces, err
		}
		if chunk.Text != "" {
			pieces = append(pieces, chunk.Text)
		}
	}
	return pieces, nil
}

func TestAScriptStreamsWordsAndRepeatsItsLastReply(t *testing.T) {
	t.Parallel()
	m := belaytest.Script(belaytest.Say("one"), belaytest.Say("and two"))
	for _, want := range [][]string{{"one"}, {"and ", "two"}, {"and ", "two"}} {
		if got, err := ask(t.Context(), m); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}

func TestAnEmptyScriptFailsForGood(t *testing.T) {
	t.Parallel()
	if _, err := ask(t.Context(), belaytest.Script()); err == nil || failure.FromError(err).Class != failure.Permanent {
		t.Errorf("got %v", err)
	}
}

func TestAHangingReplyEndsWithItsContext(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		got, err := ask(ctx, belaytest.Script(belaytest.Reply{Text: "half", Hang: true}))
		if !errors.Is(err, context.DeadlineExceeded) || !slices.Equal(got, []string{"half"}) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestRepliesBuiltFromOneDoNotShareCalls(t *testing.T) {
	t.Parallel()
	base := belaytest.Call("a", `{}`).And("b", `{}`).And("c", `{}`)
	left, right := base.And("left", `{}`), base.And("right", map[string]int{"n": 1})
	if left.Calls[3].Name != "left" || right.Calls[3].Arguments != `{"n":1}` {
		t.Errorf("got %+v and %+v", left.Calls, right.Calls)
	}
}
