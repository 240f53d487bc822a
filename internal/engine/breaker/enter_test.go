package breaker_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/breaker"
	"github.com/belay/belay/internal/engine/decide"
)

// queue calls Enter in the background, as a caller with no other route, and returns once that
// call has ended or is blocked.
func queue(ctx context.Context, b *breaker.Breaker, retry decide.Retry, since time.Time) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := b.Enter(ctx, true, retry, since)
		done <- err
	}()
	synctest.Wait()
	return done
}

func TestTheLastRouteIsProbedOnTheBackoffSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := play(t, breaker.New(settings), "xxx")
		for range 10 {
			began := time.Now()
			if play(t, b, "x"); time.Since(began) == 0 || time.Since(began) > retry.Cap {
				t.Fatalf("the probe came after %v, want a backoff of at most %v", time.Since(began), retry.Cap)
			}
		}
	})
}

func TestACallerThatQueuesBehindAProbe(t *testing.T) {
	hasty := decide.Retry{Cap: 5 * time.Second}
	for _, rule := range []struct {
		name   string
		retry  decide.Retry
		queued time.Duration
		// probe is how the probe ends. If it is empty, the probe hangs.
		probe failure.Class
		want  error
		after time.Duration
	}{
		{"it goes on when the probe succeeds", retry, 0, failure.OK, nil, 0},
		{"it chooses again when the probe fails", retry, 0, failure.Transient, breaker.ErrProbed, 0},
		{"it gives up after max_wait", retry, 0, "", breaker.ErrDown, retry.MaxWait},
		{"it gives up after the cap, if that is longer", hasty, 0, "", breaker.ErrDown, hasty.Cap},
		{"the time that it has already queued counts", retry, 50 * time.Second, "", breaker.ErrDown, 10 * time.Second},
	} {
		run(t, rule.name, func(t *testing.T) {
			b := play(t, breaker.New(settings), "xxx")
			probe := enter(t, b)
			began := time.Now()
			done := queue(t.Context(), b, rule.retry, began.Add(-rule.queued))
			if len(done) > 0 {
				t.Fatal("it did not wait for the probe")
			}
			if rule.probe != "" {
				probe.Leave(rule.probe)
			}
			if err := <-done; !errors.Is(err, rule.want) || time.Since(began) != rule.after {
				t.Errorf("got %v after %v, want %v after %v", err, time.Since(began), rule.want, rule.after)
			}
		})
	}
}

func TestEveryWaitEndsWithItsContext(t *testing.T) {
	for _, rule := range []struct {
		name     string
		settings breaker.Settings
		before   string
	}{
		{"behind a probe", settings, "xxx"},
		{"on the ramp", settings, "xxx."},
		{"for a slot", breaker.Settings{Concurrency: 1}, ""},
		{"for the rate limit", breaker.Settings{Rate: 1}, ""},
	} {
		run(t, rule.name, func(t *testing.T) {
			b := play(t, breaker.New(rule.settings), rule.before)
			enter(t, b)
			ctx, cancel := context.WithCancelCause(t.Context())
			done, cause := queue(ctx, b, retry, time.Now()), errors.New("stopped")
			if cancel(cause); !errors.Is(<-done, cause) {
				t.Error("the wait did not end with the context's cause")
			}
		})
	}
}

func TestAStatedWait(t *testing.T) {
	const s = time.Second
	for _, rule := range []struct {
		name                  string
		first, second, remain time.Duration
		announced             bool
	}{
		{"one of a second is announced", 0, s, s, true},
		{"a shorter one holds but is not announced", 0, s - 1, s - 1, false},
		{"one of no length is ignored", 0, 0, 0, false},
		{"it is never shortened", 9 * s, 5 * s, 9 * s, false},
		{"an extension by a second is announced", 9 * s, 10 * s, 10 * s, true},
		{"a smaller extension is not", 9 * s, 10*s - 1, 10*s - 1, false},
	} {
		run(t, rule.name, func(t *testing.T) {
			b := breaker.New(settings)
			b.Hold(rule.first, rule.first)
			announced := b.Hold(rule.second, rule.second)
			if route := describe(b); announced != rule.announced || route.Wait != rule.remain || route.Stated != rule.remain {
				t.Errorf("got %+v, announced %v", route, announced)
			}
		})
	}
	run(t, "it keeps every caller back until it ends", func(t *testing.T) {
		b, began := breaker.New(settings), time.Now()
		b.Hold(5*s, 5*s)
		if _, err := b.Enter(t.Context(), true, retry, began); !errors.Is(err, breaker.ErrChanged) || !b.Health().WaitUntil.Equal(began.Add(5*s)) {
			t.Errorf("during the wait: got %v and %+v", err, b.Health())
		}
		time.Sleep(5 * s)
		if enter(t, b); time.Since(began) != 5*s || !b.Health().WaitUntil.IsZero() {
			t.Errorf("after the wait: entered after %v, with %+v", time.Since(began), b.Health())
		}
	})
	run(t, "the store is asked for one at most once a second", func(t *testing.T) {
		b := breaker.New(settings)
		for i, want := range []bool{true, false, true, false} {
			if got := b.ShouldListen(); got != want {
				t.Errorf("after %d half seconds: got %v", i, got)
			}
			time.Sleep(s / 2)
		}
	})
}

