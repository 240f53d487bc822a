// Package storekit holds what durable stores have in common.
package storekit

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/belay/belay/internal/lists"
)

// ErrClosed is the error of a write that comes after Close.
var ErrClosed = errors.New("it has been closed")

// maxGroup bounds how long one transaction keeps other processes waiting.
const maxGroup = 1024

// Committer gathers the writes that arrive during one commit into the next, so
// that they share a transaction and a sync. It has no timer: a lone write is
// committed at once, by its caller's goroutine.
type Committer[W any] struct {
	commit func(group []W) error

	mu      sync.Mutex
	queue   []*ticket[W]
	busy    bool
	closed  bool
	working sync.WaitGroup
}

type ticket[W any] struct {
	write W
	done  chan error
}

// NewCommitter returns a Committer that calls commit for one group at a time.
// The error of a commit goes to every write in its group.
func NewCommitter[W any](commit func(group []W) error) *Committer[W] {
	return &Committer[W]{commit: commit}
}

// Commit returns the outcome of the group that write joined. The context can
// withdraw a write only while it is queued, so the context's error always means
// that nothing was written.
func (c *Committer[W]) Commit(ctx context.Context, write W) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.mu.Lock()
	switch {
	case c.closed:
		c.mu.Unlock()
		return ErrClosed
	case c.busy:
		t := &ticket[W]{write: write, done: make(chan error, 1)}
		c.queue = append(c.queue, t)
		c.mu.Unlock()
		return c.await(ctx, t)
	}
	c.busy = true
	c.working.Add(1)
	c.mu.Unlock()

	err := c.commit([]W{write})
	if group := c.nextGroup(); group != nil {
		go c.drain(group)
	}
	return err
}

// waiting returns how many writes are queued.
func (c *Committer[W]) waiting() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.queue)
}

// Close refuses new writes and waits for the others.
func (c *Committer[W]) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.working.Wait()
}

func (c *Committer[W]) await(ctx context.Context, t *ticket[W]) error {
	select {
	case err := <-t.done:
		return err
	case <-ctx.Done():
		if c.withdraw(t) {
			return ctx.Err()
		}
		return <-t.done
	}
}

func (c *Committer[W]) withdraw(t *ticket[W]) bool {
	c.mu.Lock()
	defer c.mu.Unlock()

	i := slices.Index(c.queue, t)
	if i >= 0 {
		c.queue = slices.Delete(c.queue, i, i+1)
	}
	return i >= 0
}

func (c *Committer[W]) drain(group []*ticket[W]) {
	for ; group != nil; group = c.nextGroup() {
		writes := lists.Map(group, func(t *ticket[W]) W { return t.write })
		err := c.commit(writes)
		for _, t := range group {
			t.done <- err
		}
	}
}

// nextGroup takes writes from the queue. If there are none it returns nil, and
// the committer is idle.
func (c *Committer[W]) nextGroup() []*ticket[W] {
	c.mu.Lock()
	defer c.mu.Unlock()

	n := min(len(c.queue), maxGroup)
	if n == 0 {
		c.queue, c.busy = nil, false
		c.working.Done()
		return nil
	}
	group := c.queue[:n]
	c.queue = c.queue[n:]
	return group
}
