// Package access says who has sent a request, and in what role.
package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"strings"
)

// Role is what a token is for.
type Role string

// The roles.
const (
	// Agent is for a program that makes its runs through the gateway.
	Agent Role = "agent"
	// Viewer is for whoever watches runs, and changes nothing.
	Viewer Role = "viewer"
	// Operator may do everything.
	Operator Role = "operator"
)

// Caller is the sender of a request.
type Caller struct {
	// Name is empty unless the request bears a named token.
	Name string `json:"name,omitempty"`
	Role Role   `json:"role"`
	// Scope, if set, is the only one whose runs the caller may see or change.
	Scope string `json:"scope,omitempty"`
}

// Unnamed is the caller who has the single token, or who needs none.
var Unnamed = Caller{Role: Operator}

type callerKey struct{}

// With returns a context for a request of this caller.
func With(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// From returns the caller of a request. One that has passed no guard comes from this process, and is [Unnamed].
func From(ctx context.Context) Caller {
	if caller, ok := ctx.Value(callerKey{}).(Caller); ok {
		return caller
	}
	return Unnamed
}

// Source says, for the journal, who has acted and from where.
func (c Caller) Source(where string) string {
	if c.Name == "" {
		return where
	}
	return fmt.Sprintf("%s (%s)", c.Name, where)
}

const (
	// MinToken is the fewest bytes of a token that cannot be guessed.
	MinToken = 16
	// MaxToken is the most bytes that a token may have.
	MaxToken = 1 << 10
)

// FitsHeader reports whether every client can send a token.
func FitsHeader(token string) bool {
	return len(token) <= MaxToken && !strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })
}

// Tokens holds the caller that each token stands for. It has only their digests, so the time
// that a look-up takes tells nothing about a token.
type Tokens map[[sha256.Size]byte]Caller

// Add has a token stand for a caller.
func (t Tokens) Add(token string, caller Caller) { t[sha256.Sum256([]byte(token))] = caller }

// Find returns the caller that a token stands for.
func (t Tokens) Find(token string) (caller Caller, found bool) {
	caller, found = t[sha256.Sum256([]byte(token))]
	return caller, found
}

// SameSecret compares digests, so that its time tells nothing, the length included.
func SameSecret(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}
