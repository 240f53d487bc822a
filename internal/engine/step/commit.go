package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/search"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/journal"
)

// A commit takes no further event once it has maxGroup of them, or maxGroupBytes.
const maxGroup, maxGroupBytes = 256, 4 << 20

// proposal is an event on its way into the log.
type proposal struct {
	event *event.Event
	// check, if set, can refuse the event.
	check func(*state.Run) error
	// settled is set once the event has been committed, or err says why it has not.
	settled bool
	err     error
}

// Commit appends an event durably.
func (l *Log) Commit(e *event.Event) error { return l.CommitIf(nil, e) }

// CommitIf appends an event unless check, which sees everything that precedes
// the event in the log, returns an error. It takes no context: a commit that is
// abandoned half-way would leave the state unknown.
func (l *Log) CommitIf(check func(*state.Run) error, e *event.Event) error {
	p := l.propose(check, e)
	return l.settle(p, func() { l.commit([]*proposal{p}) })
}

// commitShared is [Log.CommitIf] for an event whose check looks only at its own step and at the run's
// status. Such events need not see each other, so those that are waiting share one commit.
func (l *Log) commitShared(check func(*state.Run) error, e *event.Event) error {
	p := l.propose(check, e)
	l.queueMu.Lock()
	l.queue = append(l.queue, p)
	l.queueMu.Unlock()
	return l.settle(p, func() {
		for waiting := l.waiting(); !p.settled; waiting = l.waiting() {
			l.commit(waiting)
		}
	})
}

func (l *Log) propose(check func(*state.Run) error, e *event.Event) *proposal {
	if e.At.IsZero() {
		e.At = l.Now()
	}
	return &proposal{event: e, check: check}
}

// waiting returns the proposals in the queue that are not yet settled.
func (l *Log) waiting() []*proposal {
	l.queueMu.Lock()
	defer l.queueMu.Unlock()
	l.queue = slices.DeleteFunc(l.queue, func(p *proposal) bool { return p.settled })
	return l.queue[:min(len(l.queue), maxGroup)]
}

// settle has a proposal dealt with while the log is locked, and then tells of what has been committed.
func (l *Log) settle(p *proposal, deal func()) error {
	var runID, agent string
	untold := View(l, func(*state.Run) []func() {
		deal()
		runID, agent = l.run.ID, l.run.Start.Agent
		return l.takeUntold()
	})
	for _, tell := range untold {
		tell()
	}
	if p.err == nil && p.event != nil && l.shared.OnCommit != nil {
		l.shared.OnCommit(runID, agent, p.event)
	}
	return p.err
}

// group is what one commit holds.
type group struct {
	members []*proposal
	// records point into bytes.
	records [][]byte
	bytes   []byte
	batch   journal.Batch
}

var groups = sync.Pool{New: func() any { return new(group) }}

// commit settles the first of some proposals, and as many of the others as can share its commit.
func (l *Log) commit(proposals []*proposal) {
	l.shared.commits <- struct{}{}
	defer func() { <-l.shared.commits }()
	g := groups.Get().(*group)
	defer groups.Put(g)
	for l.broken == nil {
		err := g.fill(l.run, proposals)
		if err == nil && len(g.members) > 0 {
			err = l.store(g)
		}
		if err != nil {
			l.recoverFrom(err)
			continue
		}
		for _, p := range g.members {
			p.settled, p.err = true, l.run.Apply(p.event)
		}
		clear(g.members)
		return
	}
	for _, p := range proposals {
		p.settled, p.err = true, cmp.Or(p.err, l.broken)
	}
}

// fill makes a group of the proposals that pass their checks, and settles those that do not.
func (g *group) fill(run *state.Run, proposals []*proposal) (err error) {
	g.members, g.records, g.bytes = g.members[:0], g.records[:0], g.bytes[:0]
	for _, p := range proposals {
		sameStep := func(member *proposal) bool { return member.event.Step == p.event.Step }
		if len(g.bytes) >= maxGroupBytes || slices.ContainsFunc(g.members, sameStep) {
			break
		}
		if !p.settled && p.check != nil {
			p.err = p.check(run)
			p.settled = p.err != nil
		}
		if p.settled {
			continue
		}
		start := len(g.bytes)
		if g.bytes, err = p.event.AppendTo(g.bytes); err != nil {
			return err
		}
		g.members, g.records = append(g.members, p), append(g.records, slices.Clip(g.bytes[start:]))
	}
	return nil
}

// recoverFrom catches up after an append that a guest's has got in before. Any other failure breaks the log.
func (l *Log) recoverFrom(err error) {
	if errors.Is(err, journal.ErrConflict) {
		l.catchUp()
	} else {
		l.fail(fmt.Errorf("record run %q: %w", l.run.ID, err))
	}
}

// newBatchID returns 64 random bits, which tell apart the batches for one place in one log. They
// need not be secret, and this generator is seeded by the system and is much quicker than crypto/rand.
func newBatchID() string { return strconv.FormatUint(rand.Uint64(), 36) }

// store commits the events that have been applied early, and then those of a group, which may be empty.
func (l *Log) store(g *group) error {
	l.pack(g)
	l.expected.Store(int64(g.batch.Length + len(g.batch.Records)))
	if err := l.shared.Store.Append(context.Background(), g.batch); err != nil {
		return err
	}
	if l.early = nil; l.held != nil {
		l.held.Extended()
	}
	return nil
}

// pack makes a group's batch.
func (l *Log) pack(g *group) {
	phase, start := l.run.Phase, &l.run.Start
	if n := len(g.members); n > 0 {
		last := g.members[n-1].event
		phase, start, l.entryDue = l.run.PhaseAfter(last), cmp.Or(last.Start, start), n == 1 && search.Due(l.run, last)
	}
	g.batch = journal.Batch{Log: LogOf(l.run.ID), ID: newBatchID(), Length: l.run.Length - len(l.early), Records: g.records,
		Summary: journal.Summary{Status: string(phase.Status), Label: start.Agent, Wake: phase.Wake}}
	if l.early != nil {
		g.batch.Records = slices.Concat(l.early, g.records)
	}
	if l.held != nil {
		g.batch.Epoch = l.held.Epoch
	}
	if l.entryDue {
		g.batch.Entry = search.ForCommit(l.shared.Store, l.run)
	}
}
