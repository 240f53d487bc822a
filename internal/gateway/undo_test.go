package gateway_test

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/route"
)

// books is a service that lists all that it has been asked to do.
type books struct {
	mu      sync.Mutex
	entries []string
}

func (b *books) enter(entry string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entries = append(b.entries, entry)
}

func (b *books) list() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return append([]string{}, b.entries...)
}

func (b *books) write(name string, policy obj) function {
	return function{name: name, effect: belay.Write, policy: policy, body: func(gjson.Result) obj {
		b.enter(name)
		return obj{"result": name + "-1"}
	}}
}

// takeBack is the body of any undo in the program.
func (b *books) takeBack(errand gjson.Result) obj {
	b.enter("undo " + errand.Get("arguments").Raw + " " + errand.Get("result").Str)
	return obj{"result": nil}
}

func (b *books) undoInGo() *belay.Undo {
	return belay.UndoWith("refund", func(_ context.Context, in obj, receipt string) error {
		b.enter("undo " + text(in) + " " + receipt)
		return nil
	})
}

var undoable = obj{"undo": obj{}}

// undoes is a client's part in an undoing. It returns the run's result, unless the body dies.
func (l *caller) undoes(functions obj, body func(errand gjson.Result) obj) gjson.Result {
	l.Helper()
	for range 50 {
		errand := l.send("/undo", obj{"nonce": rand.Text(), "functions": functions})
		switch errand.Get("action").Str {
		case "done":
			return errand.Get("run")
		case "":
			l.Fatalf("the undo was refused: %s", errand.Raw)
		}
		report := maps.Clone(body(errand))
		if report["dies"] != nil {
			return gjson.Result{}
		}
		maps.Copy(report, obj{"step": errand.Get("step").Str, "attempt": errand.Get("attempt").Int(), "check": errand.Get("check").Value()})
		if reply := l.send("/report", report); reply.Get("error").Exists() {
			l.Fatalf("the report was refused: %s", reply.Raw)
		}
	}
	panic("the undoing never ends")
}

// undo asks for the run to be undone, and has a gateway do what it can alone.
func (r *rig) undo() *belay.Result {
	r.Helper()
	r.ok(r.runtime.Undo(r.Context(), "r1"))
	result, err := r.gateways[1].Undo(r.Context(), "r1")
	if result == nil {
		r.Fatal(err)
	}
	return result
}

func (r *rig) waitsOn(result *belay.Result, step string, kind belay.PendingKind) {
	r.Helper()
	if result.Status != belay.StatusPaused || len(result.Pending) != 1 || result.Pending[0].Step != step || result.Pending[0].Kind != kind {
		r.Fatalf("the run is %s on %+v, want step %s as %s", result.Status, result.Pending, step, kind)
	}
}

func TestAProgramUndoesItsStepsAfterAStop(t *testing.T) {
	r, _ := withSteps(t)
	b := new(books)
	r.config.Agent.OnFailure = belay.FailureUndo
	r.start()
	order := func(how obj) *caller {
		l := r.scope()
		l.step(b.write("reserve", undoable), bill(1))
		l.step(function{name: "look", effect: belay.Read, body: func(gjson.Result) obj { return obj{"result": 1} }}, obj{})
		l.step(b.write("mail", obj{"undo": obj{"none": true}}), bill(1))
		l.step(b.write("charge", undoable), bill(2))
		l.send("/end", how)
		return l
	}
	order(obj{"error": "KeyError"}).hangUp()
	r.equal("the status after a failure that is not final", r.show().Status, belay.StatusFailed)
	l := order(obj{"error": "no shipping", "stop": true})
	r.begins(l.step(b.write("ship", nil), bill(1)), "!belay_undoing")
	result := l.undoes(obj{"reserve": undoable, "charge": undoable}, b.takeBack)
	r.equal("the result", result.Get("[status,undone.#.tool]").Raw, `["cancelled",["charge","reserve"]]`)
	r.equal("the books", b.list(), []string{"reserve", "mail", "charge", `undo {"invoice":2} charge-1`, `undo {"invoice":1} reserve-1`})
	l.hangUp()
	r.equal("whether the next start is kept from its work", (<-r.caller().open()).Get("undo").Bool(), true)
}

