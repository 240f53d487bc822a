// Package search says what a run can be found by. It turns a run into a [journal.Entry], and a
// query into the terms to look for in one. Every search compares those two, whether the store has
// kept the entry or the run is read to make it, so all stores find the same runs.
//
// Stores keep entries, so a change to their text must also drop those that are stored.
package search

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/journal"
)

// Brief is what a list shows of a run, besides what the head of its log tells.
type Brief struct {
	Prompt  string `json:"prompt,omitempty"`
	Scope   string `json:"scope,omitempty"`
	Session string `json:"session,omitempty"`
}

// EntryOf returns the entry of a run that was folded from its journal. Each text has a line of its
// own, so that no match spans two.
func EntryOf(run *state.Run) journal.Entry {
	start := &run.Start
	lines := append(tags(start.Scope, start.Session, start.Metadata), fold(run.ID), fold(start.Scope), fold(start.Session))
	for key, value := range start.Metadata {
		lines = append(lines, fold(key+"="+value))
	}
	for text := range run.Texts() {
		lines = append(lines, fold(text))
		if plain := unescape(text); plain != text {
			lines = append(lines, fold(plain))
		}
	}
	slices.Sort(lines)
	brief, _ := json.Marshal(Brief{Excerpt(run.Title()), start.Scope, start.Session})
	return journal.Entry{Text: strings.Join(slices.Compact(lines), "\n"), Brief: string(brief)}
}

// The limits on the runs whose entry goes with a commit. The first search makes that of a larger run.
const (
	maxCommitted = 64 << 10
	maxEvents    = 10_000
	// A chat gets an entry at each of its first answers only, since each entry repeats all the text.
	maxChatEvents = 100
)

// Due reports whether e is likely to be a run's last event for some time, so that the run's entry
// should be committed with it. Such an event adds nothing to the entry.
func Due(run *state.Run, e *event.Event) bool {
	switch e.Type {
	case event.Ended, event.Paused, event.Interrupted, event.Cancelled, event.Rewound:
		return run.Length <= maxEvents
	case event.Served: // A run that no program owns never ends, but rests after each final answer.
		return e.Serving != nil && len(e.Serving.Calls) == 0 && run.Length <= maxChatEvents
	}
	return false
}

// Of returns the store's means of search, or nil if it keeps no entries. The store that seals
// records wraps every other, and says itself whether that one keeps them.
func Of(store journal.Store) journal.Searcher {
	if wrapper, ok := store.(interface{ Searcher() journal.Searcher }); ok {
		return wrapper.Searcher()
	}
	searcher, _ := store.(journal.Searcher)
	return searcher
}

// ForCommit returns the entry to commit with a run's events, or nil if the store keeps none or
// the run is too large.
func ForCommit(store journal.Store, run *state.Run) *journal.Entry {
	if Of(store) == nil || run.Length == 0 || run.DroppedTexts() {
		return nil
	}
	size := 0
	for text := range run.Texts() {
		if size += len(text); size > maxCommitted {
			return nil
		}
	}
	if entry := EntryOf(run); entry.Validate() == nil {
		return &entry
	}
	return nil
}

// tags returns a term for each value that is matched exactly.
func tags(scope, session string, metadata map[string]string) (terms []string) {
	if scope != "" {
		terms = append(terms, tag("scope", "", scope))
	}
	if session != "" {
		terms = append(terms, tag("session", "", session))
	}
	for key, value := range metadata {
		terms = append(terms, tag("metadata", key, value))
	}
	return terms
}

// tag spells a digest in capitals. Folded text has none, so no prompt can pass for a scope, and no
// search for text can match a tag.
func tag(field, key, value string) string {
	keySum := sha256.Sum256([]byte(key))
	sum := sha256.Sum256([]byte(field + string(keySum[:]) + value))
	var letters [32]byte
	for i := range letters {
		letters[i] = 'A' + sum[i]%26
	}
	return string(letters[:])
}
