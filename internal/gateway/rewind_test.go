package gateway_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
)

// rewind takes the rig's run back to a step, and points its clients at the new one.
func (r *rig) rewind(step, newID string) {
	r.Helper()
	base, old, _ := strings.Cut(r.url, "/runs/")
	r.ok(r.whenFree(func() error { _, err := r.runtime.Rewind(r.Context(), old, step, newID); return err }))
	r.url = base + "/runs/" + newID
}

// whenFree repeats a request while a gateway is letting go of the run, which it does after its reply.
func (r *rig) whenFree(request func() error) error {
	err := request()
	for ; errors.Is(err, belay.ErrBusy); err = request() {
		time.Sleep(time.Millisecond)
	}
	return err
}

// undoFrom is [rig.undo] for the writes from a step on.
func (r *rig) undoFrom(step string) *belay.Result {
	r.Helper()
	r.ok(r.runtime.UndoFrom(r.Context(), "r1", step))
	result, err := r.gateways[1].Undo(r.Context(), "r1")
	if result == nil {
		r.Fatal(err)
	}
	return result
}

var reserve = calls("reserve", `{"sku":1}`)

// ordered has a start reserve and charge with tools of its own, in steps 1.0 and 2.0.
func (r *rig) ordered(start string) {
	r.Helper()
	a := r.in(start, prompt, "reserve", "charge")
	a.gets("<reserve>")
	a.reports("held-1").charged()
}

func TestARewoundRunHasNotHeardFromItsProgram(t *testing.T) {
	for _, step := range []string{"1", "2"} {
		t.Run("to "+step, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, formats[0], false)
			r.start(reserve, charge, done)
			r.ordered("first")
			r.rewind(step, "r2")
			rewound, err := r.runtime.Show(r.Context(), "r2")
			r.ok(err)
			r.equal("when the program was heard", rewound.ProgramHeard, time.Time{})
		})
	}
}

func TestARewoundProgramIsTakenPastItsHistoryAndRepeatsNoLaterWrite(t *testing.T) {
	for _, start := range []string{"", "same name"} {
		t.Run("start="+start, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.start(reserve, charge, done, charge, say("anew"))
				r.ordered(start)
				r.rewind("2", "r2")
				r.in(start, prompt, "reserve", "charge").gets("anew")
				r.equal("the model requests", r.provider.count(), 5)
				r.counts(r.provider.last(), map[string]int{"held-1": 1, note: 1, keptBack: 1, "rcpt-1": 2})
			})
		})
	}
}

func TestARewindToTheFirstRequestTellsOfAllWrites(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(reserve, charge, done, say("anew"))
		r.ordered("")
		r.rewind("1", "r2")
		r.agent(prompt, "reserve", "charge").gets("anew")
		r.counts(r.provider.last(), map[string]int{note: 1, "held-1": 1, "rcpt-1": 1})
	})
}

func TestAProgramThatKeptItsHistoryGoesOnFromTheCut(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(reserve, charge, done, charge, say("anew"))
		a := r.in("a", prompt, "reserve", "charge")
		a.gets("<reserve>")
		saved := a.reports("held-1").as(a.request.Instructions)
		a.charged()
		r.rewind("2", "r2")
		saved.movesTo("b").gets("anew")
		r.counts(r.provider.last(), map[string]int{"held-1": 1, keptBack: 1})
	})
}

func TestAChangedOrInsistentWriteOfAnUndeclaredToolNeedsApprovalAfterARewind(t *testing.T) {
	t.Parallel()
	for name, answers := range map[string][]reply{"changed": {chargeOf("18")}, "insistent": {charge, charge}} {
		for _, start := range []string{"", "b"} {
			t.Run(name+"/start="+start, func(t *testing.T) {
				r := newRig(t, formats[0], false)
				r.start(append([]reply{reserve, charge, done}, answers...)...)
				r.ordered("a")
				r.rewind("2", "r2")
				a := r.in(start, prompt, "reserve", "charge")
				a.isRefused("may repeat a write")
				run, err := r.runtime.Show(t.Context(), "r2")
				r.ok(err)
				r.ok(r.runtime.Approve(t.Context(), "r2", run.Pending[0].Step))
				a.gets("<charge>")
			})
		}
	}
}

