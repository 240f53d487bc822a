package step

import "sync/atomic"

// lock is a mutex that may be held over calls to the store. Its waiters block on a channel, because
// testing/synctest does not let time pass while a goroutine waits for a [sync.Mutex].
type lock struct {
	// wanted counts the holder and the waiters, so that a lock which nobody contends leaves the channel alone.
	wanted   atomic.Int32
	handOver chan struct{}
}

func (l *lock) Lock() {
	if l.wanted.Add(1) > 1 {
		<-l.handOver
	}
}

func (l *lock) Unlock() {
	if l.wanted.Add(-1) > 0 {
		l.handOver <- struct{}{}
	}
}

func newLock() lock { return lock{handOver: make(chan struct{}, 1)} }
