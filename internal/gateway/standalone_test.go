package gateway_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
)

// till is a payment service. Before it replies, its faults happen, one for each call.
type till struct {
	mu     sync.Mutex
	keys   []string
	calls  int
	faults []obj
}

// declined and its like are faults that come before the charge. Any other comes after it.
var declined = raises("fail", "declined")

func (s *till) function(effect belay.Effect, policy obj, faults ...obj) function {
	s.faults = faults
	return function{"charge", effect, policy, func(grant gjson.Result) obj {
		s.mu.Lock()
		defer s.mu.Unlock()
		key := grant.Get("key").Str
		at := slices.Index(s.keys, key)
		if grant.Get("action").Str == "check" {
			return obj{"result": map[bool]any{true: fmt.Sprint("rcpt-", at+1)}[at >= 0]}
		}
		var fault obj
		if s.calls++; len(s.faults) > 0 {
			fault, s.faults = s.faults[0], s.faults[1:]
		}
		failed, _ := fault["error"].(obj)
		if refused := failed != nil && (failed["kind"] != "unknown" || failed["response"] != nil || failed["message"] == "early"); !refused && (at < 0 || effect != belay.Keyed) {
			s.keys, at = append(s.keys, key), len(s.keys)
		}
		if fault != nil {
			return fault
		}
		return obj{"result": fmt.Sprint("rcpt-", at+1)}
	}}
}

func withSteps(t *testing.T) (*rig, *till) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.start()
	return r, new(till)
}

func bill(n int) obj { return obj{"invoice": n} }

func TestEqualStepsAllRunAndAreReplayedInOrder(t *testing.T) {
	r, till := withSteps(t)
	charge := till.function(belay.Write, nil)
	for range 2 {
		l := r.scope()
		r.equal("the receipts", []string{l.step(charge, bill(1)), l.step(charge, bill(2)), l.step(charge, bill(1))}, []string{`"rcpt-1"`, `"rcpt-2"`, `"rcpt-3"`})
		r.equal("the notes", l.leaves(obj{}, belay.StatusSucceeded).Get("notes").Raw, "[]")
	}
	r.equal("the charges", len(till.keys), 3)
	r.equal("the warnings", r.show().Warnings, []string{})
}

func TestAStepThatRaisedDoesNotCount(t *testing.T) {
	r, till := withSteps(t)
	charge := till.function(belay.Write, nil, declined)
	l := r.scope()
	r.begins(l.step(charge, bill(1)), "!declined")
	r.begins(l.step(charge, bill(1)), `"rcpt-1"`)
	l.hangUp()
	r.begins(r.scope().step(charge, bill(1)), `"rcpt-1"`)
	r.equal("the calls", till.calls, 2)
}

func TestADeclineStandsOnceAnotherCardHasBeenCharged(t *testing.T) {
	r, till := withSteps(t)
	charge, first, second := till.function(belay.Write, nil, declined, declined), obj{"card": 1}, obj{"card": 2}
	l := r.scope()
	l.step(charge, first)
	l.hangUp()
	l = r.scope()
	r.equal("before that", l.step(charge, first)+l.step(charge, second), `!declined"rcpt-1"`)
	l.hangUp()
	l = r.scope()
	r.equal("after it", l.step(charge, first)+l.step(charge, second), `!declined"fail""rcpt-1"`)
	r.equal("the calls", till.calls, 3)
}

func TestAWriteThatTheLastStartSkippedIsAWarning(t *testing.T) {
	r, till := withSteps(t)
	l := r.scope()
	l.step(till.function(belay.Write, nil), bill(1))
	l.hangUp()
	r.counts(r.scope().leaves(obj{}, belay.StatusSucceeded).Get("result.warnings").Raw, map[string]int{"1 (charge)": 1})
}