func TestALeftOverIsGuardedInEveryLaterStartAndRewind(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.start(charge, done, charge, done, chargeOf("18"), charge, done)
	r.in("a", prompt, "charge").charged()
	r.rewind("1", "r2")
	r.in("b", prompt, "charge").gets("done")
	r.in("c", "Another prompt.", "charge").isRefused("may repeat a write")
	r.rewind("1", "r3")
	r.in("d", prompt, "charge").gets("done")
	r.counts(r.provider.last(), map[string]int{keptBack: 1})
}

func TestARewindToACallKeepsTheCallsBeforeIt(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Declared = map[string]*belay.Tool{"look": {Name: "look", Effect: belay.Read}}
		r.start(calls("reserve", `{"sku":1}`, "look", `{}`, "charge", `{"invoice":"17"}`), done)
		a := r.in("a", prompt, "reserve", "look", "charge")
		a.gets("<reserve><look><charge>")
		a.reports("held-1", "stale", "rcpt-1").gets("done")
		r.rewind("1.1", "r2")
		b := r.in("b", prompt, "reserve", "look", "charge")
		b.gets("<look>")
		b.reports("fresh").gets("done")
		r.counts(r.provider.last(), map[string]int{"held-1": 1, "stale": 0, "fresh": 1, keptBack: 1})
	})
}

func TestEachJobOfARewoundRunGetsItsOwnLeftOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.provider.script = func(_ int, body string) reply {
		return map[bool]reply{false: charge, true: done}[strings.Contains(body, `"tool_call_id"`)]
	}
	r.start()
	for _, job := range []string{"one", "two", "three"} {
		a := r.in("a", job, "charge")
		a.gets("<charge>")
		a.reports("rcpt-" + job).gets("done")
	}
	r.rewind("3", "r2")
	r.in("b", "one", "charge").gets("done")
	r.equal("the model requests", r.provider.count(), 6)
	for _, job := range []string{"two", "three"} {
		r.in("b", job, "charge").gets("done")
		r.counts(gjson.Get(r.provider.last(), "messages.@reverse.0").Raw, map[string]int{keptBack: 1, "rcpt-" + job: 1})
	}
}

func TestAWriteThatReportedAnErrorIsLeftOverToo(t *testing.T) {
	t.Parallel()
	r := newRig(t, formatAt("/v1/messages"), false)
	r.start(charge, done, charge, done)
	a := r.agent(prompt, "charge")
	a.gets("<charge>")
	a.reports("timed out").request.Messages[2].Parts[0].Result.IsError = true
	a.gets("done")
	r.rewind("1", "r2")
	r.agent(prompt, "charge").gets("done")
	run, err := r.runtime.Show(t.Context(), "r2")
	r.ok(err)
	r.counts(text(run.Warnings), map[string]int{"still stands": 0})
	r.counts(r.provider.last(), map[string]int{keptBack: 1})
}

func TestMCPAndWrappedCallsAreReplayedOrLeftOverAfterARewind(t *testing.T) {
	scenario(t, func(r *rig) {
		stock, _ := r.offer("reserve", belay.Write)
		pay := new(till)
		r.start(reserve, chargeInvoice, calls("reserve", `{"sku":2}`), done, calls("reserve", `{"sku":2}`), say("anew"))
		begin := func() (*caller, *agent) {
			l := r.scope()
			a := l.agent("reserve", "charge")
			a.gets("<reserve>")
			a.reports(r.mcp(r.Context(), "reserve", obj{"sku": 1})).gets("<charge>")
			return l, a.reports(l.tool(pay.function(belay.Write, nil)))
		}
		l, a := begin()
		a.gets("<reserve>")
		a.reports(r.mcp(r.Context(), "reserve", obj{"sku": 2})).gets("done")
		l.leaves(obj{}, belay.StatusSucceeded)
		r.rewind("3", "r2")
		l, a = begin()
		a.gets("anew")
		l.leaves(obj{}, belay.StatusSucceeded)
		r.equal("the reservations and the charges", []int{stock.count(), pay.calls}, []int{2, 1})
	})
}

