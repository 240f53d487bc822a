package decide_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/decide"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
)

const (
	maxWait     = time.Minute
	timeout     = 30 * time.Second
	settleAfter = 30 * time.Second
	keyTTL      = time.Hour
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A scene is the input of one decision. It begins as a new step of a read tool with the routes a
// and b, and three attempts on each. Its backoff is 1s after one failure and 2s after two.
type scene struct {
	step   state.Step
	policy decide.Policy
	world  decide.World
}

// A fact is something that is true of a scene, or has happened in it.
type fact func(*scene)

type given []fact

func (facts given) scene() *scene {
	s := &scene{
		policy: decide.Policy{Retry: decide.Retry{Attempts: 3, Base: 2 * time.Second, Cap: 30 * time.Second, MaxWait: maxWait},
			SettleAfter: settleAfter, KeyTTL: keyTTL},
		world: decide.World{Now: start, Jitter: 0.5, Routes: []decide.Route{{ID: "a", CarriesKey: true}, {ID: "b", CarriesKey: true}}},
	}
	for _, fact := range facts {
		fact(s)
	}
	return s
}

func (s *scene) record(e event.Event) {
	e.At = s.world.Now
	s.step = s.step.After(&e)
}

func (s *scene) route(id string) *decide.Route { return &s.world.Routes[id[0]-'a'] }

func aModel(s *scene)        { s.policy.Model = true }
func optional(s *scene)      { s.policy.Optional = true }
func aWrite(s *scene)        { s.policy.Write, s.policy.Keyed = true, false }
func keyed(s *scene)         { s.policy.Write, s.policy.Keyed = true, true }
func withCheck(s *scene)     { s.policy.HasCheck = true }
func escalates(s *scene)     { s.policy.Escalate = true }
func needsApproval(s *scene) { s.policy.NeedsApproval = true }
func asksOnRepeat(s *scene)  { s.policy.AskOnRepeat = true }
func oneRoute(s *scene)      { s.world.Routes = s.world.Routes[:1] }
func noRoute(s *scene)       { s.world.Routes = nil }
func canShrink(s *scene)     { s.world.CanShrink = true }
func repeats(s *scene)       { s.world.Repeats = true }
func onceDone(s *scene)      { s.world.OnceDone = true }
func onceInDoubt(s *scene)   { s.world.OnceInDoubt = "run other" }
func approved(s *scene)      { s.record(event.Event{Type: event.Approved}) }
func resolved(s *scene)      { s.record(event.Event{Type: event.Resolved}) }

func later(d time.Duration) fact { return func(s *scene) { s.world.Now = s.world.Now.Add(d) } }

func held(kind event.HoldKind) fact {
	return func(s *scene) {
		s.record(event.Event{Type: event.Held, Hold: &event.Hold{Kind: kind, Reason: "as before"}})
	}
}

func open(id string, failures int) fact {
	return func(s *scene) { s.route(id).Open, s.route(id).Failures = true, failures }
}

// othersWereTold says that another run was asked to wait, and how much of that wait remains.
func othersWereTold(id string, stated, remaining time.Duration) fact {
	return func(s *scene) { s.route(id).Stated, s.route(id).Wait = stated, remaining }
}

func intended(id string) fact {
	return func(s *scene) {
		s.record(event.Event{Type: event.Intended, Intent: &event.Intent{Route: id, Keyed: s.policy.Keyed, Sent: s.world.Now, Deadline: s.world.Now.Add(timeout)}})
	}
}

func attempt(id string, f event.Failure) fact {
	return func(s *scene) {
		if s.policy.Write {
			intended(id)(s)
		}
		s.record(event.Event{Type: event.Attempted, Attempt: &event.Attempt{Route: id, Failure: &f}})
	}
}

// failed is an attempt that is known not to have run.
func failed(id string, class failure.Class) fact {
	return attempt(id, event.Failure{Class: class, NotRun: true, Message: "it broke"})
}

func limited(id string, wait time.Duration) fact {
	return attempt(id, event.Failure{Class: failure.RateLimited, NotRun: true, RetryAfter: event.Nanoseconds(wait)})
}

func times(n int, f fact) fact {
	return func(s *scene) {
		for range n {
			f(s)
		}
	}
}

// A move is a decision with its route named, and its times counted from the scene's present.
type move struct {
	Action event.Decision
	Route  string
	In     time.Duration
	Only   bool
	Hold   event.HoldKind
	// Because is a part of the reason for a hold.
	Because string
}

var (
	tell    = move{Action: event.Tell}
	correct = move{Action: event.Correct}
	fail    = move{Action: event.Fail}
	skip    = move{Action: event.Skip}
)

func send(id string) move                { return move{Action: event.Retry, Route: id} }
func switchTo(id string) move            { return move{Action: event.NextRoute, Route: id} }
func shrink(id string) move              { return move{Action: event.Shrink, Route: id} }
func pause(kind event.HoldKind) move     { return move{Action: event.Pause, Hold: kind} }
func (m move) in(d time.Duration) move   { m.In = d; return m }
func (m move) alone() move               { m.Only = true; return m }
func (m move) because(words string) move { m.Because = words; return m }

type rules []struct {
	name  string
	given given
	want  move
}

func (rules rules) check(t *testing.T) {
	t.Helper()
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			s := rule.given.scene()
			d := decide.Next(&s.step, &s.policy, &s.world)
			got, at := move{Action: d.Action, Only: d.Only}, d.At
			switch d.Action {
			case event.Retry, event.NextRoute, event.Shrink:
				got.Route = s.world.Routes[d.Route].ID
			case event.Pause:
				got.Hold, got.Because, at = d.Hold.Kind, d.Hold.Reason, d.Hold.Until
			}
			if at.After(s.world.Now) {
				got.In = at.Sub(s.world.Now)
			}
			if strings.Contains(got.Because, rule.want.Because) {
				got.Because = rule.want.Because
			}
			if diff := cmp.Diff(rule.want, got); diff != "" {
				t.Errorf("the decision differs (-want +got):\n%s", diff)
			}
		})
	}
}