func TestWhatBecomesOfAStepThatFails(t *testing.T) {
	lost, early, unsent := raises("unknown", "timeout"), raises("unknown", "early"), raises("unknown", "early")
	unsent["error"].(obj)["unsent"] = true
	check, single := obj{"check": true, "settle_after_ms": 0}, obj{"single_request": true}
	for _, c := range []struct {
		name           string
		effect         belay.Effect
		policy         obj
		faults         []obj
		want           string
		calls, charges int
		status         belay.Status
	}{
		{"a write that raises is unknown", belay.Write, nil, []obj{lost}, "!timeout", 1, 1, belay.StatusPaused},
		{"a keyed one is sent again", belay.Keyed, nil, []obj{lost}, `"rcpt-1"`, 2, 1, belay.StatusSucceeded},
		{"a check finds it", belay.Write, check, []obj{lost}, `"rcpt-1"`, 1, 1, belay.StatusSucceeded},
		{"a check that does not lets it run", belay.Write, check, []obj{early}, `"rcpt-1"`, 2, 1, belay.StatusSucceeded},
		{"but not past its attempts", belay.Write, obj{"check": true, "settle_after_ms": 0, "attempts": 1}, []obj{early}, "!early", 1, 0, belay.StatusSucceeded},
		{"a refusal proves nothing about a write", belay.Write, nil, []obj{answered(429, nil)}, "!HTTPError", 1, 0, belay.StatusPaused},
		{"nor does a refused connection", belay.Write, nil, []obj{unsent}, "!early", 1, 0, belay.StatusPaused},
		{"unless it makes one request", belay.Write, single, []obj{answered(429, nil), unsent}, `"rcpt-1"`, 3, 1, belay.StatusSucceeded},
		{"even then a 500 leaves doubt", belay.Write, single, []obj{answered(500, nil)}, "!HTTPError", 1, 0, belay.StatusPaused},
		{"a 401 is not retried", belay.Read, nil, []obj{answered(401, nil)}, "!HTTPError", 1, 0, belay.StatusSucceeded},
		{"a long wait pauses", belay.Read, nil, []obj{answered(429, obj{"retry-after": "120"})}, "!HTTPError", 1, 0, belay.StatusPaused},
		{"attempts are the wrapper's", belay.Read, obj{"attempts": 2}, []obj{early, early, early}, "!early", 2, 0, belay.StatusSucceeded},
		{"a suspended step keeps the run from succeeding", belay.Write, nil, []obj{raises("suspended", "wait")}, "!wait", 1, 0, belay.StatusPaused},
	} {
		t.Run(c.name, func(t *testing.T) {
			r, till := withSteps(t)
			l := r.scope()
			r.begins(l.step(till.function(c.effect, c.policy, c.faults...), bill(1)), c.want)
			r.equal("the calls and charges", []int{till.calls, len(till.keys)}, []int{c.calls, c.charges})
			l.leaves(obj{}, c.status)
		})
	}
}

func TestAStepInDoubtIsNotRunAgainAndStopsNewOnes(t *testing.T) {
	r, till := withSteps(t)
	charge, l := till.function(belay.Write, nil, raises("unknown", "timeout")), r.scope()
	r.begins(l.step(charge, bill(1)), "!timeout")
	r.begins(l.step(charge, bill(1)), "!belay_paused unknown")
	r.begins(l.step(charge, bill(2)), "!belay_paused unknown")
	r.ok(r.runtime.ResolveDone(r.Context(), "r1", "1", "by hand"))
	r.begins(l.step(charge, bill(1)), `"by hand"`)
	r.begins(l.step(charge, bill(2)), `"rcpt-2"`)
	l.leaves(obj{}, belay.StatusSucceeded)
}

func TestAStepWhoseProgramDied(t *testing.T) {
	for name, c := range map[string]struct {
		effect belay.Effect
		policy obj
	}{"keyed": {belay.Keyed, nil}, "checked": {belay.Write, obj{"check": true}}} {
		t.Run(name, func(t *testing.T) {
			r, till := withSteps(t)
			charge, l := till.function(c.effect, c.policy, dies), r.scope()
			l.step(charge, bill(1))
			l.hangUp()
			l = r.scope()
			r.begins(l.step(charge, bill(1)), `"rcpt-1"`)
			l.leaves(obj{}, belay.StatusSucceeded)
			r.equal("the charges", len(till.keys), 1)
		})
	}
	t.Run("with neither", func(t *testing.T) {
		r, till := withSteps(t)
		l := r.scope()
		l.step(till.function(belay.Write, nil, dies), bill(1))
		l.hangUp()
		pending := (<-r.caller().open()).Get("error.pending.0")
		r.equal("what is pending", []string{pending.Get("step").Str, pending.Get("tool").Str, pending.Get("kind").Str}, []string{"1", "charge", "unknown"})
	})
}

