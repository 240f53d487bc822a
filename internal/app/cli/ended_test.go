//go:build unix

package cli

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
	"github.com/belay/belay/store/sqlite"
)

func TestACallHandedOutAtACancelIsListedAndResolved(t *testing.T) {
	t.Parallel()
	f := withProvider(t, newModel(t, charge, done).url)
	p := f.puppet()
	wantInOrder(t, p.ask(), "200", "invoice")
	for _, said := range []*transcript{f.belay(0, "cancel", "r").err, p.exit(0).err, f.preparePuppet().start().exits(1).err, f.belay(0, "show", "r").out} {
		wantInOrder(t, said, "cancelled", "belay resolve r 1.0 --done RESULT", "If it did not run:", "only corrects its record")
		wantAbsent(t, said, "To continue")
	}
	wantExactly(t, f.belay(0, "resolve", "r", "1.0", "--not-run").err, "Step 1.0 is recorded as not run.\n")
	wantAbsent(t, f.belay(0, "show", "r").out, "belay resolve")
}

func TestADamagedRunIsCancelledExportedAndPruned(t *testing.T) {
	t.Parallel()
	f := configured(t, newModel(t, done), "store: sqlite:runs.db\n")
	f.belay(0, "run", "--run-id", "sound", "Go.")
	store, err := sqlite.Open(t.Context(), filepath.Join(f.dir, "runs.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	if err := store.Append(t.Context(), journal.Batch{Log: journal.Log{Kind: "run", Name: "bad"}, ID: "1",
		Records: [][]byte{[]byte("\x01?")}, Summary: journal.Summary{Status: "running"}}); err != nil {
		t.Fatal(err)
	}
	wantInOrder(t, f.belay(1, "resume", "bad").err, "damaged", "belay cancel bad")
	wantInOrder(t, f.belay(0, "export", "-o", "all.belay").err, "Exported 1 run", `run "bad" is damaged, and was left out`)
	f.belay(0, "import", "all.belay", "--store=next.db")
	wantInOrder(t, f.belay(2, "run", "--run-id", "bad", "Go.", "--store=next.db").err, "cannot be used again")

	wantExactly(t, f.belay(0, "cancel", "bad").err, "Run bad is cancelled.\n")
	wantInOrder(t, f.belay(0, "show", "bad").out, "cancelled", "damaged")
	wantInOrder(t, f.belay(1, "resume", "bad").err, "was cancelled")
	wantExactly(t, f.belay(0, "prune", "--older-than", "0").out, "bad\nsound\n")
}

func TestADamagedSessionIsNotBlamedOnItsNewRun(t *testing.T) {
	t.Parallel()
	f := configured(t, newModel(t, done), "store: sqlite:runs.db\n")
	store, err := sqlite.Open(t.Context(), filepath.Join(f.dir, "runs.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	if err := store.Append(t.Context(), journal.Batch{Log: journal.Log{Kind: "session", Name: "bad"}, ID: "1", Records: [][]byte{[]byte("\x01?")}}); err != nil {
		t.Fatal(err)
	}
	said := f.belay(1, "run", "--run-id", "new", "--session", "bad", "Go.").err
	wantInOrder(t, said, "damaged", "another session")
	wantAbsent(t, said, "cancel new")
	f.belay(0, "run", "--run-id", "new", "--session", "other", "Go.")
}

func TestAdviceFitsTheKindOfPendingStep(t *testing.T) {
	t.Parallel()
	a, shown := onFakeTerminal()
	a.adviseNext(a.out, &belay.Result{RunID: "r", Door: belay.DoorFlow, Status: belay.StatusPaused,
		Pending: []belay.Pending{{Step: "1", Tool: "wire", Kind: belay.PendingEscalated, HasRun: true}}})
	wantInOrder(t, shown, "did not replay", "Restore the code", "belay resolve r 1 --done", "run the flow again")
	wantAbsent(t, shown, "--not-run")
	wantAbsent(t, shown, "belay resume")

	a.adviseNext(a.out, &belay.Result{RunID: "r", Status: belay.StatusPaused, Pending: []belay.Pending{{Step: "2", Kind: belay.PendingUnknown}}})
	wantInOrder(t, shown, "its own tools", "belay resolve r 2 --done TEXT", "the request sent again", "--not-run", "belay resume r")
}

func TestShowGivesTheTokensOfAFailedAttempt(t *testing.T) {
	t.Parallel()
	a, shown := onFakeTerminal()
	timelineView{screen: a.out, Timeline: new(belay.Timeline)}.printAttempt(&belay.Attempt{Usage: model.Usage{InputTokens: 100, OutputTokens: 7}}, false)
	wantInOrder(t, shown, "100 tokens in, 7 out")
}

func TestACallHandedOutAtACancelIsAnnouncedOnceWhenItsProgramExits(t *testing.T) {
	t.Parallel()
	h, f := newHook(t, http.StatusOK), withProvider(t, newModel(t, charge, done).url)
	f.write("belay.yaml", h.config())
	p := f.puppet()
	wantInOrder(t, p.ask(), "200", "invoice")
	f.belay(0, "cancel", "r")
	p.exit(0)
	wantInOrder(t, h.wantRequests(t, 1)[0], "run.paused", `"status":"cancelled"`, `"kind":"unknown"`, "belay resolve r 1.0 --done")
	f.preparePuppet().start().exits(1)
	h.wantRequests(t, 1)
}
