package test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
)

func (r *rig) export(runIDs ...string) []byte {
	r.Helper()
	var file bytes.Buffer
	_, err := r.Export(r.Context(), &file, runIDs...)
	r.ok(err)
	return file.Bytes()
}

func (r *rig) imports(file []byte, want belay.ExportReport) {
	r.Helper()
	moved, err := r.Import(r.Context(), bytes.NewReader(file))
	r.ok(err)
	r.equal("imported", moved, want)
}

// refuses checks that an import fails and changes nothing.
func (r *rig) refuses(file []byte, wants ...string) error {
	r.Helper()
	before := r.stored()
	_, err := r.Import(r.Context(), bytes.NewReader(file))
	if err == nil {
		r.Fatalf("this was imported:\n%s", file)
	}
	r.contains(err.Error(), wants...)
	r.equal("the store", r.stored(), before)
	return err
}

func (r *rig) elsewhere() *rig { return newRig(r.T, journal.NewMemory()) }

func TestAHalfDoneRunContinuesInAnotherStore(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, mail := new(service), new(service)
		keyed := agentOf(turns(charge, done), pay.tool("charge", belay.Keyed))
		plain := agentOf(turns(charge, done), mail.tool("charge", belay.Write))
		r.named("keyed", "").crashAt(4, keyed)
		r.named("plain", "").crashAt(4, plain)
		file := r.export()

		next := r.elsewhere()
		next.imports(file, belay.ExportReport{Runs: 2})
		next.equal("timeline", next.named("plain", "").show(), r.show())
		next.equal("runs", next.listed(), r.listed())
		next.pending(plain, belay.PendingUnknown)
		next.named("keyed", "").run(keyed, belay.StatusSucceeded)
		r.equal("plain writes, keyed ones, keys", []int{mail.count(), pay.count(), pay.distinctKeys()}, []int{1, 2, 1})

		next.imports(file, belay.ExportReport{Present: 2})
		next.run(keyed, belay.StatusSucceeded)
		r.equal("keyed writes", pay.count(), 2)
		// It can go back, since nothing has happened where it came from.
		r.imports(next.export("keyed"), belay.ExportReport{Runs: 1})
		r.equal("timeline", r.named("keyed", "").show(), next.show())
	})
}

func TestRunsBringWhatGuardsThem(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		charging := func(invoice string) *belay.Agent {
			return agentOf(turns(call("charge", args{"invoice": invoice}), done), onceByInvoice(pay.tool("charge", belay.Write)))
		}
		r.named("old", "").run(charging("1"), belay.StatusSucceeded)
		r.prune(belay.PruneOptions{}, "old")
		m := script(say("first answer"), done)
		r.named("a", "chat").run(charging("2"), belay.StatusSucceeded)
		r.named("b", "chat").run(agentOf(m), belay.StatusSucceeded)
		r.named("other", "").run(charging("3"), belay.StatusSucceeded)
		r.ok(r.store.Append(r.Context(), journal.Batch{Log: journal.Log{Kind: "lesson", Name: "x"}, ID: "1", Records: [][]byte{[]byte("\x01{}")}}))

		next := r.elsewhere()
		next.imports(r.export("b", "old", "b"), belay.ExportReport{Runs: 2, Sessions: 1, Claims: 2, Tombstones: 1})
		next.named("c", "chat").run(agentOf(m), belay.StatusSucceeded)
		r.contains(lastSeen(m), "rcpt-1", "first answer")
		next.named("again-1", "").run(charging("1"), belay.StatusSucceeded)
		next.named("again-2", "").run(charging("2"), belay.StatusSucceeded)
		_, err := next.Runtime.Run(r.Context(), charging("4"), next.named("old", "").in)
		r.misuse(err, "pruned")
		r.equal("charges", pay.count(), 3)

		next.imports(r.export(), belay.ExportReport{Runs: 1, Claims: 1, Others: 1, Present: 6})
		_, err = r.Export(r.Context(), io.Discard, "a", "nothing")
		r.misuse(err, `no run "nothing"`)
	})
}