func TestAnUndoInTheProgramWaitsForItsNextStart(t *testing.T) {
	r, _ := withSteps(t)
	b := new(books)
	r.config.Declared = map[string]*belay.Tool{"charge": {Name: "charge", Undo: b.undoInGo()}}
	r.start()
	l := r.scope()
	l.step(b.write("invite", nil), bill(0))
	l.step(b.write("reserve", undoable), bill(1))
	l.step(b.write("charge", undoable), bill(2))
	l.leaves(obj{}, belay.StatusSucceeded)

	plan, err := r.gateways[0].PlanUndo(r.Context(), "r1", "")
	r.ok(err)
	r.equal("the plan", gjson.Get(text(plan), "#.action").Raw, `["undo","undo","escalate"]`)
	r.waitsOn(r.undo(), "2.undo", belay.PendingProgram)
	r.equal("a start that lacks the function", r.caller().undoes(nil, nil).Get("pending.0.kind").Str, "program")
	r.equal("a start that has it", r.caller().undoes(obj{"reserve": undoable}, b.takeBack).Get("pending.0.kind").Str, "escalated")
	r.equal("a start that has gained an undo", r.caller().undoes(obj{"invite": undoable}, b.takeBack).Get("status").Str, "cancelled")
	r.equal("the undos", b.list()[3:], []string{`undo {"invoice":2} charge-1`, `undo {"invoice":1} reserve-1`, `undo {"invoice":0} invite-1`})
}

func TestAProgramThatDiesInsideAnUndoDoesNotRepeatIt(t *testing.T) {
	for name, test := range map[string]struct {
		undo          obj
		status, again string
	}{
		"write":   {obj{}, "paused", ""},
		"keyed":   {obj{"effect": "keyed"}, "cancelled", "run"},
		"checked": {obj{"check": true}, "cancelled", "check"},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := withSteps(t)
			policy, l := obj{"undo": test.undo}, r.scope()
			l.step(new(books).write("charge", policy), bill(1))
			l.send("/ask-undo", obj{})
			var first, second gjson.Result
			l.undoes(obj{"charge": policy}, func(errand gjson.Result) obj { first = errand; return dies })
			l.hangUp()
			result := r.scope().undoes(obj{"charge": policy}, func(errand gjson.Result) obj { second = errand; return obj{"result": "refund-1"} })
			r.equal("the status and the second errand", []string{result.Get("status").Str, second.Get("action").Str}, []string{test.status, test.again})
			r.equal("whether the key is kept", second.Get("key").Str == first.Get("key").Str, test.again != "")
		})
	}
}

func TestAWriteInDoubtIsCheckedAndNeverSentAgainForAnUndo(t *testing.T) {
	r, _ := withSteps(t)
	b, policy, l := new(books), obj{"undo": obj{}, "check": true}, r.scope()
	l.step(function{name: "charge", effect: belay.Keyed, policy: policy, body: func(gjson.Result) obj { return dies }}, bill(1))
	l.hangUp()
	r.waitsOn(r.undo(), "1", belay.PendingUnknown)
	r.scope().undoes(obj{"charge": policy}, func(errand gjson.Result) obj {
		if errand.Get("action").Str == "check" {
			return obj{"result": "found-1"}
		}
		return b.takeBack(errand)
	})
	r.equal("the books", b.list(), []string{`undo {"invoice":1} found-1`})
}

func TestAnUndoWaitsForTheReportOfAWriteThatIsOut(t *testing.T) {
	r, _ := withSteps(t)
	b, result := new(books), make(chan gjson.Result)
	r.caller().step(function{name: "charge", effect: belay.Write, policy: undoable, body: func(gjson.Result) obj {
		r.ok(r.runtime.Undo(r.Context(), "r1"))
		go func() { result <- r.caller().undoes(obj{"charge": undoable}, b.takeBack) }()
		time.Sleep(50 * time.Millisecond) // The test also holds if the undo comes later.
		return obj{"result": "late-1"}
	}}, bill(1))
	r.equal("the status", (<-result).Get("status").Str, "cancelled")
	r.equal("the books", b.list(), []string{`undo {"invoice":1} late-1`})
}

