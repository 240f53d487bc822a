package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/transcript"
)

// A process keeps the histories of at most maxPasts sessions, and maxPastBytes of their content.
const maxPasts, maxPastBytes = 4096, 64 << 20

// past is what the earlier runs of a session hand on to the next. A process keeps it between runs, so
// that each run reads only those that have been added since.
type past struct {
	talk transcript.Transcript
	// edits are the repairs that the history has needed.
	edits map[string]event.Edits
	// next is the index of the first pointer whose run is not part of the history, and nonce is that run's. It shows
	// that the log still begins as it did, which is not so if a failover has lost its end.
	next  int
	nonce string
	// absent are the earlier pointers whose runs were not in the store. An import may yet bring those.
	absent []SessionPointer
	// serial and length are those that the session's log had. A new serial means a new log.
	serial int64
	length int
	// mayChange is set if one of the runs can still change without a word in that log.
	mayChange bool
}

// readPast returns a copy of the past of a session, up to its last run. That run is never kept, since it can still go on.
func (eng *Engine) readPast(ctx context.Context, s *session) (*past, error) {
	p, pointers, err := eng.keptPast(ctx, s)
	if err != nil {
		return nil, err
	}
	var runs []*state.Run
	for _, pointer := range pointers[:min(len(pointers), s.lastAt-p.next)] {
		if run, err := eng.follow(ctx, pointer); err != nil {
			return nil, err
		} else if run != nil {
			runs = append(runs, run)
		} else if pointer.Nonce != "" {
			p.absent = append(p.absent, pointer)
		}
	}
	runs = append(runs, s.last)
	for i, run := range runs[:len(runs)-1] {
		if runs[i+1].Start.Nonce != run.Start.Nonce { // A run that was rewound gives way to the one that has its history.
			p.add(run)
		}
	}
	p.next, p.nonce, p.serial, p.length = s.lastAt, s.last.Start.Nonce, s.head.Serial, s.head.Length
	defer eng.pasts.keep(s.id, p)
	return &past{talk: p.talk.Clone(), edits: state.AddEdits(nil, p.edits)}, nil
}

// keptPast returns the past that this process has kept of a session, or an empty one if none
// can be trusted, and the pointers that follow it.
func (eng *Engine) keptPast(ctx context.Context, s *session) (*past, []SessionPointer, error) {
	if p := eng.pasts.take(s.id); p != nil && p.serial == s.head.Serial && p.next <= s.lastAt {
		pointers, err := step.ReadFrom[SessionPointer](ctx, eng.store, s.head.Log, p.next)
		if err != nil || eng.stillHolds(ctx, p, pointers) {
			return p, pointers, err
		}
	}
	pointers, err := step.ReadAll[SessionPointer](ctx, eng.store, s.head.Log)
	return new(past), pointers, err
}

// stillHolds reports whether a past that was kept is as true as it was, given the pointers that follow it.
func (eng *Engine) stillHolds(ctx context.Context, p *past, pointers []SessionPointer) bool {
	revisits := func(pointer SessionPointer) bool { return pointer.Nonce == "" }
	mayHaveCome := func(pointer SessionPointer) bool {
		run, err := eng.follow(ctx, pointer)
		return run != nil || err != nil
	}
	return len(pointers) >= p.length-p.next && pointers[0].Nonce == p.nonce &&
		!slices.ContainsFunc(pointers[p.length-p.next:], revisits) && !slices.ContainsFunc(p.absent, mayHaveCome)
}

// history returns the conversation of the runs before the one that has been admitted, and their edits.
// It can be called only once.
func (s *session) history() (*transcript.Transcript, map[string]event.Edits) {
	if s == nil || s.past == nil {
		return new(transcript.Transcript), nil
	}
	if s.last != nil {
		s.past.add(s.last)
	}
	return &s.past.talk, s.past.edits
}

func (p *past) add(run *state.Run) {
	p.talk.Replay(run)
	p.edits = state.AddEdits(p.edits, run.Edits)
	// A person can settle an undo, and a replaced owner can report a write, without entering the session.
	p.mayChange = p.mayChange || !run.Ended() || slices.ContainsFunc(run.Open(), func(s state.Step) bool { return s.Intent != nil })
}

// pasts holds the past of the sessions that were used last.
type pasts struct {
	mu    sync.Mutex
	kept  *simplelru.LRU[string, *past]
	bytes int
}

func newPasts() *pasts {
	ps := new(pasts)
	ps.kept, _ = simplelru.NewLRU(maxPasts, func(_ string, p *past) { ps.bytes -= p.talk.Bytes() })
	return ps
}

// take removes a session's past, which the caller may then change. It returns nil if there is none.
func (ps *pasts) take(id string) *past {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p, _ := ps.kept.Peek(id)
	ps.kept.Remove(id)
	return p
}

func (ps *pasts) keep(id string, p *past) {
	if p.mayChange || p.talk.Bytes() > maxPastBytes {
		return
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.kept.Remove(id)
	ps.kept.Add(id, p)
	for ps.bytes += p.talk.Bytes(); ps.bytes > maxPastBytes; {
		ps.kept.RemoveOldest()
	}
}