func TestARunBringsTheClaimThatHoldsItUp(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		agent := agentOf(turns(charge, done), onceByInvoice(pay.tool("charge", belay.Write, belaytest.LostReply)))
		r.named("first", "").pending(agent, belay.PendingUnknown)
		r.named("second", "").run(agent, belay.StatusPaused)
		next := r.elsewhere()
		next.imports(r.export("second"), belay.ExportReport{Runs: 1, Claims: 1})
		next.named("second", "").run(agent, belay.StatusPaused)
		r.equal("charges", pay.count(), 1)
	})
}

func TestImportRefusesAnotherHistory(t *testing.T) {
	scenario(t, func(r *rig) {
		agent := agentOf(turns(charge, done), needingApproval(onceByInvoice(new(service).tool("charge", belay.Write))))
		finish := func(r *rig) {
			r.ok(r.Approve(r.Context(), r.in.RunID, r.pending(agent, belay.PendingApproval).Step))
			r.run(agent, belay.StatusSucceeded)
		}
		r.named("harmless", "").run(agentOf(script(done)), belay.StatusSucceeded)
		r.named("r1", "").run(agent, belay.StatusPaused)
		early := r.export()

		namesake := r.elsewhere()
		namesake.run(agentOf(script(done)), belay.StatusSucceeded)
		r.misuse(namesake.refuses(early), `a different run under the id "r1"`)
		namesake.prune(belay.PruneOptions{}, "r1")
		r.misuse(namesake.refuses(early), "pruned a different run")
		r.misuse(r.refuses(namesake.export()), "which the export has as pruned")

		twin, stale := r.elsewhere(), r.elsewhere()
		twin.imports(early, belay.ExportReport{Runs: 2, Claims: 1})
		stale.imports(early, belay.ExportReport{Runs: 2, Claims: 1})
		twin.ok(twin.Cancel(r.Context(), "r1"))
		finish(r)
		r.misuse(twin.refuses(r.export()), "has gone on both")

		rival := r.elsewhere().named("rival", "")
		finish(rival)
		r.misuse(rival.refuses(r.export()), `reservation "charge/`, `of run "r1" conflicts`)

		r.prune(belay.PruneOptions{}, "harmless", "r1")
		r.imports(early, belay.ExportReport{Present: 3})
		r.misuse(stale.refuses(r.export()), "an earlier copy")
	})
}

func TestExportRefusesARunThatIsBeingWorkedOn(t *testing.T) {
	scenario(t, func(r *rig) {
		wait := r.background(r.Context(), r.Runtime, agentOf(script(belaytest.Reply{Hang: true})))
		var file bytes.Buffer
		if _, err := r.Export(r.Context(), &file); err == nil || !strings.Contains(err.Error(), "being worked on") {
			r.Errorf("got %v", err)
		}
		r.misuse(r.elsewhere().refuses(file.Bytes()))
		r.ok(r.Cancel(r.Context(), "r1"))
		_, _ = wait()
	})
}

