package engine

import (
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/mask"
)

// This file lets the gateway read a hosted run.

// View returns what read makes of the run's state, which it must neither keep nor change.
func View[T any](r *HostedRun, read func(*state.Run) T) T { return step.View(r.log, read) }

// Step returns a snapshot of a step.
func (r *HostedRun) Step(id string) state.Step { return r.log.Step(id) }

// Turn returns a snapshot of a turn.
func (r *HostedRun) Turn(id string) state.Turn { return r.log.Turn(id) }

// NextTurn returns the turn that follows one in its exchange, or "".
func (r *HostedRun) NextTurn(id string) string {
	return View(r, func(run *state.Run) string { return run.Gateway.Next[id] })
}

// CallByID returns the step of a call by the id that the client knows. The step has not
// begun if there is no such call.
func (r *HostedRun) CallByID(id string) state.Step {
	return View(r, func(run *state.Run) state.Step { return run.Step(run.Gateway.Call(id)) })
}

// Masker returns a masker that also knows the keys of this run's clients.
func (r *HostedRun) Masker() *mask.Masker { return r.x.Masker }

// Seal masks the known secrets in text that is to be journaled.
func (r *HostedRun) Seal(text string) mask.Sealed { return r.x.Masker.Seal(text, r.x.Nonce) }

// Unseal restores the secrets in text from this run's journal.
func (r *HostedRun) Unseal(sealed mask.Sealed) (string, error) { return r.x.Unseal(sealed) }

// Sync returns once all that has been applied to the run is committed.
func (r *HostedRun) Sync() error { return r.log.Sync() }