func TestCallersComeBackGradually(t *testing.T) {
	told := func(wait time.Duration) func(*testing.T, *breaker.Breaker) {
		return func(_ *testing.T, b *breaker.Breaker) { b.Hold(wait, wait); time.Sleep(wait) }
	}
	// At 50 a second, doubling every 1.4 seconds, the hundredth caller after the first waits 1.4s.
	const ramp = 1400 * time.Millisecond
	for _, rule := range []struct {
		name   string
		before func(*testing.T, *breaker.Breaker)
		want   time.Duration
	}{
		{"not on a healthy route", func(t *testing.T, b *breaker.Breaker) { play(t, b, "xx.") }, 0},
		{"after an outage", func(t *testing.T, b *breaker.Breaker) { play(t, b, "xxx.") }, ramp},
		{"after a stated wait of a second", told(time.Second), ramp},
		{"not counting those who were turned away during the wait", func(t *testing.T, b *breaker.Breaker) {
			b.Hold(time.Minute, time.Minute)
			for range 100 {
				_, _ = b.Enter(t.Context(), true, retry, time.Now())
			}
			time.Sleep(time.Minute)
		}, ramp},
		{"not after a shorter wait", told(time.Second - 1), 0},
		{"from the end of a wait that a probe was told of", func(t *testing.T, b *breaker.Breaker) {
			probe := enter(t, play(t, b, "xxx"))
			b.Hold(time.Minute, time.Minute)
			probe.Leave(failure.RateLimited)
			time.Sleep(time.Minute)
		}, ramp},
	} {
		run(t, rule.name, func(t *testing.T) {
			b := breaker.New(settings)
			rule.before(t, b)
			began := time.Now()
			for range 101 {
				enter(t, b)
			}
			if got := time.Since(began).Round(100 * time.Millisecond); got != rule.want {
				t.Errorf("101 callers took %v, want %v", got, rule.want)
			}
		})
	}
}

func TestLimits(t *testing.T) {
	run(t, "the rate spaces attempts evenly", func(t *testing.T) {
		began := time.Now()
		if play(t, breaker.New(breaker.Settings{Rate: 2}), "....."); time.Since(began) != 2*time.Second {
			t.Errorf("five attempts at two a second took %v", time.Since(began))
		}
	})
	run(t, "an attempt beyond the concurrency waits for another to end", func(t *testing.T) {
		b := breaker.New(breaker.Settings{Concurrency: 2})
		first, _ := enter(t, b), enter(t, b)
		third := queue(t.Context(), b, retry, time.Now())
		if len(third) > 0 {
			t.Fatal("three attempts ran at once")
		}
		if first.Leave(failure.OK); <-third != nil {
			t.Error("the third attempt was refused")
		}
	})
	run(t, "a caller that is turned away or leaves frees its slot", func(t *testing.T) {
		b := breaker.New(breaker.Settings{Concurrency: 1, Rate: 1})
		b.Hold(time.Millisecond, time.Millisecond)
		began := time.Now()
		<-queue(t.Context(), b, retry, began)
		ctx, cancel := context.WithCancel(t.Context())
		queue(ctx, b, retry, began)
		cancel()
		if enter(t, b); time.Since(began) != time.Second {
			t.Errorf("the next attempt came after %v, want a second", time.Since(began))
		}
	})
}