func TestImportRefusesEveryCutAndEveryFlippedByte(t *testing.T) {
	scenario(t, func(r *rig) {
		r.named("r1", "chat").crashAt(4, agentOf(turns(charge, done), new(service).tool("charge", belay.Write)))
		file, next := r.export(), r.elsewhere()
		for i := range file {
			r.misuse(next.refuses(file[:i]), "export")
			flipped := slices.Clone(file)
			flipped[i] ^= 1
			if err := next.refuses(flipped); !errors.Is(err, journal.ErrNewerFormat) { // The byte may be the format's number.
				r.misuse(err, "export")
			}
		}
		lines := slices.Collect(bytes.Lines(file))
		for i := range lines {
			r.misuse(next.refuses(slices.Concat(slices.Concat(lines[:i], lines[i+1:])...)), "export")
		}
		r.misuse(next.refuses(slices.Concat(file, file)), "cannot be joined")
		if err := next.refuses(bytes.Replace(file, []byte(":2}"), []byte(":3}"), 1), "upgrade"); !errors.Is(err, journal.ErrNewerFormat) {
			r.Errorf("got %v, want ErrNewerFormat", err)
		}
		next.imports(bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n")), belay.ExportReport{Runs: 1, Sessions: 1})

		r.ok(r.store.Append(r.Context(), journal.Batch{Log: journal.Log{Kind: "run", Name: "newer"}, ID: "1", Records: [][]byte{[]byte("\x03{}")}}))
		r.contains(r.elsewhere().refuses(r.export()).Error(), `run "newer"`, "upgrade")
	})
}

func TestImportIsSafeToCrashAnywhere(t *testing.T) {
	untilWhole(t, 4, func(r *rig, dying *belay.Runtime) error {
		pay, source := new(service), r.elsewhere()
		agent := agentOf(script(done, charge, done), onceByInvoice(pay.tool("charge", belay.Write, belaytest.LostReply)))
		source.named("a", "chat").run(agent, belay.StatusSucceeded)
		source.named("b", "chat").pending(agent, belay.PendingUnknown)
		file := source.export()

		_, crash := dying.Import(r.Context(), bytes.NewReader(file))
		for _, id := range r.listed() {
			r.equal("timeline", r.named(id, "").show(), source.named(id, "").show())
		}
		_, err := r.Import(r.Context(), bytes.NewReader(file))
		r.ok(err)
		r.equal("the store", r.stored(), source.stored())
		return crash
	})
}

// FuzzImport checks that whatever is imported can be shown.
func FuzzImport(f *testing.F) {
	source, _ := belay.New(belay.Config{Store: journal.NewMemory()})
	var seed bytes.Buffer
	if _, err := source.Run(f.Context(), agentOf(script(done)), belay.Input{Prompt: "Hello.", Session: "chat"}); err != nil {
		f.Fatal(err)
	}
	if _, err := source.Export(f.Context(), &seed); err != nil {
		f.Fatal(err)
	}
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, file []byte) {
		r := newRig(t, journal.NewMemory())
		if _, err := r.Import(t.Context(), bytes.NewReader(file)); err != nil {
			r.equal("the store", r.stored(), "")
		}
		for _, id := range r.listed() {
			r.named(id, "").show()
		}
	})
}

// afterAcquire lets something happen once, just after a run has got its owner.
type afterAcquire struct {
	journal.Store
	then func()
}

func (s *afterAcquire) Acquire(ctx context.Context, log journal.Log) (journal.Lease, error) {
	lease, err := s.Store.Acquire(ctx, log)
	if then := s.then; log.Kind == "run" && then != nil {
		s.then = nil
		then()
	}
	return lease, err
}

func TestImportBesideAStartOfTheSameRun(t *testing.T) {
	ctx, agent, in, writes := t.Context(), &belay.Agent{Name: "a"}, belay.Input{RunID: "r"}, 0
	flow := func(ctx context.Context, f *belay.Flow) (string, error) {
		return belay.Do(ctx, f, belay.Task{Name: "pay", Effect: belay.Write}, 1, func(context.Context, int) (string, error) { writes++; return "paid", nil })
	}
	old, _ := belay.New(belay.Config{Store: journal.NewMemory()})
	if _, err := old.RunFlow(ctx, agent, in, flow); err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if _, err := old.Export(ctx, &file); err != nil {
		t.Fatal(err)
	}
	store := &afterAcquire{Store: journal.NewMemory()}
	rt, _ := belay.New(belay.Config{Store: store})
	store.then = func() {
		if _, err := rt.Import(ctx, bytes.NewReader(file.Bytes())); err != nil {
			t.Error(err)
		}
	}
	_, err := rt.RunFlow(ctx, agent, in, flow)
	if _, unreadable := rt.Show(ctx, "r"); err != nil || unreadable != nil || writes != 1 {
		t.Errorf("run: %v; show: %v; writes: %d", err, unreadable, writes)
	}
}
