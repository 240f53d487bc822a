package state_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/model"
)

// placed is a request of the start "a" that gives a turn its place.
func placed(id string, place event.Place) event.Event {
	e := requested(id, "a")
	e.Place = &place
	return e
}

// requested is a request that comes to a turn which has its place.
func requested(id, start string) event.Event {
	return event.Event{Type: event.Requested, Step: id, Request: &event.Request{Start: start}}
}

// relayed is an answer to a client's request.
func relayed(id string, calls ...string) event.Event {
	e := answer(id, calls...)
	e.Result.Relayed = &event.Relayed{}
	return e
}

// earlier gives a call the result of another exchange's write.
func earlier(id string) event.Event {
	return finished(id, event.Result{Outcome: event.Skipped, Earlier: "2.0"})
}

var (
	opened    = log{gateway, placed("1", event.Place{History: "h", Prompt: "p"})}
	askedFor  = opened.then(relayed("1", "pay"))
	servesOne = served(event.Serving{Calls: []int{0}})
	exposes   = served(event.Serving{Calls: []int{0}, Exposed: []int{0}})
	forwarded = event.Event{Type: event.Forwarded, Step: "1"}
)

func TestACallIsFoundByTheIDThatAClientGivesIt(t *testing.T) {
	e := relayed("1")
	for _, id := range []string{"call_1", "c_23", "123456789", "87654321", "wxyz"} {
		e.Result.Answer.Parts = append(e.Result.Answer.Parts, model.Part{Call: &model.Call{ID: id, Name: "pay"}})
	}
	run := opened.then(e).fold(t)
	for _, rule := range []struct{ name, id, want string }{
		{"its own id", "c_23", "1.1"},
		{"stripped of punctuation", "c23", "1.1"},
		{"after a prefix", "my-agent:call_1", "1.0"},
		{"a long id, after a prefix with no punctuation", "agent123456789", "1.2"},
		{"not a shorter one, which may end another by chance", "agent87654321", ""},
		{"not a very short one, after any prefix", "agent_wxyz", ""},
		{"not another id", "call_2", ""},
	} {
		if got := run.Gateway.Call(rule.id); got != rule.want {
			t.Errorf("%s: got %q, want %q", rule.name, got, rule.want)
		}
	}
}

func TestWhereATurnStands(t *testing.T) {
	type place struct{ exchange, byHistory, byPrompts string }
	old := log{gateway, placed("2", event.Place{Prompts: "p"})}
	rules[place]{
		{"an opening request begins an exchange", opened.then(placed("2", event.Place{History: "h"})), place{"2", "1 2", ""}},
		{"a later turn belongs to that of the turn before", opened.then(placed("2", event.Place{After: "1", History: "longer"})), place{"1", "1", ""}},
		{"an equal request does not list it twice", log{gateway, placed("2", event.Place{History: "h"}), placed("2", event.Place{History: "h"})}, place{"2", "2", ""}},
		{"a different request lists it under its own history", log{gateway, placed("2", event.Place{History: "other"}), placed("2", event.Place{History: "h"})}, place{"2", "2", ""}},
		{"format 1 lists it by its prompts", old, place{"2", "", "2"}},
		{"and only once", old.then(old[1]), place{"2", "", "2"}},
		{"a request for a turn with no place is ignored", log{gateway, requested("2", "a")}, place{}},
		{"so is one in a run of another door", log{placed("2", event.Place{History: "h"})}, place{}},
	}.check(t, func(run *state.Run) place {
		return place{run.Step("2").Exchange, strings.Join(run.Gateway.ByHistory["h"], " "), strings.Join(run.Gateway.ByPrompts["p"], " ")}
	})
}

func TestWhatBelayAddsToAHistoryIsRemembered(t *testing.T) {
	type added struct {
		anywhere bool
		openings string
	}
	noted := log{gateway, placed("1", event.Place{Prompt: "p", Note: "left over"})}
	rules[added]{
		{"a plain turn adds nothing", askedFor.then(servesOne, ok("1.0")), added{}},
		{"a note", noted, added{true, "1"}},
		{"a turn that the client was taken past", askedFor.then(forwarded), added{true, "1"}},
		{"a turn that has no answer", opened.then(ended("1", event.Correction)), added{true, "1"}},
		{"an opening is listed once", noted.then(forwarded), added{true, "1"}},
		{"a later turn is no opening", opened.then(placed("2", event.Place{After: "1", Prompt: "p", Note: "left over"})), added{anywhere: true}},
	}.check(t, func(run *state.Run) added {
		return added{run.Gateway.AnyAmended, strings.Join(run.Gateway.Amended["p"], " ")}
	})
}

