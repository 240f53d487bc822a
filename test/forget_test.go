package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/journal"
)

// everything returns the names, the labels and the records of all logs, as the store has them.
func (r *rig) everything() string {
	var all strings.Builder
	for _, kind := range []string{"run", "session", "once", "lesson", "verdict", "wait", "pruned", "forgotten", "forgetting", "spare", "rewind", "alerts", "seal"} {
		heads, err := r.store.List(r.Context(), journal.Query{Kind: kind})
		r.ok(err)
		for _, head := range heads {
			fmt.Fprintln(&all, head.Log, head.Status, head.Label)
			for record, err := range r.store.Read(r.Context(), head.Log, 0) {
				r.ok(err)
				all.Write(record)
			}
		}
	}
	return all.String()
}

// forget checks which runs go.
func (r *rig) forget(options belay.ForgetOptions, want ...string) *belay.ForgetReport {
	r.Helper()
	report, err := r.Forget(r.Context(), options)
	r.ok(err)
	r.equal("forgotten", forgottenIn(report), want)
	return report
}

func forgottenIn(report *belay.ForgetReport) (ids []string) {
	for _, run := range report.Forgotten {
		ids = append(ids, run.RunID)
	}
	slices.Sort(ids)
	return ids
}

// chargeAda charges invoice 17 once, with a note and a receipt that name her.
func chargeAda(pay *service, faults ...belaytest.Fault) *belay.Agent {
	pay.reply = func(context.Context, int, args) (string, error) { return "receipt of Lovelace", nil }
	return agentOf(turns(call("charge", args{"invoice": "17", "note": "for Lovelace"}), done), onceByInvoice(pay.tool("charge", belay.Write, faults...)))
}

// chargedAgain has another run ask for that charge, and returns what its model was told.
func (r *rig) chargedAgain(id string, pay *service) string {
	r.Helper()
	m := turns(charge, done)
	r.named(id, "").run(agentOf(m, onceByInvoice(pay.tool("charge", belay.Write))), belay.StatusSucceeded)
	return lastSeen(m)
}

// unlistable is a store whose index of reservations is damaged.
type unlistable struct{ journal.Store }

func (s unlistable) List(ctx context.Context, query journal.Query) ([]journal.Head, error) {
	if query.Kind == "once" {
		return nil, journal.ErrDamaged
	}
	return s.Store.List(ctx, query)
}

func TestForgettingFailsIfItCannotListTheCopies(t *testing.T) {
	scenario(t, func(r *rig) {
		r.run(chargeAda(new(service)), belay.StatusSucceeded)
		rt, err := belay.New(belay.Config{Store: unlistable{r.store}})
		r.ok(err)
		_, err = rt.Forget(r.Context(), belay.ForgetOptions{RunID: r.in.RunID})
		r.equal("whether it tells of the damage", errors.Is(err, journal.ErrDamaged), true)
	})
}

func TestAForgottenRunLeavesNothingAndCannotRunAgain(t *testing.T) {
	for _, pruned := range []bool{false, true} {
		for _, options := range []belay.ForgetOptions{{RunID: "ada@example.com"}, {Session: "chat-ada"}, {Scope: "ada-ltd"}} {
			t.Run(fmt.Sprint(options, pruned), func(t *testing.T) {
				scenario(t, func(r *rig) {
					pay := new(service)
					r.in = belay.Input{RunID: "ada@example.com", Session: "chat-ada", Scope: "ada-ltd", Prompt: "Charge Lovelace."}
					r.run(chargeAda(pay), belay.StatusSucceeded)
					if pruned {
						r.prune(belay.PruneOptions{}, "ada@example.com")
					}
					before, preview := r.everything(), options
					preview.DryRun = true
					foreseen := r.forget(preview, "ada@example.com")
					r.equal("the store after a dry run", r.everything(), before)
					r.equal("report", r.forget(options, "ada@example.com"), foreseen)
					r.equal("reservations", foreseen.Reservations, 1)
					r.lacks(r.everything(), "Lovelace", "ada@", "-ada", "ada-", "invoice")
					r.forget(options)

					r.refused(errorOf(r.Runtime.Run(r.Context(), chargeAda(pay), r.in)), belay.ErrNotFound, "has been forgotten")
					r.in.Prompt = "Charge it."
					r.contains(r.chargedAgain("later", pay), "already made", "erased")
					r.contains(warningsOf(&r.show().Result), "has been forgotten")
					r.equal("charges", pay.count(), 1)
					r.forget(belay.ForgetOptions{RunID: "later"}, "later")
					r.ok(r.ReleaseOnce(r.Context(), "ada-ltd", "charge", []byte(`{"invoice":17}`)))
					r.chargedAgain("freed", pay)
					r.equal("charges", pay.count(), 2)
				})
			})
		}
	}
}