func TestAWrappedOnceByWriteNeedsNoApprovalAfterARewind(t *testing.T) {
	t.Parallel()
	r, pay := newRig(t, formats[0], false), new(till)
	f := pay.function(belay.Write, obj{"once_by": []string{"invoice"}})
	r.start(chargeInvoice, done, calls("charge", `{"invoice":17,"note":"x"}`), calls("charge", `{"invoice":18}`), done)
	l := r.caller()
	a := l.agent("charge")
	a.gets("<charge>")
	a.reports(l.tool(f)).gets("done")
	r.rewind("1", "r2")
	a = l.agent("charge")
	a.gets("<charge>")
	a.reports(l.call(f, obj{"invoice": 18}, obj{})).gets("done")
	r.equal("the charges", pay.calls, 2)
	r.counts(r.provider.last(), map[string]int{"with the other arguments": 1})
}

// delegated has a start's own tool run a sub-agent, which charges in step 2.0.
func (r *rig) delegated(start string, outer *agent) {
	r.Helper()
	outer.gets("<delegate>")
	r.in(start, "Charge it for me.", "charge").charged()
	outer.reports("it has charged").gets("done")
}

var delegate = calls("delegate", `{}`)

func TestARewindIntoASubAgentAsksBeforeItsCallIsMadeAgain(t *testing.T) {
	t.Parallel()
	for _, approved := range []bool{true, false} {
		r := newRig(t, formats[0], false)
		r.start(delegate, charge, done, done)
		r.delegated("a", r.in("a", prompt, "delegate"))
		r.rewind("3", "r2")
		outer := r.in("b", prompt, "delegate")
		outer.isRefused("may have been made inside that call")
		if !approved {
			r.ok(r.runtime.Deny(t.Context(), "r2", "1.0", ""))
			outer.gets("done")
			r.counts(r.provider.last(), map[string]int{keptBack: 1, "denied": 0})
			continue
		}
		r.ok(r.runtime.Approve(t.Context(), "r2", "1.0"))
		outer.gets("<delegate>")
		r.in("b", "Charge it for me.", "charge").gets("done")
		r.counts(r.provider.last(), map[string]int{"rcpt-1": 1, keptBack: 0})
		outer.reports("it had charged").gets("done")
	}
}

func TestTheResultOfACallWhoseInnerWriteWasUndoneIsNotGivenUnasked(t *testing.T) {
	t.Parallel()
	r, b := newRig(t, formats[0], false), new(books)
	r.config.Declared = map[string]*belay.Tool{"charge": {Name: "charge", Undo: b.undoInGo()}, "delegate": {Name: "delegate", Undo: belay.NothingToUndo()}}
	r.start(delegate, charge, done, done, delegate)
	r.delegated("a", r.in("a", prompt, "delegate"))
	r.equal("the status", r.undoFrom("1").Status, belay.StatusCancelled)
	r.rewind("1", "r2")
	r.in("b", prompt, "delegate").isRefused("step 2.0, which has been undone")
}

func TestAWriteIsNotUndoneWhileACallThatMayHaveMadeItStays(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.start(calls("delegate", `{}`, "mail", `{}`), charge, done)
	outer := r.in("a", prompt, "delegate", "mail")
	outer.gets("<delegate><mail>")
	r.in("a", "Charge it for me.", "charge").charged()
	outer.reports("it has charged", "sent").gets("done")
	err := r.runtime.UndoFrom(t.Context(), "r1", "1.1")
	r.equal("whether it is refused", errors.Is(err, belay.ErrUsage) && strings.Contains(err.Error(), "go back to step 1.0"), true)
}

func TestWritesThatWereUndoneFirstAreMadeAnew(t *testing.T) {
	scenario(t, func(r *rig) {
		b := new(books)
		r.config.Declared = map[string]*belay.Tool{"reserve": {Name: "reserve", Undo: b.undoInGo()},
			"charge": {Name: "charge", Undo: b.undoInGo(), OnceBy: []string{"invoice"}}}
		r.start(reserve, charge, done, charge, done)
		r.ordered("a")
		plan, err := r.gateways[0].PlanUndo(r.Context(), "r1", "2")
		r.ok(err)
		r.equal("the plan", gjson.Get(text(plan), "#.step").Raw, `["2.0"]`)
		r.equal("the status", r.undoFrom("2").Status, belay.StatusCancelled)
		r.rewind("2", "r2")
		r.in("b", prompt, "reserve", "charge").charged()
		r.equal("the books", b.list(), []string{`undo {"invoice":"17"} rcpt-1`})
		r.counts(r.provider.last(), map[string]int{"held-1": 1, note: 0})
	})
}