func TestWhatIsKnownOfAnExchange(t *testing.T) {
	retry := requested("1", "a")
	retry.Request.Retry = true
	old := relayed("1")
	old.Place = &event.Place{Prompts: "p"}
	declared := served(event.Serving{Calls: []int{0}, Declared: true})
	plain := state.Exchange{Start: "a", Requested: true}
	inherited := state.Exchange{Start: "b", Requested: true, Inherited: true}
	final := state.Exchange{Start: "a", Requested: true, Final: true}
	newWork := state.Exchange{Start: "a", Requested: true, NewWork: true}
	rules[state.Exchange]{
		{"it belongs to the start that opened it", opened.then(requested("1", "a")), plain},
		{"another start takes it up", opened.then(requested("1", "b")), inherited},
		{"it stays inherited", opened.then(requested("1", "b"), requested("1", "b")), inherited},
		{"one of format 1 is always inherited", log{gateway, old, requested("1", "b")}, state.Exchange{Start: "b", Requested: true, Inherited: true, Final: true}},
		{"a retry of its prompt is remembered", opened.then(retry, requested("1", "a")), state.Exchange{Start: "a", Requested: true, Retried: true}},
		{"an answer that has not been served does not end it", opened.then(relayed("1")), plain},
		{"a final answer that has does", opened.then(relayed("1"), served(event.Serving{})), final},
		{"an undeclared write does not show new work", askedFor.then(exposes), plain},
		{"a declared write does", askedFor.then(declared, servesOne), newWork},
		{"so does a claimed write", askedFor.then(claimed("1.0")), newWork},
		{"not one that then proves to be a repeat", askedFor.then(declared, earlier("1.0")), plain},
		{"a repeat that was never served changes nothing", opened.then(relayed("1", "pay", "mail"), declared, earlier("1.1")), newWork},
		{"a claimed read does not show new work", askedFor.then(intent("1.0", event.Intent{Claim: "c", Repeatable: true})), plain},
	}.check(t, func(run *state.Run) state.Exchange { return run.Gateway.Exchanges["1"] })
}

func TestWhatAnExchangeHasBeenServed(t *testing.T) {
	type serving struct {
		unanswered, partial bool
		current             string
	}
	two, servesBoth := opened.then(relayed("1", "pay", "mail")), served(event.Serving{Calls: []int{0, 1}})
	rules[serving]{
		{"nothing, until its answer goes out", two, serving{unanswered: true}},
		{"all its calls", two.then(servesBoth), serving{current: "1"}},
		{"some of them, which is remembered", two.then(servesOne, servesBoth), serving{partial: true, current: "1"}},
		{"a final answer", opened.then(relayed("1"), served(event.Serving{})), serving{}},
	}.check(t, func(run *state.Run) serving {
		return serving{run.Gateway.Unanswered["1"], run.Step("1").Partial, run.Gateway.Current["1"]}
	})
}

func TestWhichCallsBehindTheGatewayHaveWritten(t *testing.T) {
	type writes struct {
		listed string
		wrote  bool
	}
	out, sent := askedFor.then(exposes), intent("1.0", event.Intent{Signature: "pay"})
	rules[writes]{
		{"not a read", askedFor.then(servesOne, claimed("1.0"), looked("1.0")), writes{}},
		{"not an idempotent call", askedFor.then(servesOne, set("1.0")), writes{}},
		{"a write that was handed out", out, writes{"1.0", true}},
		{"one that Belay sent", askedFor.then(sent, set("1.0")), writes{"1.0", true}},
		{"one that was handed out and then claimed, listed once", out.then(sent), writes{"1.0", true}},
		{"one that a person found done", out.then(set("1.0")), writes{"1.0", true}},
		{"not one that did not run", out.then(declined("1.0")), writes{listed: "1.0"}},
		{"not one that was skipped", out.then(finished("1.0", event.Result{Outcome: event.Skipped, Changed: true})), writes{listed: "1.0"}},
		{"not one that was claimed as idempotent", out.then(intent("1.0", event.Intent{Claim: "c", Repeatable: true}), set("1.0")), writes{listed: "1.0"}},
		{"not one that had its result when it was served", askedFor.then(ended("1.0", event.Denied), exposes), writes{}},
		{"an inner agent's write is not the client's", askedFor.then(answer("1.0/1", "pay"), wrote("1.0/1.0", "pay")), writes{}},
	}.check(t, func(run *state.Run) writes {
		return writes{strings.Join(run.Gateway.Writes, " "), run.Step("1.0").Wrote()}
	})
}

func TestAnExchangeThatGotAnEarlierResultIsRemembered(t *testing.T) {
	rules[string]{
		{"when that result stands in for its call", askedFor.then(earlier("1.0")), "1"},
		{"not when the call has run", askedFor.then(set("1.0")), ""},
	}.check(t, func(run *state.Run) string {
		return strings.Join(run.Gateway.Told[state.SignatureOf(run.Step("1.0"))], " ")
	})
}

