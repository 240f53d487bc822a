package step_test

import (
	"context"
	"strings"
	"testing"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/journal"
)

// behindGateway makes the owner's run a gateway run whose first answer has the call 1.0.
func (o *owner) behindGateway() {
	must(o.t, o.store.Delete(o.t.Context(), o.held.Lease))
	log, err := o.Own(o.t.Context(), o.held, o.halt)
	must(o.t, err)
	must(o.t, log.Commit(&event.Event{Type: event.Started, Start: &event.Start{Door: event.Gateway, Nonce: "n"}}))
	must(o.t, log.Commit(&event.Event{Type: event.Finished, Step: "1", Result: &event.Result{Outcome: event.Succeeded, Answer: says(call("a", "pay", "{}")).Answer}}))
	o.Log = log
}

func TestACallInsideTheProgram(t *testing.T) {
	// A move is something that the program or a person does, and how the call then stands.
	type move struct {
		client step.Client
		event  *event.Event
		want   string
	}
	asks := func(want string) move { return move{want: want} }
	claims := func(want string) move { return move{client: step.Client{Claim: "c"}, want: want} }
	reports := func(r reply, want string) move {
		return move{client: step.Client{Report: &step.Report{Text: r.text, Err: r.err}}, want: want}
	}
	handedOut := move{event: &event.Event{Type: event.Served, Step: "1", Serving: &event.Serving{Calls: []int{0}, Exposed: []int{0}}}}
	foundNotRun := move{event: &event.Event{Type: event.Resolved, Step: "1.0"}}
	for _, rule := range []struct {
		name   string
		effect effect
		moves  []move
	}{
		{"asking for it records nothing", write, []move{asks("ready"), asks("ready")}},
		{"a claim is followed by its result", write, []move{claims("ready"), reports(done, "succeeded: receipt")}},
		{"a claimed write that is asked for again is unknown", write, []move{claims("ready"), asks("unknown: the call was handed")}},
		{"it is not granted to a second claim", write, []move{claims("ready"), claims("unknown")}},
		{"its late result settles it", write, []move{claims("ready"), asks("unknown"), reports(done, "succeeded")}},
		{"a late refusal does not", write, []move{claims("ready"), asks("unknown"), reports(down, "unknown")}},
		{"a write that did not run may be claimed again", write, []move{claims("ready"), reports(down, "ready"), claims("ready")}},
		{"a write that failed without proof is unknown", write, []move{claims("ready"), reports(lost, "unknown")}},
		{"a read may be claimed again", read, []move{claims("ready"), claims("ready"), reports(lost, "ready")}},
		{"a keyed call may be claimed again", keyed, []move{claims("ready"), claims("ready"), claims("ready"), claims("unknown")}},
		{"a handed-out write may be claimed", write, []move{handedOut, claims("ready"), reports(done, "succeeded")}},
		{"it is handed out only once", write, []move{handedOut, asks("unknown")}},
		{"even if it is keyed, since it got no key", keyed, []move{handedOut, asks("unknown")}},
		{"even after an edit to read", read, []move{handedOut, asks("unknown")}},
		{"a verdict of not run allows one more hand-out", write, []move{handedOut, asks("unknown"), foundNotRun, asks("ready"), handedOut, reports(lost, "unknown")}},
		{"a handed-out write that failed without proof is unknown, for that cause", write, []move{handedOut, reports(lost, "unknown: connection lost")}},
		{"an unclaimed read that failed is handed out again", read, []move{reports(lost, "ready")}},
		{"a cancelled run grants no claim", write, []move{{event: &cancel}, claims("error: the run was cancelled")}},
	} {
		run(t, rule.name, func(t *testing.T, o *owner) {
			o.behindGateway()
			for _, m := range rule.moves {
				if m.client.Keyed = rule.effect == keyed; m.event != nil {
					must(t, o.Log.Commit(new(*m.event)))
				} else {
					o.expect(as("1.0", o.tool(rule.effect, m.client.Route("pay"))), m.want)
				}
			}
		})
	}
	for claim, want := range map[string]string{"c": secret, "": mask.Placeholder} {
		run(t, "a secret can be restored only in the result of a claimed call", func(t *testing.T, o *owner) {
			o.expect(o.tool(write, (&step.Client{Claim: claim}).Route("pay")), "ready")
			o.expect(o.tool(write, (&step.Client{Report: &step.Report{Text: secret}}).Route("pay")), "succeeded: "+mask.Placeholder)
			if got, err := o.Unseal(o.step().Result.Sealed); got != want {
				t.Errorf("with the claim %q: got %q, %v", claim, got, err)
			}
		})
	}
	run(t, "the late result of a claimed call keeps its intent", func(t *testing.T, o *owner) {
		o.expect(o.tool(read, (&step.Client{Claim: "c"}).Route("pay")), "ready")
		o.expect(o.tool(read, (&step.Client{}).Route("pay")), "ready")
		o.expect(o.tool(read, (&step.Client{Report: &step.Report{Text: "found"}}).Route("pay")), "succeeded: found")
		if s := o.step(); s.RanUnclaimed() {
			t.Errorf("got the intent %+v", s.Intent)
		}
	})
	token := "ghp_" + strings.Repeat("a1B2", 9)
	for _, rule := range []struct{ name, text, want string }{
		{"a token in a result's text is masked in its verbatim form too", token, mask.Placeholder},
		{"an image that only looks like a token is kept", "a picture", token},
	} {
		run(t, rule.name, func(t *testing.T, o *owner) {
			report := &step.Report{Text: rule.text, Verbatim: &event.Verbatim{JSON: mask.Sealed{Text: token}}}
			o.expect(o.tool(read, (&step.Client{Report: report}).Route("pay")), "succeeded")
			if got := o.step().Result.Verbatim.JSON.Text; got != rule.want {
				t.Errorf("got %q, want %q", got, rule.want)
			}
		})
	}
	run(t, "a claim is not granted if its once_by reservation is lost", func(_ *testing.T, o *owner) {
		spec := o.tool(write, (&step.Client{Claim: "c"}).Route("pay"))
		spec.Once.Confirm = func(context.Context) error { return journal.ErrFenced }
		o.expect(spec, "failed: not sent")
	})
	for _, rule := range []struct {
		name             string
		effect           effect
		declared         bool
		reply            reply
		changed, isWrite bool
	}{
		{"a declared write's error may have changed something", write, true, lost, true, true},
		{"an undeclared tool is not reported as a write", write, false, lost, true, false},
		{"a call that did not run has changed nothing", write, true, down, false, true},
		{"nor has a read", read, true, lost, false, false},
	} {
		run(t, rule.name, func(t *testing.T, o *owner) {
			report := &step.Report{Text: "error text", Err: rule.reply.err, InRequest: true, Verdict: event.Failed}
			o.expect(o.tool(rule.effect, (&step.Client{Declared: rule.declared, Report: report}).Route("pay")), "failed: error text")
			if s := o.step(); s.Result.Changed != rule.changed || s.Result.Write != rule.isWrite || !s.Result.Reported || !s.Last().Reported {
				t.Errorf("got %+v", s.Result)
			}
		})
	}
}
