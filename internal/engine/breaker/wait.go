package breaker

import (
	"maps"
	"time"
)

// idleScopes is how many scopes a route remembers before it forgets those that have no wait.
const idleScopes = 1024

// In returns the route's breaker for the runs of a scope. It differs only in the waits that it is asked for.
func (b *Breaker) In(scope string) *Breaker {
	if scope == "" {
		return b
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.scopes[scope] == nil {
		if b.scopes == nil {
			b.scopes = map[string]*Breaker{}
		} else if len(b.scopes)%idleScopes == 0 {
			maps.DeleteFunc(b.scopes, func(_ string, other *Breaker) bool { return time.Now().After(other.until) })
		}
		b.scopes[scope] = &Breaker{circuit: b.circuit, scoped: true}
	}
	return b.scopes[scope]
}

// Hold keeps all attempts back for what remains of a wait that the service asked for, whose whole
// length was stated. It never shortens a wait. It reports whether the wait has grown by a second
// or more, in which case the caller should tell other processes.
func (b *Breaker) Hold(remaining, stated time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	until := time.Now().Add(remaining)
	if remaining <= 0 || !until.After(b.until) {
		return false
	}
	news := remaining >= time.Second && until.Sub(b.until) >= time.Second
	b.until, b.stated = until, stated
	if stated >= time.Second && !b.scoped { // Too few callers pile up during a shorter wait to need a ramp.
		b.reopened, b.admitted = until, 0
	}
	return news
}

// Lift ends a wait that the service asked for. If the service still wants it, it will say so again.
func (b *Breaker) Lift() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.until, b.reopened = time.Time{}, time.Time{}
}

// ShouldListen reports whether the caller should look in the store for a wait that the service
// asked of another process. It reports true at most once a second.
func (b *Breaker) ShouldListen() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.heard) < time.Second {
		return false
	}
	b.heard = time.Now()
	return true
}