func TestAFlowGetsAnErrorForAnErasedResult(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		r.withKeys(oldKey).run(chargeAda(pay), belay.StatusSucceeded)
		r.forget(belay.ForgetOptions{RunID: "r1"}, "r1")
		r.withKeys(newKey, oldKey).named("other", "").run(agentOf(turns(done)), belay.StatusSucceeded)

		// What stays of the run does not depend on the key that it was sealed with.
		r.withKeys(newKey)
		r.refused(errorOf(r.Runtime.Run(r.Context(), chargeAda(pay), r.named("r1", "").in)), belay.ErrNotFound, "forgotten")
		for range 2 {
			var err error
			r.named("flow", "").flow(func(ctx context.Context, flow *belay.Flow) (string, error) {
				_, err = belay.Do(ctx, flow, belay.Task{Name: "charge", Effect: belay.Write, OnceBy: []string{"invoice"}}, args{"invoice": 17}, pay.serve)
				return "", err
			}, belay.StatusFailed)
			failed, _ := errors.AsType[*belay.StepError](err)
			r.equal("code", failed.Code, "erased")
		}
		r.equal("charges", pay.count(), 1)
	})
}

// withCopies makes a run for Ada, and one of each kind that holds a copy of it or does not.
func (r *rig) withCopies(pay *service) (copies []string) {
	r.Helper()
	chat := func(id string) { r.named(id, "chat").run(agentOf(script(say("noted in "+id))), belay.StatusSucceeded) }
	chat("before")
	r.named("ada-1", "chat").run(func() *belay.Agent {
		agent := chargeAda(pay)
		agent.Models[0] = script(call("charge", args{"invoice": "17", "note": "for Lovelace"}), done)
		return agent
	}(), belay.StatusSucceeded)
	r.rewind("2", "ada-2")
	r.named("ada-2", "chat").run(agentOf(script(say("Lovelace has paid"))), belay.StatusSucceeded)
	chat("ada-3")
	r.contains(r.chargedAgain("ada-4", pay), "Lovelace")
	r.chargedAgain("ada-5", pay)
	r.named("unrelated", "").run(agentOf(turns(call("charge", args{"invoice": "18"}), done), onceByInvoice(new(service).tool("charge", belay.Write))), belay.StatusSucceeded)
	return []string{"ada-1", "ada-2", "ada-3", "ada-4", "ada-5"}
}

// historyOfChat returns what a new run of that session shows its model.
func (r *rig) historyOfChat(id string) string {
	m := script(done)
	r.named(id, "chat").run(agentOf(m), belay.StatusSucceeded)
	return lastSeen(m)
}

func TestForgettingErasesTheRunsThatHoldCopies(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		copies, serving := r.withCopies(pay), r.Runtime
		r.restart()
		report := r.forget(belay.ForgetOptions{RunID: "ada-1"}, copies...)
		r.contains(fmt.Sprint(report.Forgotten), "{ada-1 }", "rewind", "once_by", "its session")
		r.equal("runs", r.listed(), []string{"unrelated", "before"})
		r.lacks(r.everything(), "Lovelace", "ada-")

		r.Runtime = serving // It has the session's history in memory.
		history := r.historyOfChat("next")
		r.contains(history, "noted in before")
		r.lacks(history, "Lovelace", "ada-")
	})
}

func TestForgettingLeavesAnotherRunsReservation(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := replying(classed(failure.Permanent), "rcpt-2")
		r.named("ada", "").run(agentOf(turns(call("charge", args{"invoice": "17", "note": "Lovelace"}), done), onceByInvoice(pay.tool("charge", belay.Write))), belay.StatusSucceeded)
		r.chargedAgain("maker", pay)
		r.chargedAgain("ada-taker", pay)
		r.forget(belay.ForgetOptions{RunID: "ada"}, "ada")
		r.forget(belay.ForgetOptions{RunID: "ada-taker"}, "ada-taker")
		r.lacks(r.everything(), "Lovelace", `"ada`)
		r.contains(r.chargedAgain("later", pay), "rcpt-2")
		r.equal("attempts", pay.count(), 2)
	})
}

func TestAValueWhoseWriteWasNotMadeStaysFree(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := replying(classed(failure.Permanent), "rcpt-2")
		r.chargedAgain("declined", pay)
		r.forget(belay.ForgetOptions{RunID: "declined"}, "declined")
		r.contains(r.chargedAgain("later", pay), "rcpt-2")
	})
}