func TestWhereAToolIsKnownToRun(t *testing.T) {
	type where struct{ claimed, unclaimed, wrapped bool }
	inClient := func(claim string) event.Event {
		return event.Event{Type: event.Intended, Step: "1.0", Intent: &event.Intent{Route: event.InClient, Claim: claim}}
	}
	rules[where]{
		{"serving or holding a call shows nothing", askedFor.then(exposes, held("1.0", event.Approval)), where{}},
		{"a write came to the gateway", askedFor.then(intended("1.0")), where{claimed: true}},
		{"a read came to the gateway", askedFor.then(lost("1.0")), where{claimed: true}},
		{"a wrapped tool claimed its call", askedFor.then(inClient("c"), ok("1.0")), where{claimed: true, wrapped: true}},
		{"a result came with no claim", askedFor.then(inClient(""), ok("1.0")), where{unclaimed: true}},
		{"a call that was lost shows nothing", askedFor.then(inClient(""), lost("1.0")), where{}},
	}.check(t, func(run *state.Run) where {
		return where{run.Gateway.Claimed["pay"], run.Gateway.Unclaimed["pay"], run.Gateway.Wrapped["pay"] != nil}
	})
}

func TestTheStartThatMakesAnApprovedCallIsNotAskedAgain(t *testing.T) {
	type approval struct{ unused, trusted bool }
	diverged := event.Event{Type: event.Held, Step: "1.0", Hold: &event.Hold{Kind: event.Approval, Diverged: true}}
	allowed := askedFor.then(diverged, approved("1.0"))
	elsewhere := func(call string) log {
		return allowed.then(placed("2", event.Place{}), relayed("2", call), event.Event{Type: event.Served, Step: "2", Serving: servesOne.Serving})
	}
	rules[approval]{
		{"a call that is only held allows nothing", askedFor.then(diverged, servesOne), approval{}},
		{"nor does an approval that the tool always needs", askedFor.then(held("1.0", event.Approval), approved("1.0"), servesOne), approval{}},
		{"an approval waits for its call", allowed, approval{unused: true}},
		{"serving the call uses it", allowed.then(servesOne), approval{trusted: true}},
		{"so does an equal call of another exchange", elsewhere("pay"), approval{trusted: true}},
		{"a different call does not", elsewhere("pay more"), approval{unused: true}},
		{"nor does a call that has its result", allowed.then(declined("1.0"), servesOne), approval{unused: true}},
		{"an unknown start is never trusted", allowed.then(requested("1", ""), servesOne), approval{}},
	}.check(t, func(run *state.Run) approval {
		return approval{len(run.Gateway.Approved) > 0, len(run.Gateway.Trusted) > 0}
	})
}

func TestWhatTheExitOfAProgramLeaves(t *testing.T) {
	type left struct {
		failedStarts int
		parked       bool
	}
	clean, failed := event.Event{Type: event.Paused, Exited: true}, event.Event{Type: event.Ended, Status: event.StatusFailed, Exited: true}
	out := askedFor.then(exposes)
	rules[left]{
		{"a clean exit parks a call that is out", out.then(clean), left{parked: true}},
		{"it stays parked when a later start fails", out.then(clean, resumed, failed), left{1, true}},
		{"a failed start is counted, and parks nothing", out.then(failed), left{failedStarts: 1}},
		{"a call of an earlier start is not parked", out.then(failed, retried, clean), left{failedStarts: 1}},
		{"nor is one that was never served", askedFor.then(clean), left{}},
	}.check(t, func(run *state.Run) left { return left{run.Gateway.FailedStarts, run.Step("1.0").Parked} })
}

func TestTheLatestAPIKeysAreKeptForMasking(t *testing.T) {
	e := requested("1", "a")
	for i := range 100 {
		e.Request.Keys = append(e.Request.Keys, mask.Print{Length: i})
	}
	kept := opened.then(e).fold(t).Gateway.Keys
	if len(kept) == 0 || len(kept) == 100 || kept[len(kept)-1].Length != 99 {
		t.Errorf("got %v", kept)
	}
}

func TestOnlyAGatewayRunChangesAnIndex(t *testing.T) {
	flow := event.Event{Type: event.Started, Start: &event.Start{Door: event.Flow}}
	log{flow, placed("1", event.Place{History: "h"}), relayed("1", "pay"), exposes, {Type: event.Interrupted},
		{Type: event.Ended, Status: event.StatusFailed, Exited: true}, {Type: event.Ended, Status: event.StatusSucceeded}}.fold(t)
	if shared := state.New("other").Gateway; !reflect.ValueOf(*shared).IsZero() {
		t.Errorf("a flow has left %+v in the index of another run", *shared)
	}

	run := opened.fold(t)
	snapshot := run.Copy()
	if err := run.Apply(&event.Event{Type: event.Interrupted}); err != nil || run.Gateway.LastExit == 0 || snapshot.Gateway.LastExit != 0 {
		t.Errorf("the exit is at %d, and at %d in an earlier copy, with the error %v", run.Gateway.LastExit, snapshot.Gateway.LastExit, err)
	}
}
