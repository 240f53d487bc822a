package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/transcript"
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
	// length is that of the session's log, and runs are the runs in it that did start.
	length int
	runs   []*state.Run
}

// SessionPointer is written before its run starts. It counts only if that run did start,
// which the nonce tells.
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
	if len(s.runs) == 0 {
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
	s, err := eng.readSession(ctx, j.in.Session)
	if err != nil {
		held.Release()
		return nil, err
	}
	s.held = held
	return s, nil
}

func (eng *Engine) readSession(ctx context.Context, id string) (*session, error) {
	pointers, err := step.ReadAll[SessionPointer](ctx, eng.store, SessionLog(id))
	if err != nil {
		return nil, err
	}
	s := &session{id: id, length: len(pointers)}
	for _, p := range pointers {
		switch run, err := eng.Load(ctx, p.Run, nil); {
		case errors.Is(err, refuse.ErrNotFound):
		case err != nil:
			return nil, err
		case run.Start.Nonce == p.Nonce:
			// A run that was rewound gives way to the one that has its history, and may have been pointed at twice.
			s.runs = append(slices.DeleteFunc(s.runs, func(old *state.Run) bool { return old.Start.Nonce == p.Nonce }), run)
		}
	}
	return s, nil
}

// admit checks that it is this run's turn, and leaves in s.runs only the runs before it. The
// nonce is empty for a run that has yet to start.
func (s *session) admit(runID, nonce, scope string) error {
	if s == nil || len(s.runs) == 0 {
		return nil
	}
	last := s.runs[len(s.runs)-1]
	switch {
	case last.Start.Nonce == nonce:
		s.runs = s.runs[:len(s.runs)-1]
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
	if s == nil || len(s.runs) == 0 || s.runs[len(s.runs)-1].ID == runID {
		return nil
	}
	return refuse.Usagef("run %q cannot be rewound: its session %q has moved on to run %q", runID, s.id, s.runs[len(s.runs)-1].ID)
}

func (s *session) add(ctx context.Context, runID, nonce string) error {
	if s == nil {
		return nil
	}
	return s.held.Append(ctx, s.length, journal.Summary{}, SessionPointer{runID, nonce})
}

// state returns the JSON that the last run left, if any.
func (s *session) state(masker *mask.Masker) (text string, ok bool) {
	if s == nil || len(s.runs) == 0 || s.runs[len(s.runs)-1].State == nil {
		return "", false
	}
	last := s.runs[len(s.runs)-1]
	text, err := masker.Unseal(*last.State, last.Start.Nonce)
	if err != nil {
		return last.State.Text, true // A secret that has been retired stays masked.
	}
	return text, true
}

// history returns the conversation of the earlier runs.
func (s *session) history() *transcript.Transcript {
	talk := new(transcript.Transcript)
	if s != nil {
		for _, run := range s.runs {
			talk.Replay(run)
		}
	}
	return talk
}

// edits returns the repairs that the earlier runs' histories have needed.
func (s *session) edits() (edits map[string]event.Edits) {
	if s != nil {
		for _, run := range s.runs {
			edits = state.AddEdits(edits, run.Edits)
		}
	}
	return edits
}