func TestForgettingRefusesWhatPruningKeeps(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		r.in.Scope = "acme"
		r.named("paid", "").run(chargeAda(pay), belay.StatusSucceeded)
		r.named("taker", "").run(agentOf(turns(charge, call("ship", args{}), done), onceByInvoice(pay.tool("charge", belay.Write)),
			needingApproval(pay.tool("ship", belay.Write))), belay.StatusPaused)
		r.named("doubt", "").run(agentOf(turns(charge, done), pay.tool("charge", belay.Write, belaytest.LostReply)), belay.StatusPaused)
		r.ok(r.Cancel(r.Context(), "doubt"))
		r.named("owned", "").run(agentOf(turns(done)), belay.StatusSucceeded)
		r.ok(errorOf(r.store.Acquire(r.Context(), journal.Log{Kind: "run", Name: "owned"})))
		before := r.everything()
		for id, want := range map[string]string{"paid": `"taker" must go with it`, "taker": "it is paused", "doubt": "resolve it first", "owned": "a process is working"} {
			r.refused(errorOf(r.Forget(r.Context(), belay.ForgetOptions{RunID: id})), belay.ErrBusy, want)
		}
		r.refused(errorOf(r.Forget(r.Context(), belay.ForgetOptions{RunID: "nobody"})), belay.ErrNotFound)
		r.refused(errorOf(r.Forget(r.Context(), belay.ForgetOptions{RunID: "paid", Within: "other"})), belay.ErrNotFound)
		r.misuse(errorOf(r.Forget(r.Context(), belay.ForgetOptions{})), "name one")
		r.forget(belay.ForgetOptions{Scope: "other"})
		r.equal("the store", r.everything(), before)

		r.ok(r.Cancel(r.Context(), "taker"))
		report, err := r.Forget(r.Context(), belay.ForgetOptions{Scope: "acme"})
		r.refused(err, belay.ErrBusy, "2 runs were not forgotten")
		r.equal("forgotten", forgottenIn(report), []string{"paid", "taker"})
	})
}

func TestForgettingErasesLessons(t *testing.T) {
	for _, pruned := range []bool{false, true} {
		t.Run(fmt.Sprint(pruned), func(t *testing.T) {
			scenario(t, func(r *rig) {
				agent := agentOf(looks(2), replying(errors.New("Lovelace owns that"), "ok").tool("look", belay.Read))
				agent.Lessons, agent.Interpreter = true, script(say("arguments"))
				r.run(agent, belay.StatusSucceeded)
				if pruned {
					r.prune(belay.PruneOptions{}, "r1")
				}
				r.contains(r.everything(), "Lovelace")
				report := r.forget(belay.ForgetOptions{RunID: "r1"}, "r1")
				r.equal("lessons", report.Lessons, 1)
				r.lacks(r.everything(), "Lovelace")
			})
		})
	}
}

// dying is a store for a process that dies before its nth change, be that an append or a deletion.
type dying struct {
	journal.Store
	n int
}

func (s *dying) Append(ctx context.Context, batch journal.Batch) error {
	if s.n--; s.n <= 0 {
		return belaytest.ErrCrashed
	}
	return s.Store.Append(ctx, batch)
}

func (s *dying) Delete(ctx context.Context, lease journal.Lease) error {
	if s.n--; s.n <= 0 {
		return belaytest.ErrCrashed
	}
	return s.Store.Delete(ctx, lease)
}

