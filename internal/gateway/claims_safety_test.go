package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
)

func TestAnEndThatIsSentAgainLeavesTheNextScopeAlone(t *testing.T) {
	r, _ := withSteps(t)
	first := r.scope()
	first.leaves(obj{}, belay.StatusSucceeded)
	second := r.scope()
	second.step(function{"charge", belay.Write, nil, func(gjson.Result) obj {
		r.equal("during a write", first.send("/end", obj{}).Get("result.status").Str, "running")
		return obj{"result": "rcpt-1"}
	}}, bill(1))
	first.send("/end", obj{})
	second.leaves(obj{"error": "KeyError"}, belay.StatusFailed)
}

func TestAFailedWriteThatAnotherReplacedNeedsApproval(t *testing.T) {
	first, second := obj{"card": 1}, obj{"card": 2}
	for name, faults := range map[string][]obj{"a 402": {answered(402, nil)}, "not run": {raises("not_run", "busy")}, "declined twice": {declined, declined}} {
		t.Run(name, func(t *testing.T) {
			r, till := withSteps(t)
			charge := till.function(belay.Write, obj{"single_request": true, "attempts": 1}, faults...)
			pay := func(l *caller) (last string) {
				defer l.hangUp()
				for range faults {
					last = l.step(charge, first)
				}
				l.step(charge, second)
				return last
			}
			pay(r.scope())
			r.begins(pay(r.scope()), "!belay_paused approval")
			r.ok(r.runtime.Deny(r.Context(), "r1", fmt.Sprint(len(faults)+2), "paid"))
			r.begins(pay(r.scope()), "!paid")
			r.equal("the charges", len(till.keys), 1)
		})
	}
}

func TestArgumentsThatAClientTellsApartAreTwoSteps(t *testing.T) {
	r, till := withSteps(t)
	charge, values := till.function(belay.Write, nil), []string{`"\udc80"`, `"\udc81"`, `"\\udc81"`}
	for range 2 {
		l := r.scope()
		for i, value := range values {
			r.equal(value, l.step(charge, obj{"x": json.RawMessage(value)}), fmt.Sprintf(`"rcpt-%d"`, i+1))
		}
		l.leaves(obj{}, belay.StatusSucceeded)
	}
}

func TestConcurrentStepsWithOneValueWaitForEachOther(t *testing.T) {
	r, till := withSteps(t)
	charge := till.function(belay.Write, obj{"once_by": []string{"invoice"}})
	var jobs sync.WaitGroup
	for n := range 4 {
		other := *r
		other.url = strings.TrimSuffix(r.url, "r1") + fmt.Sprint("job-", n)
		l := other.scope()
		for range 2 {
			jobs.Go(func() {
				for invoice := range 5 {
					r.begins(l.step(charge, bill(invoice)), fmt.Sprintf(`"rcpt-%d"`, invoice+1))
				}
			})
		}
	}
	jobs.Wait()
	r.equal("the charges", len(till.keys), 5)
}

func TestAWarningNamesOnlySomeOfManyWrites(t *testing.T) {
	r, till := withSteps(t)
	l := r.scope()
	for n := range 25 {
		l.step(till.function(belay.Write, nil), bill(n))
	}
	l.hangUp()
	r.counts(r.scope().leaves(obj{}, belay.StatusSucceeded).Get("result.warnings").Raw, map[string]int{"(charge)": 20, "and 5 more": 1})
}

func TestTheURLInAClientsErrorKeepsNoCredential(t *testing.T) {
	r, _ := withSteps(t)
	l, said := r.scope(), "401 for url: https://shop:hunter2@pay.example/v1?invoice=17&api_key=hunter2"
	l.step(function{"look_up", belay.Read, nil, func(gjson.Result) obj {
		return obj{"error": obj{"kind": "unknown", "message": said, "response": obj{"status": 401, "body": text(obj{"error": "no /v1?token=hunter2"})}}}
	}}, bill(17))
	r.counts(l.leaves(obj{"error": said}, belay.StatusFailed).Get("result.reason").Str, map[string]int{"@pay.example/v1?invoice=17&api_key=[masked]": 1})
	r.counts(text(r.show()), map[string]int{"hunter2": 0})
}

func TestOnlyEvidenceAboutAServiceOpensABreaker(t *testing.T) {
	for message, opens := range map[string]bool{
		"KeyError: 'price'": false, "KeyError: 'timeout'": false, "ValueError: invalid literal for int() with base 10: '503'": false,
		"TypeError: Cannot read properties of undefined (reading 'id')": false, "Error: no such invoice": false, "": false,
		"ReadTimeout: timed out": true, "TimeoutError": true, "ReadTimeout": true, "TimeoutError: The operation was aborted due to timeout": true,
		"ConnectionError: ('Connection aborted.', RemoteDisconnected('Remote end closed connection without response'))": true,
		"ConnectionResetError: [Errno 104] Connection reset by peer":                                                    true, "TypeError: fetch failed": true,
	} {
		t.Run(message, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, formats[0], false)
			r.config.Program = "another" // With one gateway, there is one breaker.
			r.start()
			l := r.scope()
			for n := range 3 {
				l.step(function{"look_up", belay.Read, nil, func(gjson.Result) obj { return raises("unknown", message) }}, bill(n))
			}
			r.equal("open", r.gateways[0].Runtime.Health()[0].Open, opens)
		})
	}
}

func TestAClaimWhoseClientLeftDuringItsWaitLeavesNoDoubt(t *testing.T) {
	t.Parallel()
	r, till := newRig(t, formats[0], false), new(till)
	r.config.Program = "another"
	r.start()
	l, claim := r.scope(), obj{"tool": "charge", "effect": "write", "arguments": bill(1), "occurrence": 1, "policy": obj{"single_request": true}}
	l.send("/claim", claim)
	refused := answered(429, obj{"retry-after": "1"})
	refused["step"], refused["attempt"] = "1", 1
	r.equal("again", l.send("/report", refused).Get("again").Bool(), true)

	gone, leave := context.WithCancel(r.Context())
	defer time.AfterFunc(100*time.Millisecond, leave).Stop()
	req := httptest.NewRequestWithContext(gone, http.MethodPost, "/runs/r1/claim", strings.NewReader(text(claim)))
	req.Header.Set("Belay-Start", l.start)
	r.gateways[0].ServeHTTP(httptest.NewRecorder(), req)
	l.hangUp()

	l = r.scope()
	r.begins(l.step(till.function(belay.Write, nil), bill(1)), `"rcpt-1"`)
	l.leaves(obj{}, belay.StatusSucceeded)
}
