package step

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/route"
)

type scopeKey struct{}

// Scope is what a tool's context tells it about its attempt.
type Scope struct {
	Key             string
	Attempt         int
	CorrectionsLeft int

	x *Executor

	mu sync.Mutex
	// opening lets one of a tool's goroutines wait for the state at a time. It is made when the first one asks.
	opening chan struct{}
	closed  bool
	// value is the tool's copy of the state. While it is set, the attempt has the
	// run's stateTurn.
	value   any
	before  []byte
	changed *mask.Sealed
}

// ScopeOf returns the attempt that ctx belongs to, or nil.
func ScopeOf(ctx context.Context) *Scope {
	scope, _ := ctx.Value(scopeKey{}).(*Scope)
	return scope
}

func (x *Executor) newScope(spec *Spec, step *state.Step) *Scope {
	key := View(x.Log, func(run *state.Run) string { return run.Key(step.ID) })
	return &Scope{Key: key, Attempt: step.Attempts + 1, CorrectionsLeft: spec.CorrectionsLeft, x: x}
}

// Run describes the attempt's run.
func (s *Scope) Run() route.RunInfo { return s.x.About }

// State waits until no other attempt of the run is using the state, and decodes
// it into fresh, a pointer. Later calls return the same pointer.
func (s *Scope) State(ctx context.Context, fresh any) (any, error) {
	s.mu.Lock()
	if s.opening == nil {
		s.opening = make(chan struct{}, 1)
	}
	s.mu.Unlock()
	s.opening <- struct{}{}
	defer func() { <-s.opening }()
	if value := s.opened(); value != nil {
		if reflect.TypeOf(value) != reflect.TypeOf(fresh) {
			return nil, fmt.Errorf("the state is already open as %T in this call; use one type for it", value)
		}
		return value, nil
	}

	select {
	case s.x.stateTurn <- struct{}{}:
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for the state: %w", ctx.Err())
	}
	if err := s.open(fresh); err != nil {
		<-s.x.stateTurn
		return nil, err
	}
	return fresh, nil
}

func (s *Scope) opened() any {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.value
}

func (s *Scope) open(fresh any) error {
	if sealed := View(s.x.Log, func(run *state.Run) *mask.Sealed { return run.State }); sealed != nil {
		text, err := s.x.Unseal(*sealed)
		if err == nil {
			err = schema.Unmarshal([]byte(text), fresh)
		}
		if err != nil {
			return fmt.Errorf("read the state as %T: %w", fresh, err)
		}
	}
	before, err := json.Marshal(fresh)
	if err != nil {
		return fmt.Errorf("the state cannot be a %T: %w", fresh, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errors.New("the call has ended, and can no longer use the state")
	}
	s.value, s.before = fresh, before
	return nil
}

// Capture notes what the tool has made of the state. It must be called once the
// tool has returned, and never for one that was abandoned and may still write.
func (s *Scope) Capture() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.value == nil {
		return nil
	}
	after, err := json.Marshal(s.value)
	switch {
	case err != nil:
		return fmt.Errorf("the state cannot be stored: %w", err)
	case len(after) > MaxValue:
		return fmt.Errorf("the state is larger than the limit of %d MiB", MaxValue>>20)
	case string(after) != string(s.before):
		s.changed = new(s.x.Masker.Seal(string(after), s.x.Nonce))
	}
	return nil
}

func (s *Scope) changedState() *mask.Sealed {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// close passes the state on. It comes after the commit, so that the next attempt
// sees this one's change.
func (s *Scope) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.value != nil {
		s.value = nil
		<-s.x.stateTurn
	}
}