func TestForgettingHoldsUnderAKillAtAnyPoint(t *testing.T) {
	scenario(t, func(first *rig) {
		for n, killed := 1, true; killed; n++ {
			for _, meanwhile := range []string{"nothing", "runs", "a move", "a refusal"} {
				r, pay := first.elsewhere(), new(service)
				copies := r.withCopies(pay)
				_, err := r.process(&dying{r.store, n}).Forget(r.Context(), belay.ForgetOptions{RunID: "ada-1"})
				if killed = err != nil; killed {
					r.refused(err, belaytest.ErrCrashed, "repeat it")
				}
				switch meanwhile {
				case "runs":
					r.chargedAgain("meanwhile", pay)
					r.contains(r.historyOfChat("next"), "noted in before")
				case "a move":
					there := r.elsewhere()
					r.ok(errorOf(there.Import(r.Context(), bytes.NewReader(r.export()))))
					there.chargedAgain("meanwhile", pay)
				case "a refusal":
					held, err := r.store.Acquire(r.Context(), journal.Log{Kind: "run", Name: "ada-4"})
					r.ok(err)
					if _, err := r.Forget(r.Context(), belay.ForgetOptions{RunID: "ada-1"}); err != nil {
						r.refused(err, belay.ErrBusy, "a process is working")
					}
					r.ok(r.store.Release(r.Context(), held))
				}
				r.ok(errorOf(r.Forget(r.Context(), belay.ForgetOptions{RunID: "ada-1"})))
				r.lacks(r.everything(), "Lovelace", "ada-")
				for _, id := range copies {
					r.refused(errorOf(r.Runtime.Run(r.Context(), chargeAda(pay), r.named(id, "").in)), belay.ErrNotFound, "forgotten")
				}
				r.contains(r.chargedAgain("later", pay), "erased")
				r.contains(r.historyOfChat("last"), "noted in before")
				r.equal(fmt.Sprintf("charges after a kill at %d and %s", n, meanwhile), pay.count(), 1)
			}
		}
	})
}

func TestARunThatTakesTheResultMeanwhileIsForgottenToo(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		r.run(chargeAda(pay), belay.StatusSucceeded)
		other := newRig(r.T, r.store)
		r.Runtime = r.process(&afterAcquire{Store: r.store, then: func() { other.chargedAgain("late", pay) }})
		r.forget(belay.ForgetOptions{RunID: "r1"}, "late", "r1")
		r.lacks(r.everything(), "Lovelace")
	})
}

func TestAnExportDoesNotBringBackWhatWasForgotten(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		copies := r.withCopies(pay)
		old := r.export()
		r.forget(belay.ForgetOptions{RunID: "ada-1"}, copies...)
		after := r.everything()
		r.ok(errorOf(r.Import(r.Context(), bytes.NewReader(old))))
		r.equal("the store", r.everything(), after)

		stale, there := r.elsewhere(), r.elsewhere()
		r.ok(errorOf(stale.Import(r.Context(), bytes.NewReader(old))))
		r.misuse(errorOf(stale.Import(r.Context(), bytes.NewReader(r.export()))), "forget it here first")
		r.ok(errorOf(there.Import(r.Context(), bytes.NewReader(r.export()))))
		r.refused(errorOf(there.Runtime.Run(r.Context(), chargeAda(pay), there.named("ada-1", "").in)), belay.ErrNotFound, "forgotten")
		r.contains(there.chargedAgain("later", pay), "erased")
	})
}

func TestADamagedRunIsForgottenOnceItIsCancelled(t *testing.T) {
	withEachDamage(t, func(r *rig, damage func()) {
		r.in.Prompt = "Charge Lovelace."
		r.named("bad", "").run(chargeAda(new(service), belaytest.LostReply), belay.StatusPaused)
		damage()
		r.refused(errorOf(r.Forget(r.Context(), belay.ForgetOptions{RunID: "bad"})), belay.ErrBusy, "paused")
		r.ok(r.Cancel(r.Context(), "bad"))
		r.forget(belay.ForgetOptions{RunID: "bad"}, "bad")
		r.lacks(r.everything(), "Lovelace")
		r.in.Prompt = "Charge it."
		r.contains(r.named("later", "").pending(chargeAda(new(service)), belay.PendingWaiting).Reason, "forgotten")
	})
}

func TestARefusedForgettingIsNotCarriedOutLater(t *testing.T) {
	scenario(t, func(r *rig) {
		r.named("other", "").run(agentOf(turns(done)), belay.StatusSucceeded)
		r.named("busy", "").run(agentOf(turns(done)), belay.StatusSucceeded)
		held, err := r.store.Acquire(r.Context(), journal.Log{Kind: "run", Name: "busy"})
		r.ok(err)
		r.refused(errorOf(r.Forget(r.Context(), belay.ForgetOptions{RunID: "busy"})), belay.ErrBusy)
		r.ok(r.store.Release(r.Context(), held))
		r.forget(belay.ForgetOptions{RunID: "other"}, "other")
	})
}

func TestForgettingErasesWhatAKilledRewindHasLeft(t *testing.T) {
	scenario(t, func(first *rig) {
		for n := 1; n < 5; n++ {
			r := first.elsewhere().named("ada-1", "")
			r.run(chargeAda(new(service)), belay.StatusSucceeded)
			_, _ = r.process(&dying{r.store, n}).Rewind(r.Context(), "ada-1", "2", "ada-2")
			if _, err := r.Forget(r.Context(), belay.ForgetOptions{RunID: "ada-1"}); err != nil {
				r.refused(err, belay.ErrBusy)
				r.rewind("2", "ada-2")
				r.ok(r.Cancel(r.Context(), "ada-2"))
				r.forget(belay.ForgetOptions{RunID: "ada-1"}, "ada-1", "ada-2")
			}
			r.lacks(r.everything(), "Lovelace", "ada-")
		}
	})
}

