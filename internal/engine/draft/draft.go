// Package draft holds the text of answers while models are writing them, for those who watch a run.
// A draft is never journaled, so only the process that has asked the model has it.
package draft

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// MaxPerRun is how many drafts a run has at once. Further answers have none.
	MaxPerRun = 16
	// maxText is the length at which a draft stops growing.
	maxText = 1 << 20
)

// Run names a run. The nonce tells it from one in memory that has the same id.
type Run struct{ ID, Nonce string }

// Draft is what one attempt has written of a step's answer.
type Draft struct {
	Step, Text string
	// Serial is never zero, and differs for each attempt.
	Serial uint64
}

// Board holds the drafts of a process. Its zero value keeps none until [Board.Keep].
type Board struct {
	keeping atomic.Bool

	mu      sync.Mutex
	serial  uint64
	pages   map[Run][]*page
	readers map[Run][]chan struct{}
}

type page struct {
	step   string
	serial uint64
	text   strings.Builder
}

// Keep has the board keep drafts from now on, so that a reader who comes late gets their beginning.
func (b *Board) Keep() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.Keeping() {
		b.pages, b.readers = map[Run][]*page{}, map[Run][]chan struct{}{}
		b.keeping.Store(true)
	}
}

// Keeping reports whether [Board.Keep] has been called.
func (b *Board) Keeping() bool { return b.keeping.Load() }

// Open makes room for the drafts of a step, on a board that is keeping them.
func (b *Board) Open(run Run, step string) (remove func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.serial++
	p := &page{step: step, serial: b.serial}
	if len(b.pages[run]) < MaxPerRun {
		b.pages[run] = append(b.pages[run], p)
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		drop(b.pages, run, p)
		b.notify(run)
	}
}

// Write continues the draft of a step, if that has been opened.
func (b *Board) Write(run Run, step, text string) {
	b.edit(run, step, func(p *page) {
		if p.text.Len() < maxText {
			p.text.WriteString(text)
		}
	})
}

// Reset withdraws the draft of a step, whose attempt has failed.
func (b *Board) Reset(run Run, step string) {
	b.edit(run, step, func(p *page) {
		b.serial++
		*p = page{step: step, serial: b.serial}
	})
}

func (b *Board) edit(run Run, step string, change func(*page)) {
	if !b.Keeping() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.pages[run], func(p *page) bool { return p.step == step }); i >= 0 {
		change(b.pages[run][i])
		b.notify(run)
	}
}

// notify never waits, so that a slow reader does not hold up a model.
func (b *Board) notify(run Run) {
	for _, reader := range b.readers[run] {
		select {
		case reader <- struct{}{}:
		default:
		}
	}
}

// Read returns those of a run's drafts that have text.
func (b *Board) Read(run Run) (drafts []Draft) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.pages[run] {
		if p.text.Len() > 0 {
			drafts = append(drafts, Draft{p.step, p.text.String(), p.serial})
		}
	}
	return drafts
}

// Watch returns a channel that is ready at once, and again after each change to a run's drafts.
func (b *Board) Watch(run Run) (changed <-chan struct{}, stop func()) {
	b.Keep()
	b.mu.Lock()
	defer b.mu.Unlock()
	reader := make(chan struct{}, 1)
	reader <- struct{}{}
	b.readers[run] = append(b.readers[run], reader)
	return reader, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		drop(b.readers, run, reader)
	}
}

func drop[T comparable](lists map[Run][]T, run Run, item T) {
	if lists[run] = slices.DeleteFunc(lists[run], func(other T) bool { return other == item }); len(lists[run]) == 0 {
		delete(lists, run)
	}
}
