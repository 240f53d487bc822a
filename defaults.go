package belay

import (
	"cmp"
	"time"

	"github.com/belay/belay/internal/engine/decide"
)

const (
	defaultBreakerFailures = 3
	defaultCooldown        = 30 * time.Second
	defaultToolTimeout     = 30 * time.Second
	defaultKeyTTL          = 24 * time.Hour
)

// orNone picks the first value that is set, and reads [None] as zero.
func orNone[T int | time.Duration](values ...T) T { return max(0, cmp.Or(values...)) }

func (l Limits) withDefaults() Limits {
	l.Turns = cmp.Or(l.Turns, 25)
	l.Corrections = orNone(l.Corrections, 3)
	l.TotalCorrections = orNone(l.TotalCorrections, 10)
	l.Crashes = cmp.Or(l.Crashes, 3)
	l.Tries = cmp.Or(l.Tries, 5)
	return l
}

// over fills in r from base, and then from the defaults.
func (r Retry) over(base Retry) decide.Retry {
	return decide.Retry{
		Attempts: cmp.Or(r.Attempts, base.Attempts, 4),
		Base:     cmp.Or(r.Base, base.Base, 250*time.Millisecond),
		Cap:      cmp.Or(r.Cap, base.Cap, 30*time.Second),
		MaxWait:  orNone(r.MaxWait, base.MaxWait, time.Minute),
	}
}

func (t *Tool) timeout() time.Duration { return cmp.Or(t.Timeout, defaultToolTimeout) }

func (t *Tool) writes() bool { return t.Effect == Write || t.Effect == Keyed }

func (t *Tool) policy(agent *Agent) decide.Policy {
	return decide.Policy{
		Retry:       t.Retry.over(agent.Retry),
		Write:       t.writes(),
		Keyed:       t.Effect == Keyed,
		HasCheck:    t.Check != nil,
		SettleAfter: orNone(t.SettleAfter, t.timeout()),
		KeyTTL:      cmp.Or(t.KeyTTL, defaultKeyTTL),
		AskOnRepeat: t.OnRepeat == RepeatAsk,
		Escalate:    t.OnExhausted == ExhaustedEscalate,
	}
}

func (t *Tool) parameters() []byte {
	if len(t.Parameters) == 0 {
		return []byte(`{"type":"object","properties":{}}`)
	}
	return t.Parameters
}