func TestAnAgentsWritesAreUndoneByTheGateway(t *testing.T) {
	scenario(t, func(r *rig) {
		b := new(books)
		_, reserve := r.offer("reserve", belay.Write)
		r.offer("look", belay.Read)
		reserve.Undo = b.undoInGo()
		r.config.Declared = map[string]*belay.Tool{"charge": {Name: "charge", Undo: b.undoInGo()}}
		r.start(calls("reserve", `{"sku":1}`), calls("look", `{}`), chargeInvoice, done)
		a := r.agent(prompt, "reserve", "look", "charge")
		a.gets("<reserve>")
		a.reports(r.mcp(r.Context(), "reserve", obj{"sku": 1})).gets("<look>")
		a.reports(r.mcp(r.Context(), "look", obj{})).gets("<charge>")

		r.waitsOn(r.undo(), "3.0", belay.PendingUnknown)
		r.counts(r.mcp(r.Context(), "look", obj{}), map[string]int{"being undone": 1})
		go r.gateways[1].Tend(func(err error) { r.Error(err) })
		a.reports("paid-1").isRefused("being undone")
		for deadline := time.Now().Add(time.Minute); r.show().Status != belay.StatusCancelled && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
		r.equal("the books", b.list(), []string{`undo {"invoice":17} paid-1`, `undo {"sku":1} rcpt-1`})
		r.equal("the model requests", r.provider.count(), 3)
	})
}

func TestARequiredToolsFailureUndoesTheRunAfterACrashToo(t *testing.T) {
	scenario(t, func(r *rig) {
		b := new(books)
		_, charge := r.offer("charge", belay.Write)
		carrier, ship := r.offer("ship", belay.Write)
		carrier.before = func() error { return belay.Fail(errors.New("declined")) }
		charge.Undo, ship.Required, r.config.Agent.OnFailure = b.undoInGo(), true, belay.FailureUndo
		r.start(chargeInvoice, calls("ship", `{}`), done)
		order := func(start string, work func(), end error) belay.Status {
			ctx, interrupt := context.WithCancel(r.Context())
			defer interrupt()
			r.headers = map[string]string{"Belay-Start": start}
			result, _ := r.gateways[0].RunScope(ctx, belay.Input{RunID: "r1"}, start, func(route.RunInfo) error {
				if work(); errors.Is(end, context.Canceled) {
					interrupt()
				}
				return end
			})
			return result.Status
		}
		work := func() {
			a := r.agent(prompt, "charge", "ship")
			a.gets("<charge>")
			a.reports(r.mcp(r.Context(), "charge", obj{"invoice": 17})).gets("<ship>")
			a.reports(r.mcp(r.Context(), "ship", obj{}))
		}
		order("first", work, context.Canceled)
		r.equal("the status after a start that did not get that far", order("second", func() {}, errors.New("no disk")), belay.StatusFailed)
		r.equal("the status after one that did", order("third", work, errors.New("not shipped")), belay.StatusCancelled)
		r.equal("the books", b.list(), []string{`undo {"invoice":17} rcpt-1`})
	})
}

func TestATripwireOrTheLastTryUndoesAProgramsRun(t *testing.T) {
	for name, trips := range map[string]bool{"tripwire": true, "last try": false} {
		t.Run(name, func(t *testing.T) {
			r, b := newRig(t, formats[0], false), new(books)
			r.config.Program, r.config.Agent.OnFailure, r.config.Agent.Limits.Tries = "r1", belay.FailureUndo, 2
			r.config.Declared = map[string]*belay.Tool{"charge": {Name: "charge", Undo: b.undoInGo()},
				"ship": {Name: "ship", Guardrails: []belay.Guardrail{func(context.Context, string) error { return belay.Stop(errors.New("embargo")) }}}}
			var statuses []belay.Status
			for range 2 {
				r.start()
				result, err := r.gateways[0].Begin(r.Context(), false)
				if r.ok(err); result == nil {
					l := r.caller()
					if l.step(b.write("charge", nil), bill(1)); trips {
						l.step(b.write("ship", nil), bill(1))
					}
					result, _, err = r.gateways[0].End(r.Context(), 1, false)
					r.ok(err)
				}
				statuses = append(statuses, result.Status)
			}
			r.equal("whether the first failure was final", statuses[0] == belay.StatusCancelled, trips)
			r.equal("the books", b.list(), []string{"charge", `undo {"invoice":1} charge-1`})
		})
	}
}