func TestRecoveryOfAModelRequest(t *testing.T) {
	badOutput := attempt("a", event.Failure{Class: failure.InvalidRequest, BadOutput: true})
	overflow := failed("a", failure.ContextOverflow)
	halved := func(s *scene) {
		s.record(event.Event{Attempt: &event.Attempt{Route: "a", Failure: &event.Failure{Class: failure.ContextOverflow}, Decision: event.Shrink}})
	}
	rules{
		{"the first model is asked at once", given{aModel}, send("a")},
		{"a transient failure is retried after a backoff", given{aModel, failed("a", failure.Transient)}, send("a").in(time.Second)},
		{"used-up attempts lead to the next model", given{aModel, times(3, failed("a", failure.Transient))}, switchTo("b").alone()},
		{"the run fails when no model is left", given{aModel, oneRoute, times(3, failed("a", failure.Transient))}, fail},
		{"quota leads to the next model with no retry", given{aModel, failed("a", failure.Quota)}, switchTo("b").alone()},
		{"auth leads to the next model with no retry", given{aModel, failed("a", failure.Auth)}, switchTo("b").alone()},
		{"a permanent failure leads to the next model", given{aModel, failed("a", failure.Permanent)}, switchTo("b").alone()},
		{"a refusal fails the run and no other model is tried", given{aModel, failed("a", failure.Refused)}, fail},
		{"bad output is a correction", given{aModel, badOutput}, correct},
		{"an invalid request is not sent to the same model again", given{aModel, canShrink, failed("a", failure.InvalidRequest)}, switchTo("b").alone()},
		{"an overflow is retried at once with the history halved", given{aModel, canShrink, overflow}, shrink("a")},
		{"a halving that was journaled is carried out", given{aModel, halved}, shrink("a")},
		{"a history that cannot be halved goes to the next model", given{aModel, overflow}, switchTo("b").alone()},
		{"halvings count as attempts", given{aModel, canShrink, times(3, overflow)}, switchTo("b").alone()},
		{"a model that was left after an overflow is not returned to", given{aModel, canShrink, overflow, failed("b", failure.Auth)}, fail},
		{"an optional request does not fail the run when it is refused", given{aModel, optional, failed("a", failure.Refused)}, tell},
		{"an optional request does not fail the run when no model is left", given{aModel, optional, oneRoute, failed("a", failure.Auth)}, tell},
		{"an optional request is not corrected", given{aModel, optional, badOutput}, switchTo("b").alone()},
		{"an optional request does not queue at open breakers", given{aModel, optional, open("a", 3), open("b", 3)}, tell},
	}.check(t)
}

