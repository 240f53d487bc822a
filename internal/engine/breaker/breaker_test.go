package breaker_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/decide"
)

const cooldown = 30 * time.Second

var (
	settings = breaker.Settings{Route: "shop", Failures: 3, Cooldown: cooldown}
	retry    = decide.Retry{Base: time.Second, Cap: 10 * time.Second, MaxWait: time.Minute}
	// classes spell the outcomes of attempts, one letter each.
	classes = map[rune]failure.Class{'x': failure.Transient, '.': failure.OK, 'i': failure.InvalidRequest, 'r': failure.RateLimited, '?': ""}
)

// run runs a subtest on a fake clock.
func run(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// enter gets a pass as a caller that has no other route.
func enter(t *testing.T, b *breaker.Breaker) *breaker.Pass {
	t.Helper()
	pass, err := b.Enter(t.Context(), true, retry, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return pass
}

// play makes one attempt for each letter of outcomes.
func play(t *testing.T, b *breaker.Breaker, outcomes string) *breaker.Breaker {
	t.Helper()
	for _, letter := range outcomes {
		enter(t, b).Leave(classes[letter])
	}
	return b
}

func describe(b *breaker.Breaker) (route decide.Route) {
	b.Describe(&route)
	return route
}

func TestWhatOpensAndClosesABreaker(t *testing.T) {
	for _, rule := range []struct {
		name, outcomes string
		open           bool
		failures       int
	}{
		{"two transient failures leave it closed", "xx", false, 2},
		{"three in a row open it", "xxx", true, 3},
		{"a success clears the count", "xx.xx", false, 2},
		{"any other answer of the service clears the count", "xxrxx", false, 2},
		{"the model's mistakes do not count", "iiii", false, 0},
		{"the model's mistakes do not clear the count", "xxix", true, 3},
		{"an abandoned attempt changes nothing", "xx?x?", true, 3},
		{"a failed probe keeps it open", "xxxx", true, 4},
		{"a successful probe closes it", "xxx.", false, 0},
		{"a probe that the service rejects closes it", "xxxi", false, 0},
	} {
		run(t, rule.name, func(t *testing.T) {
			b := play(t, breaker.New(settings), rule.outcomes)
			if health, route := b.Health(), describe(b); health.Open != rule.open || route.Open != rule.open || health.Failures != rule.failures || route.Failures != rule.failures {
				t.Errorf("got %+v and %+v, want open %v with %d failures", health, route, rule.open, rule.failures)
			}
		})
	}
}

func TestAFlakyRouteNeedsMoreFailuresToOpen(t *testing.T) {
	for _, rule := range []struct {
		name, history string
		want          int
	}{
		{"a route that seldom fails needs three", "x" + strings.Repeat(".", 20), 3},
		{"a route that fails one call in four needs nine", strings.Repeat("x...", 4), 9},
		{"no route needs more than seventeen", strings.Repeat("xx.", 8), 17},
		{"fewer than eight successes tell nothing", strings.Repeat("x.", 7), 3},
		{"old failures are forgotten", strings.Repeat("x.", 64) + strings.Repeat(".", 200), 3},
		{"an outage is not flakiness", "........xxxxxx.", 3},
	} {
		run(t, rule.name, func(t *testing.T) {
			if got := failuresToOpen(t, play(t, breaker.New(settings), rule.history)); got != rule.want {
				t.Errorf("it opened after %d failures, want %d", got, rule.want)
			}
		})
	}
}

func failuresToOpen(t *testing.T, b *breaker.Breaker) (n int) {
	t.Helper()
	for ; !b.Health().Open && n < 100; n++ {
		play(t, b, "x")
	}
	return n
}

func TestFailuresThatAreNoticedLate(t *testing.T) {
	timeOutAround := func(t *testing.T, b *breaker.Breaker, meanwhile string) {
		slow := []*breaker.Pass{enter(t, b), enter(t, b), enter(t, b)}
		play(t, b, meanwhile)
		for _, pass := range slow {
			pass.Leave(failure.Transient)
		}
	}
	for _, rule := range []struct {
		name, meanwhile string
		failures        int
	}{
		{"they count if the service has answered nothing since", "", 3},
		{"they do not count if it has", ".", 0},
		{"they do not add to an open breaker", "xxx", 3},
	} {
		run(t, rule.name, func(t *testing.T) {
			b := breaker.New(settings)
			if timeOutAround(t, b, rule.meanwhile); b.Health().Failures != rule.failures {
				t.Errorf("got %+v, want %d failures", b.Health(), rule.failures)
			}
		})
	}
	run(t, "they count as flakiness", func(t *testing.T) {
		b := breaker.New(settings)
		timeOutAround(t, b, ".")
		if got := failuresToOpen(t, play(t, b, "........")); got != 9 {
			t.Errorf("with 3 failures in 12 calls it opened after %d failures, want 9", got)
		}
	})
}

func TestOnlyOpeningAndClosingAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := breaker.New(settings)
		for i, letter := range "xxxx.." {
			health, changed := enter(t, b).Leave(classes[letter])
			if changed != (i == 2 || i == 4) || changed && (health.Route != "shop" || health.Open != (i == 2) || !health.Since.Equal(time.Now())) {
				t.Errorf("attempt %d: got %+v, changed %v", i, health, changed)
			}
		}
	})
}

func TestAnOpenRouteGetsOneProbeAfterEachCooldown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := play(t, breaker.New(settings), "xxx")
		skipped := func(when string) {
			t.Helper()
			if _, err := b.Enter(t.Context(), false, retry, time.Now()); !errors.Is(err, breaker.ErrChanged) || !describe(b).Open {
				t.Fatalf("%s: got %v and %+v, want the route to be skipped", when, err, describe(b))
			}
		}
		for range 2 {
			time.Sleep(cooldown - 1)
			skipped("during the cooldown")
			time.Sleep(time.Nanosecond)
			if describe(b).Open {
				t.Fatal("no probe is due after the cooldown")
			}
			probe, err := b.Enter(t.Context(), false, retry, time.Now())
			if err != nil {
				t.Fatal(err)
			}
			skipped("during the probe")
			probe.Leave(failure.Transient)
		}
	})
}
