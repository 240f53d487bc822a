package service

import (
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/bench/faults/task"
)

type kind int

const (
	answer kind = iota // The model's, which makes call index, or is final.
	tool
	check
	kinds
)

// call is one of a run's calls, whichever route it comes by.
type call struct {
	kind  kind
	index int
}

func (c call) writes() bool { return c.kind == tool && task.Calls[c.index].Write }

// history is what the services have seen of one call.
type history struct {
	attempts int
	served   bool
	// troubled is the time of the first fault since the last success.
	troubled time.Time
	effects  []effect
}

type effect struct {
	key   string
	lands time.Time
}

type account struct {
	// The place after the tools is that of the final answer, and of the refund.
	calls        [kinds][len(task.Tools) + 1]history
	tokens       int
	began, ended time.Time
}

func (a *account) of(c call) *history { return &a.calls[c.kind][c.index] }

// Traffic is what the services have seen of all runs.
type Traffic struct {
	// Attempts counts the requests that drew for a fault, and Faults those that met one.
	Attempts, Faults int
	// WhileDown counts the requests that reached the primary host in an outage.
	WhileDown int
	// Recoveries are the times from a call's first fault to its next success.
	Recoveries []time.Duration
}

// Statement is what the services have seen of one run.
type Statement struct {
	// Served is set if every call that the order needs, the final answer included, has succeeded.
	Served bool
	// Refunded is set if the charge has been taken back.
	Refunded bool
	// Missing counts the writes that were due and do not stand, and Duplicates the effects beyond one of each.
	Missing, Duplicates int
	Tokens              int
	// Took is the time from the first request to the final answer.
	Took time.Duration
}

// Ledger is the services' own record, and the source of every figure.
type Ledger struct {
	config Config

	mu      sync.Mutex
	runs    map[int]*account
	traffic Traffic
}

func newLedger(config Config) *Ledger { return &Ledger{config: config, runs: map[int]*account{}} }

func (l *Ledger) account(run int) *account {
	if l.runs[run] == nil {
		l.runs[run] = new(account)
	}
	return l.runs[run]
}

// request is one attempt as it reaches a host.
type request struct {
	run  int
	call call
	key  string
	at   time.Time
	down bool
}

// receive draws a request's fault and books what follows from it. It also returns the
// number of the write's effect that the reply tells of, or 0.
func (l *Ledger) receive(r request) (f fault, receipt int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(r.run)
	if a.began.IsZero() {
		a.began = r.at
	}
	h := a.of(r.call)
	if r.down {
		f = outage // It draws nothing, so the call's next fault stays the same for all.
		l.traffic.WhileDown++
	} else {
		f = faultOf(l.config.Seed, r.run, r.call, h.attempts)
		h.attempts++
		l.traffic.Attempts++
		if f != none {
			l.traffic.Faults++
		}
	}

	switch {
	case r.call.kind == check:
		// A check is a way for its write to succeed, and no call of the task.
		write := a.of(call{tool, r.call.index})
		if receipt = write.landed(r.at); receipt > 0 && f == none {
			l.succeed(write, r.at)
		}
		return f, receipt
	case r.call.writes() && f.worked() && !l.declines(r.run, r.call.index):
		receipt = l.write(h, r, f)
	}
	switch {
	case f == none:
		l.succeed(h, r.at)
		if r.call == (call{answer, len(task.Tools)}) {
			a.ended = r.at
		}
	case h.troubled.IsZero():
		h.troubled = r.at
	}
	return f, receipt
}

// declines reports whether a call is refused for good, whenever no fault comes first.
func (l *Ledger) declines(run, index int) bool {
	return index == task.Ship && l.config.unshippable(run)
}

func (l *Ledger) write(h *history, r request, f fault) (receipt int) {
	lands := r.at
	if f == slow {
		lands = lands.Add(lateLanding)
	}
	if i := slices.IndexFunc(h.effects, func(e effect) bool { return e.key == r.key }); l.config.Keys && r.key != "" && i >= 0 {
		if lands.Before(h.effects[i].lands) {
			h.effects[i].lands = lands
		}
		return i + 1
	}
	h.effects = append(h.effects, effect{r.key, lands})
	return len(h.effects)
}

// landed returns the number of the first effect that shows by now, or 0.
func (h *history) landed(now time.Time) int {
	return 1 + slices.IndexFunc(h.effects, func(e effect) bool { return !e.lands.After(now) })
}

func (l *Ledger) succeed(h *history, at time.Time) {
	if !h.troubled.IsZero() {
		l.traffic.Recoveries = append(l.traffic.Recoveries, at.Sub(h.troubled))
	}
	h.served, h.troubled = true, time.Time{}
}

func (l *Ledger) bill(run, tokens int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.account(run).tokens += tokens
}

// turnAway books a request in an outage that belongs to no call, such as MCP's handshake.
func (l *Ledger) turnAway() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.traffic.WhileDown++
}

// audit returns the number of a write's first effect, landed or on its way, or 0.
func (l *Ledger) audit(run, index int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return min(1, len(l.account(run).of(call{tool, index}).effects))
}

// Traffic returns the totals so far.
func (l *Ledger) Traffic() Traffic {
	l.mu.Lock()
	defer l.mu.Unlock()
	traffic := l.traffic
	traffic.Recoveries = slices.Clone(traffic.Recoveries)
	return traffic
}

// Statement returns a run's account so far.
func (l *Ledger) Statement(run int) Statement {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(run)
	s := Statement{Served: !a.ended.IsZero(), Tokens: a.tokens}
	if s.Served {
		s.Took = a.ended.Sub(a.began)
	}
	unshippable := l.config.unshippable(run)
	s.Refunded = len(a.of(call{tool, task.Refund}).effects) > 0
	for i, t := range task.Calls {
		h := a.of(call{tool, i})
		s.Duplicates += max(0, len(h.effects)-1)
		// The refund is due in place of the shipment and all that follows it.
		switch due := i < task.Ship || (i == task.Refund) == unshippable; {
		case !due:
		case !t.Write:
			s.Served = s.Served && h.served
		case len(h.effects) == 0, i == task.Charge && s.Refunded && !unshippable:
			s.Served = false
			s.Missing++
		}
	}
	return s
}