func TestRecoveryOfAToolCall(t *testing.T) {
	stop := attempt("a", event.Failure{Class: failure.Permanent, NotRun: true, Stop: true})
	rules{
		{"the backoff grows with each failure", given{times(2, failed("a", failure.Transient))}, send("a").in(2 * time.Second)},
		{"the backoff counts from the failure, so a restart does not renew it", given{times(2, failed("a", failure.Transient)), later(time.Second)}, send("a").in(time.Second)},
		{"a read with an unknown outcome is sent again", given{lost("a")}, send("a").in(time.Second)},
		{"a write that is known not to have run is sent again", given{aWrite, failed("a", failure.Transient)}, send("a").in(time.Second)},
		{"a write that is known not to have run may change routes", given{aWrite, failed("a", failure.Auth)}, switchTo("b").alone()},
		{"each route has its own attempts", given{times(3, failed("a", failure.Transient)), failed("b", failure.Transient)}, send("b").in(time.Second).alone()},
		{"the model is told when no route is left", given{failed("a", failure.Quota), failed("b", failure.Auth)}, tell},
		{"on_exhausted escalate pauses with the last error", given{escalates, oneRoute, failed("a", failure.Auth)}, pause(event.Escalated).because("it broke")},
		{"on_exhausted escalate covers a tool with no route", given{escalates, noRoute}, pause(event.Escalated).because("not available")},
		{"an invalid request is a correction", given{failed("a", failure.InvalidRequest)}, correct},
		{"an overflow is a correction", given{canShrink, failed("a", failure.ContextOverflow)}, correct},
		{"a refusal is told and no other route is tried", given{failed("a", failure.Refused)}, tell},
		{"a permanent failure is told and not escalated", given{escalates, failed("a", failure.Permanent)}, tell},
		{"a read that stops the run is left open for the next try", given{stop}, fail},
		{"a write that stops the run gets a result, so that no try repeats it", given{aWrite, stop}, tell},
	}.check(t)
}

func TestStatedWaits(t *testing.T) {
	const long = 10 * time.Minute
	rules{
		{"a stated wait replaces the backoff", given{limited("a", 100*time.Millisecond)}, send("a").in(100 * time.Millisecond)},
		{"a rate limit that states no wait backs off", given{limited("a", 0)}, send("a").in(time.Second)},
		{"rate limits count as attempts", given{times(3, limited("a", time.Second))}, switchTo("b").alone()},
		{"a wait of exactly max_wait is sat out", given{limited("a", maxWait)}, send("a").in(maxWait)},
		{"a longer wait leads to the next route", given{limited("a", maxWait+1)}, switchTo("b").alone()},
		{"a longer wait on the last route pauses the run", given{oneRoute, limited("a", long)}, pause(event.Waiting).in(long).because("a asked")},
		{"the pause ends with the shortest wait", given{limited("a", 2*long), limited("b", long)}, pause(event.Waiting).in(long).because("b asked")},
		{"the last max_wait of a long wait is sat out", given{oneRoute, limited("a", long), later(long - maxWait)}, send("a").in(maxWait).alone()},
		{"another route is preferred until a long wait is over", given{limited("a", long), later(long - 1)}, switchTo("b").alone()},
		{"a route is preferred again once its wait is over", given{limited("a", long), later(long)}, send("a")},
		{"a wait stated to another run holds for this one", given{othersWereTold("a", 9*time.Second, 5*time.Second)}, send("a").in(5 * time.Second)},
		{"a long wait stated to another run leads to the next route", given{othersWereTold("a", long, 5*time.Second)}, send("b").alone()},
		{"a route under such a wait is no alternative", given{othersWereTold("b", long, 5*time.Second)}, send("a").alone()},
		{"the later of two waits holds", given{limited("a", 9*time.Second), othersWereTold("a", time.Second, time.Second)}, send("a").in(9 * time.Second)},
		{"a nearer wait does not cancel the pause for a far one", given{oneRoute, limited("a", long), othersWereTold("a", long, time.Second)}, pause(event.Waiting).in(long)},
	}.check(t)
}

