package journal

import "context"

// Scrub removes what deleted logs have left behind in a store, as far as the store can. It may
// read all of the store, so call it once after many deletions. If it fails, call it again later.
//
// A store takes part by having the method Scrub(context.Context) error. A store that wraps
// another should pass the call on.
func Scrub(ctx context.Context, store Store) error {
	if s, ok := store.(interface{ Scrub(context.Context) error }); ok {
		return s.Scrub(ctx)
	}
	return nil
}