func TestANewWriteWhileOthersAreUnreplayed(t *testing.T) {
	interrupted := func(t *testing.T, policy obj) (*rig, *till, function) {
		r, till := withSteps(t)
		charge, l := till.function(belay.Write, policy), r.scope()
		l.step(charge, bill(1))
		l.hangUp()
		return r, till, charge
	}
	t.Run("asks for approval, once", func(t *testing.T) {
		r, till, charge := interrupted(t, nil)
		l := r.scope()
		r.begins(l.step(charge, bill(2)), "!belay_paused approval")
		r.counts(l.leaves(obj{"error": "Paused"}, belay.StatusPaused).Get("result.reason").Str, map[string]int{`{"invoice":1}`: 1, `{"invoice":2}`: 1})
		r.equal("the charges", len(till.keys), 1)
		r.ok(r.runtime.Approve(r.Context(), "r1", "2"))
		l = r.scope()
		r.equal("the receipts", l.step(charge, bill(2))+l.step(charge, bill(3)), `"rcpt-2""rcpt-3"`)
	})
	t.Run("stays denied", func(t *testing.T) {
		r, till, charge := interrupted(t, nil)
		l := r.scope()
		l.step(charge, bill(2))
		r.ok(r.runtime.Deny(r.Context(), "r1", "2", "a repeat"))
		r.equal("the outcomes", l.step(charge, bill(2))+l.step(charge, bill(2)), "!a repeat!a repeat")
		r.equal("the charges", len(till.keys), 1)
	})
	t.Run("does not with once_by", func(t *testing.T) {
		r, till, charge := interrupted(t, obj{"once_by": []string{"invoice"}})
		l := r.scope()
		r.equal("the receipts", l.step(charge, bill(2))+l.step(charge, obj{"invoice": 1, "note": "again"}), `"rcpt-2""rcpt-1"`)
		r.equal("the charges", len(till.keys), 2)
	})
	t.Run("does not if the replay is only behind it", func(t *testing.T) {
		r, _, charge := interrupted(t, nil)
		l, replayed := r.scope(), make(chan string)
		time.AfterFunc(20*time.Millisecond, func() { replayed <- l.step(charge, bill(1)) })
		r.equal("the receipts", l.step(charge, bill(2))+<-replayed, `"rcpt-2""rcpt-1"`)
	})
}

func TestTheProcessesOfOneStartCountTogether(t *testing.T) {
	r, till := withSteps(t)
	charge := till.function(belay.Write, nil)
	for range 2 {
		first, second := r.caller(), r.caller()
		second.start = first.start
		r.equal("the receipts", first.step(charge, bill(1))+second.step(charge, bill(1))+second.step(charge, bill(1))+first.step(charge, bill(1)),
			`"rcpt-1""rcpt-2""rcpt-3""rcpt-4"`)
	}
	r.equal("without a scope, the status", r.show().Status, belay.StatusSucceeded)
}

func TestFallbacksAndTheBreaker(t *testing.T) {
	t.Parallel()
	r := newRig(t, formats[0], false)
	r.config.Program = "another" // With one gateway, there is one breaker.
	r.start()
	var routes []int64
	lookUp := function{"look_up", belay.Read, obj{"fallbacks": []string{"mirror"}, "attempts": 2}, func(grant gjson.Result) obj {
		if routes = append(routes, grant.Get("route").Int()); grant.Get("route").Exists() {
			return obj{"result": "found"}
		}
		return answered(503, nil)
	}}
	l := r.scope()
	for n := range 4 {
		r.begins(l.step(lookUp, bill(n)), `"found"`)
	}
	r.equal("the routes", routes, []int64{0, 0, 1, 0, 1, 1, 1})
	health := r.gateways[0].Runtime.Health()
	r.equal("the breakers", []any{health[0].Route, health[0].Open, health[1].Route, health[1].Open}, []any{"in-agent:look_up", true, "in-agent:look_up/mirror", false})
}

func TestAStepIsReplayedAsItReturned(t *testing.T) {
	r, _ := withSteps(t)
	link := "https://files.example/a?token=ghp_" + strings.Repeat("a1B2", 9)
	sign := function{"sign", belay.Read, nil, func(gjson.Result) obj { return obj{"result": link, "memo": obj{"n": 1}} }}
	r.caller().step(sign, obj{})
	r.equal("the replay", r.caller().step(sign, obj{}), text(link)+`{"n":1}`)
}

func TestBadClaimsOfSteps(t *testing.T) {
	r, _ := withSteps(t)
	for want, change := range map[string]obj{
		"must be a JSON object":   {"arguments": []int{1}},
		"occurrence must be from": {"occurrence": 0},
		"once_by is for a write":  {"effect": "read", "policy": obj{"once_by": []string{"invoice"}}},
		"on_repeat is":            {"policy": obj{"on_repeat": "twice"}},
		"cannot be negative":      {"policy": obj{"timeout_ms": -1}},
		"may have 200 bytes":      {"tool": strings.Repeat("x", 201)},
	} {
		claim := obj{"tool": "charge", "effect": "write", "arguments": bill(1), "occurrence": 1}
		maps.Copy(claim, change)
		r.counts(r.caller().send("/claim", claim).Get("error.message").Str, map[string]int{want: 1})
	}
	r.equal("the steps", len(r.show().Steps), 0)
}
