package formats

import (
	"bytes"
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
)

func TestARunOfTheFirstFormatIsReplayedRewoundAndUndone(t *testing.T) {
	t.Parallel()
	store, err := openers["export"](t, "testdata/v1")
	must(t, err)
	w, ctx := newWorld(t, store), t.Context()
	for _, id := range []string{"finished", "failed", "half-done"} {
		agent := w.agent(plots[id]...)
		for _, tool := range agent.Tools {
			tool.Undo = belay.UndoWith("undo", func(ctx context.Context, _ order, receipt string) error {
				w.serve(ctx, "undo "+receipt)
				return nil
			})
		}
		differences, err := belaytest.Replay(ctx, bytes.NewReader(read(t, "testdata/v1/export.belay")), id, agent)
		if err != nil || differences != nil {
			t.Errorf("the replay of %s has the differences %v and the error %v", id, differences, err)
		}
		_, err = w.Rewind(ctx, id, "1", id+"-again")
		must(t, err)
		if result, _ := w.Runtime.Run(ctx, agent, belay.Input{RunID: id + "-again"}); id != "half-done" {
			w.wantStatus(belay.StatusSucceeded)(result, nil)
		} else { // Its model insists on the charge that is left over.
			w.wantStatus(belay.StatusPaused)(result, nil)
		}
		must(t, w.Undo(ctx, id+"-again"))
		w.wantStatus(belay.StatusCancelled)(w.Runtime.Run(ctx, agent, belay.Input{RunID: id + "-again"}))
	}
	w.wantStatus(belay.StatusSucceeded)(w.Runtime.Run(ctx, w.agent(call("settle", "1")), belay.Input{Prompt: "Settle."}))
	want := []string{"undo receipt for settle 1", "undo receipt for charge 7", "undo receipt for charge 4", "settle 1"}
	if diff := cmp.Diff(want, w.ledger); diff != "" {
		t.Errorf("the calls that reached a service (-want +got):\n%s", diff)
	}
}
