package journal

import "context"

// Warnings explains each way in which a store's server is set up to lose a
// commit, and how to change it. Losing the record of a write's intent lets the
// write be sent twice, so a program should show them when it starts.
//
// A store takes part by having the method Warnings(context.Context) []string.
func Warnings(ctx context.Context, store Store) []string {
	if s, ok := store.(interface {
		Warnings(context.Context) []string
	}); ok {
		return s.Warnings(ctx)
	}
	return nil
}
