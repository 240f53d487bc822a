package engine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lesson"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// Package upkeep forgets runs. This file has what it leaves for the engine, and what it needs to know of lessons.

// ForgottenOf names the tombstone of a forgotten run. Unlike that of a pruned one, it does not show the id.
func ForgottenOf(runID string) journal.Log {
	return journal.Log{Kind: "forgotten", Name: schema.Digest("run", runID)}
}

// ForgottenRun stands in a reservation for the id and the nonce of a run that has been forgotten. No
// run can have it as its id, which holds no control character.
const ForgottenRun = "\x00forgotten"

// ErasedMessage is what a caller is told in place of a result whose code is [event.Erased].
const ErasedMessage = "it was not run, because an earlier run has already made this write; that run has been forgotten, and the result erased"

// erasedResult is that of a call whose once_by value has had its success in a forgotten run.
func erasedResult(earlier *event.Result) *event.Result {
	result := &event.Result{Outcome: event.Skipped, Code: event.Erased, Changed: true, Warning: ErasedMessage,
		Sealed: mask.Sealed{Text: "(The write was made, and its result has been erased.)"}}
	if earlier.Reported {
		result.Text = "(The call was made, and its result has been erased.)"
		result.Warning += ". Only that run's agent reported the result, which may have been an error"
	}
	return result
}

// maxGuessed is how many arguments a call may have for [MayBeReservedIn], which tries each set of them.
const maxGuessed = 12

// MayBeReservedIn returns the name of each log that a call's once_by value could have. It is for
// journals of format 1, which do not say whose result stood in for a call.
func MayBeReservedIn(call state.Step) (names []string) {
	values := schema.Object(call.Arguments.Text)
	arguments := slices.Sorted(maps.Keys(values))
	arguments = arguments[:min(len(arguments), maxGuessed)]
	for set := 1; set < 1<<len(arguments); set++ {
		var onceBy []string
		for i, name := range arguments {
			if set&(1<<i) != 0 {
				onceBy = append(onceBy, name)
			}
		}
		names = append(names, valueLog(call.Tool, onceBy, values, "").Name)
	}
	return names
}

// Learned finds the lessons that came from runs, and deletes them.
type Learned struct {
	eng *Engine
	// lessons holds the ids of lessons by their run, by their scope, and by their error.
	lessons map[string][]string
	// Found holds the ids of those that have been found.
	Found  map[string]bool
	dryRun bool
}

// Learned reads the store's lessons. With dryRun, nothing that is then found is deleted.
func (eng *Engine) Learned(ctx context.Context, dryRun bool) (*Learned, error) {
	l := &Learned{eng: eng, lessons: map[string][]string{}, Found: map[string]bool{}, dryRun: dryRun}
	all, err := eng.lessons.List(ctx, "")
	for _, found := range all {
		for _, key := range []string{found.From, schema.Digest(found.Scope), schema.Digest(found.Scope, found.Tool, found.Error)} {
			l.lessons[key] = append(l.lessons[key], found.ID)
		}
	}
	return l, err
}

// ForgetScope deletes the lessons of a scope.
func (l *Learned) ForgetScope(ctx context.Context, scope string) error {
	return l.forget(ctx, schema.Digest(scope))
}

// ForgetRun deletes what was learned from a run, given its events. A pruned run has none.
func (l *Learned) ForgetRun(ctx context.Context, run *state.Run, events []*event.Event) error {
	errs := []error{l.forget(ctx, ForgottenOf(run.ID).Name)}
	for _, e := range events {
		if e.Result != nil && e.Result.Outcome == event.Correction { // A lesson of format 1 does not name its run.
			call := run.Step(e.Step)
			errs = append(errs, l.forget(ctx, schema.Digest(run.Start.Scope, call.Tool, lesson.Signature(e.Result.Text, call.Arguments.Text))))
		}
	}
	return errors.Join(errs...)
}

func (l *Learned) forget(ctx context.Context, key string) error {
	for _, id := range l.lessons[key] {
		if !l.Found[id] && !l.dryRun {
			if err := l.eng.lessons.Delete(ctx, id); err != nil {
				return err
			}
		}
		l.Found[id] = true
	}
	return nil
}
