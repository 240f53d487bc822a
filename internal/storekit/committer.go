// Package storekit holds what durable stores have in common.
package storekit

import (
	"context"
	"errors"
	"slices"
	"sync"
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
	queue   []*group[W]
	busy    bool
	closed  bool
	working sync.WaitGroup
}

// group is the writes of one commit. Closing one channel ends the wait of them all.
type group[W any] struct {
	writes []W
	// withdrawn holds the indexes of the writes that are to be left out.
	withdrawn []int
	done      chan struct{}
	err       error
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
		g, index := c.enqueue(write)
		c.mu.Unlock()
		return c.await(ctx, g, index)
	}
	c.busy = true
	c.working.Add(1)
	c.mu.Unlock()

	err := c.commit([]W{write})
	if g := c.nextGroup(); g != nil {
		go c.drain(g)
	}
	return err
}

func (c *Committer[W]) enqueue(write W) (g *group[W], index int) {
	if n := len(c.queue); n == 0 || len(c.queue[n-1].writes) == maxGroup {
		c.queue = append(c.queue, &group[W]{done: make(chan struct{})})
	}
	g = c.queue[len(c.queue)-1]
	g.writes = append(g.writes, write)
	return g, len(g.writes) - 1
}

// waiting returns how many writes are queued.
func (c *Committer[W]) waiting() (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range c.queue {
		n += len(g.writes) - len(g.withdrawn)
	}
	return n
}

// Close refuses new writes and waits for the others.
func (c *Committer[W]) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.working.Wait()
}

func (c *Committer[W]) await(ctx context.Context, g *group[W], index int) error {
	if ended := ctx.Done(); ended != nil { // An append's context has none, and a select is slow.
		select {
		case <-g.done:
		case <-ended:
			if c.withdraw(g, index) {
				return ctx.Err()
			}
		}
	}
	<-g.done
	return g.err
}

// withdraw takes a write out of its group, unless that has left the queue.
func (c *Committer[W]) withdraw(g *group[W], index int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()

	queued := slices.Contains(c.queue, g)
	if queued {
		g.withdrawn = append(g.withdrawn, index)
	}
	return queued
}

func (c *Committer[W]) drain(g *group[W]) {
	for ; g != nil; g = c.nextGroup() {
		slices.Sort(g.withdrawn)
		for _, index := range slices.Backward(g.withdrawn) {
			g.writes = slices.Delete(g.writes, index, index+1)
		}
		if len(g.writes) > 0 {
			g.err = c.commit(g.writes)
		}
		close(g.done)
	}
}

// nextGroup takes a group from the queue. If there is none it returns nil, and
// the committer is idle.
func (c *Committer[W]) nextGroup() *group[W] {
	c.mu.Lock()
	defer c.mu.Unlock()

	if len(c.queue) == 0 {
		c.busy = false
		c.working.Done()
		return nil
	}
	g := c.queue[0]
	c.queue = slices.Delete(c.queue, 0, 1)
	return g
}
