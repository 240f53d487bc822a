package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// session is a series of runs. Its log only points at them: their own logs hold
// the history and the state. A run that has no session uses a nil one.
type session struct {
	id   string
	held *lease.Held
	head journal.Head
	// last is the latest run that did start, or nil, and lastAt is the index of its pointer.
	last   *state.Run
	lastAt int
	// past is what came before that run. It is read only for Belay's own loop.
	past *past
}

// SessionPointer is written before its run starts. It counts only if that run did start,
// which the nonce tells. One with no nonce only says that an earlier run is about to change.
type SessionPointer struct {
	Run   string `json:"run"`
	Nonce string `json:"nonce"`
}

// SessionLog names the log of a session.
func SessionLog(id string) journal.Log { return journal.Log{Kind: "session", Name: id} }

// SessionState implements the method of belay.Runtime that has this name.
func (eng *Engine) SessionState(ctx context.Context, id string, v any) error {
	if err := refuse.BadID("session id", id); err != nil {
		return err
	}
	s, err := eng.readSession(ctx, id)
	if err != nil {
		return err
	}
	if s.last == nil {
		return refuse.NotFoundf("there is no session %q in this store", id)
	}
	if text, ok := s.state(eng.masker); ok {
		if err := schema.Unmarshal([]byte(text), v); err != nil {
			return fmt.Errorf("read the state of session %q as %T: %w", id, v, err)
		}
	}
	return nil
}

// enterSession waits for the session's run in progress, if it has one.
func (eng *Engine) enterSession(ctx context.Context, j *job) (*session, error) {
	held, err := j.await(ctx, eng.store, SessionLog(j.in.Session))
	if err != nil {
		return nil, err
	}
	var s *session
	if err = held.Restore(ctx); err == nil {
		s, err = eng.readSession(ctx, j.in.Session)
	}
	if err == nil && s.last != nil && j.door == event.Agent {
		s.past, err = eng.readPast(ctx, s)
	}
	if err != nil {
		held.Release()
		return nil, err
	}
	s.held = held
	return s, nil
}

// readSession finds the latest run of a session. It takes the same time however many came before.
func (eng *Engine) readSession(ctx context.Context, id string) (*session, error) {
	head, err := eng.store.Head(ctx, SessionLog(id))
	if err != nil && !errors.Is(err, journal.ErrNotFound) {
		return nil, err
	}
	s := &session{id: id, head: head}
	// The last pointer nearly always counts. If not, each further look reaches twice as far back.
	for end := head.Length; end > 0 && s.last == nil; {
		from := max(0, end-max(1, head.Length-end))
		pointers, err := step.ReadFrom[SessionPointer](ctx, eng.store, head.Log, from)
		for i := min(len(pointers), end-from) - 1; i >= 0 && s.last == nil && err == nil; i-- {
			s.lastAt = from + i
			s.last, err = eng.follow(ctx, pointers[i])
		}
		if end = from; err != nil {
			return nil, err
		}
	}
	return s, nil
}

// follow loads the run that a pointer names, or returns nil if that run did not start.
func (eng *Engine) follow(ctx context.Context, p SessionPointer) (*state.Run, error) {
	if p.Nonce == "" {
		return nil, nil
	}
	run, err := eng.Load(ctx, p.Run, nil)
	if errors.Is(err, refuse.ErrNotFound) || err == nil && run.Start.Nonce != p.Nonce {
		return nil, nil
	}
	return run, err
}

// admit checks that it is this run's turn, and forgets the last run if that is the same. The nonce
// is empty for a run that has yet to start.
func (s *session) admit(runID, nonce, scope string) error {
	if s == nil || s.last == nil {
		return nil
	}
	switch last := s.last; {
	case last.Start.Nonce == nonce:
		s.last = nil
	case last.Start.Scope != scope:
		return refuse.Usagef("session %q belongs to another scope; use another session id", s.id)
	case nonce != "":
		return refuse.Usagef("run %q cannot be tried again: its session %q has moved on to run %q; start a new run", runID, s.id, last.ID)
	case last.Rewound != nil:
		return refuse.Busyf("session %q is blocked by run %q, whose rewind was cut short; rewind it again", s.id, last.ID)
	case last.Status == event.StatusRunning || last.Status == event.StatusPaused:
		return refuse.Busyf("session %q is blocked by run %q, which is %s; resume or cancel that run first",
			s.id, last.ID, map[event.Status]string{event.StatusRunning: "unfinished", event.StatusPaused: "paused"}[last.Status])
	case len(last.Unsettled()) > 0:
		return refuse.Busyf("session %q is blocked by run %q, which has a write that may or may not have run; resolve that first", s.id, last.ID)
	}
	return nil
}

// checkLast refuses to rewind a run on whose history later ones have built.
func (s *session) checkLast(runID string) error {
	if s == nil || s.last == nil || s.last.ID == runID {
		return nil
	}
	return refuse.Usagef("run %q cannot be rewound: its session %q has moved on to run %q", runID, s.id, s.last.ID)
}

func (s *session) add(ctx context.Context, runID, nonce string) error {
	if s == nil {
		return nil
	}
	return s.held.Append(ctx, s.head.Length, journal.Summary{}, SessionPointer{runID, nonce})
}

// revisit tells all processes that a run is about to change although later ones have built on it, as
// when it is undone. The history that they have kept of the session is then out of date.
func (s *session) revisit(ctx context.Context, runID string) error {
	if s.checkLast(runID) == nil {
		return nil
	}
	return s.add(ctx, runID, "")
}

// state returns the JSON that the last run left, if any.
func (s *session) state(masker *mask.Masker) (text string, ok bool) {
	if s == nil || s.last == nil || s.last.State == nil {
		return "", false
	}
	last := s.last
	text, err := masker.Unseal(*last.State, last.Start.Nonce)
	if err != nil {
		return last.State.Text, true // A secret that has been retired stays masked.
	}
	return text, true
}

// masked reports whether a value was masked in the history that a new run gets.
func (s *session) masked() bool { return s != nil && s.last != nil && s.last.MaskedFrom > 0 }
