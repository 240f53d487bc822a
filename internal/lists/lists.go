// Package lists has what package slices lacks.
package lists

import "slices"

// Map returns what convert makes of each item, in order. The result is never nil, so JSON
// has an empty one as [].
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// First returns the first item that matches, or the zero value if none does.
func First[T any](items []T, matches func(T) bool) (none T) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return none
}