func TestAProgramUndoesOnlyItsLaterStepsForARewind(t *testing.T) {
	r, _ := withSteps(t)
	b := new(books)
	order := func() {
		l := r.scope()
		l.step(b.write("reserve", undoable), bill(1))
		l.step(b.write("charge", undoable), bill(2))
		l.leaves(obj{}, belay.StatusSucceeded)
	}
	order()
	r.waitsOn(r.undoFrom("2"), "2.undo", belay.PendingProgram)
	r.equal("the status", r.caller().undoes(obj{"reserve": undoable, "charge": undoable}, b.takeBack).Get("status").Str, "cancelled")
	r.rewind("2", "r2")
	order()
	r.equal("the books", b.list(), []string{"reserve", "charge", `undo {"invoice":2} charge-1`, "charge"})
}

func TestTheNewRunUndoesTheLeftOversOfEveryKindOfTool(t *testing.T) {
	t.Parallel()
	r, b := newRig(t, formats[0], false), new(books)
	_, tool := r.offer("reserve", belay.Write)
	tool.Undo = b.undoInGo()
	r.config.Declared = map[string]*belay.Tool{"mail": {Name: "mail", Undo: b.undoInGo()}}
	r.start(reserve, chargeInvoice, calls("mail", `{}`), done)
	l := r.caller()
	a := l.agent("reserve", "charge", "mail")
	a.gets("<reserve>")
	a.reports(r.mcp(t.Context(), "reserve", obj{"sku": 1})).gets("<charge>")
	a.reports(l.tool(b.write("charge", undoable))).gets("<mail>")
	a.reports("sent-1").gets("done")
	r.rewind("1", "r2")
	l.send("/ask-undo", obj{})
	r.equal("the status", l.undoes(obj{"charge": undoable}, b.takeBack).Get("status").Str, "cancelled")
	r.equal("the undos", b.list()[1:], []string{`undo {} sent-1`, `undo {"invoice":17} charge-1`, `undo {"sku":1} rcpt-1`})
}

func TestARunWithACallOutIsNotRewound(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.start(charge)
	r.agent(prompt, "charge").gets("<charge>")
	err := r.whenFree(func() error { _, err := r.runtime.Rewind(t.Context(), "r1", "1", "r2"); return err })
	r.equal("whether it is refused", errors.Is(err, belay.ErrUsage) && strings.Contains(err.Error(), "may or may not have run"), true)
}

func TestTheNewIDOfARewindThatWasCutShortStartsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.start(charge, done, charge, done)
	r.agent(prompt, "charge").charged()
	dying, err := belay.New(belay.Config{Store: belaytest.CrashBefore(r.store, 3)})
	r.ok(err)
	err = r.whenFree(func() error { _, err := dying.Rewind(t.Context(), "r1", "1", "r2"); return err })
	r.equal("whether it was cut short", errors.Is(err, belaytest.ErrCrashed), true)
	r.agent(prompt, "charge").isRefused(`run "r2"`)

	old := r.url
	r.url = strings.Replace(old, "/r1", "/r2", 1)
	r.agent(prompt, "charge").isRefused("that rewind was cut short")
	r.url = old
	r.rewind("1", "r2")
	r.agent(prompt, "charge").gets("done")
}

func TestAnUndoFunctionThatReturnsAFailedRecordHasNotUndone(t *testing.T) {
	r, _ := withSteps(t)
	l := r.scope()
	l.step(new(books).write("charge", undoable), bill(1))
	l.send("/ask-undo", obj{})
	refunds := 0
	result := l.undoes(obj{"charge": undoable}, func(gjson.Result) obj { refunds++; return obj{"result": obj{"id": "re_1", "status": "failed"}} })
	r.equal("the result", result.Get("[status,pending.0.kind,undone]").Raw, `["paused","unknown",[]]`)
	r.equal("the refunds that were asked for", refunds, 1)
	l.hangUp()
}