func TestAReservationThatWasMovedWithoutItsRunCanBeForgotten(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := new(service)
		r.named("ada-1", "").run(chargeAda(pay), belay.StatusSucceeded)
		r.named("waiting", "").run(agentOf(turns(call("charge", args{"invoice": "18"}), done),
			needingApproval(onceByInvoice(pay.tool("charge", belay.Write)))), belay.StatusPaused)
		var file bytes.Buffer
		r.ok(errorOf(r.Export(r.Context(), &file, "waiting")))
		there := r.elsewhere()
		r.ok(errorOf(there.Import(r.Context(), bytes.NewReader(file.Bytes()))))
		r.contains(there.everything(), "Lovelace")
		there.forget(belay.ForgetOptions{RunID: "ada-1"}, "ada-1")
		r.lacks(there.everything(), "Lovelace", "ada-")
		r.contains(there.chargedAgain("later", pay), "erased")
	})
}

func TestAWriteWhoseTakerIsForgottenIsStillNotUndoneUnasked(t *testing.T) {
	scenario(t, func(r *rig) {
		pay, refund := new(service), new(service)
		agent := chargeAda(pay)
		agent.Tools[0].Undo = &belay.Undo{Route: refund.route("refund")}
		r.named("maker", "").run(agent, belay.StatusSucceeded)
		r.chargedAgain("taker", pay)
		r.forget(belay.ForgetOptions{RunID: "taker"}, "taker")
		r.ok(r.Undo(r.Context(), "maker"))
		r.contains(r.named("maker", "").pending(agent, belay.PendingEscalated).Reason, "has since been forgotten")
		r.equal("refunds", refund.count(), 0)
	})
}

// tallying counts the records that are appended.
type tallying struct {
	journal.Store
	records int
}

func (s *tallying) Append(ctx context.Context, batch journal.Batch) error {
	s.records += len(batch.Records)
	return s.Store.Append(ctx, batch)
}

func TestASessionOfFlowsIsForgottenRunByRunOrInOneGo(t *testing.T) {
	scenario(t, func(r *rig) {
		const flows = 40
		r.named("first", "chat").run(agentOf(script(say("noted"))), belay.StatusSucceeded)
		for n := range flows {
			r.named(fmt.Sprint("flow-", n), "chat").flow(func(context.Context, *belay.Flow) (string, error) { return "Lovelace", nil }, belay.StatusSucceeded)
		}
		r.named("last", "chat").run(agentOf(script(charge), needingApproval(new(service).tool("charge", belay.Write))), belay.StatusPaused)
		report, err := r.Forget(r.Context(), belay.ForgetOptions{Session: "chat"})
		r.refused(err, belay.ErrBusy, `"last" must go with it`)
		r.equal("kept", len(report.Kept), flows+2)

		r.ok(r.Cancel(r.Context(), "last"))
		r.forget(belay.ForgetOptions{RunID: "first"}, "first", "last")
		r.forget(belay.ForgetOptions{RunID: "flow-7"}, "flow-7")
		store := &tallying{Store: r.store}
		r.ok(errorOf(r.process(store).Forget(r.Context(), belay.ForgetOptions{Session: "chat"})))
		r.lacks(r.everything(), "Lovelace", "chat")
		r.equal("records, which are a line of the plan and a tombstone for each run", store.records, 2*(flows-1))
	})
}

func TestTheLaterRunsOfAPrunedSessionAreForgottenToo(t *testing.T) {
	scenario(t, func(r *rig) {
		r.named("before", "chat").run(agentOf(script(say("noted"))), belay.StatusSucceeded)
		r.named("ada-1", "chat").run(agentOf(script(say("Hello, Lovelace."))), belay.StatusSucceeded)
		agent := chargeAda(new(service))
		agent.Models[0] = script(call("charge", args{"invoice": "17", "note": "for Lovelace"}), done)
		r.named("ada-2", "chat").run(agent, belay.StatusSucceeded)
		r.ok(errorOf(r.Prune(r.Context(), belay.PruneOptions{})))
		r.forget(belay.ForgetOptions{RunID: "ada-1"}, "ada-1", "ada-2")
		r.lacks(r.everything(), "Lovelace", "ada-")
	})
}