func TestARelayedRequestNeverPausesForAWait(t *testing.T) {
	const long = 10 * time.Minute
	relayed := func(s *scene) { s.policy.Model, s.policy.Relayed = true, true }
	rules{
		{"a long wait on the last route fails it, and the client is told", given{relayed, oneRoute, limited("a", long)}, fail},
		{"it is sent once although another run was told to wait", given{relayed, oneRoute, othersWereTold("a", long, long)}, send("a").alone()},
		{"once on each route", given{relayed, limited("a", long), othersWereTold("b", long, long)}, switchTo("b").alone()},
	}.check(t)
}

func TestOpenBreakers(t *testing.T) {
	rules{
		{"an open route is skipped while another can take the call", given{open("a", 3)}, send("b").alone()},
		{"an open route is no alternative to a closed one", given{open("b", 3)}, send("a").alone()},
		{"the last route is used although it is open", given{oneRoute, open("a", 3)}, send("a").alone()},
		{"of open routes, the one with the fewest failures is used", given{open("a", 4), open("b", 3)}, send("b").alone()},
		{"an open route is preferred to a pause", given{othersWereTold("a", time.Hour, time.Hour), open("b", 3)}, send("b").alone()},
	}.check(t)
}

func TestRepeatsAndApprovals(t *testing.T) {
	rules{
		{"a repeated write is skipped", given{aWrite, repeats}, skip},
		{"nobody is asked to approve a write that will be skipped", given{aWrite, needsApproval, repeats}, skip},
		{"on_repeat ask pauses for approval", given{aWrite, repeats, asksOnRepeat}, pause(event.Approval).because("already succeeded")},
		{"an approved repeat is sent", given{aWrite, repeats, asksOnRepeat, approved}, send("a")},
		{"on_repeat ask lets a first write through", given{aWrite, asksOnRepeat}, send("a")},
		{"a once_by value that has had its success is skipped, even if approved", given{aWrite, asksOnRepeat, approved, onceDone}, skip},
		{"a once_by value in doubt elsewhere is waited for", given{aWrite, approved, onceInDoubt}, pause(event.Waiting).in(time.Minute).because("run other")},
		{"a once_by value in doubt does not withdraw a request for approval", given{aWrite, held(event.Approval), onceInDoubt}, pause(event.Approval)},
		{"a call that needs approval pauses", given{needsApproval}, pause(event.Approval).because("requires approval")},
		{"a request for approval stands after the tool is edited", given{held(event.Approval)}, pause(event.Approval).because("as before")},
		{"an approved call is sent", given{needsApproval, held(event.Approval), approved}, send("a")},
		{"a hold of another kind is decided afresh", given{held(event.Waiting)}, send("a")},
	}.check(t)
}

func TestBackoff(t *testing.T) {
	retry := decide.Retry{Base: time.Second, Cap: 10 * time.Second}
	for _, rule := range []struct {
		name     string
		failures int
		jitter   float64
		want     time.Duration
	}{
		{"it begins at the base", 1, 1, time.Second},
		{"it doubles with each failure", 4, 1, 8 * time.Second},
		{"it ends at the cap", 5, 1, 10 * time.Second},
		{"it does not overflow", 1000, 1, 10 * time.Second},
		{"jitter scales the whole wait", 3, 0.25, time.Second},
		{"jitter reaches down to nothing", 3, 0, 0},
	} {
		if got := retry.Backoff(rule.failures, rule.jitter); got != rule.want {
			t.Errorf("%s: got %v, want %v", rule.name, got, rule.want)
		}
	}
}
