// Package lists has what package slices lacks.
package lists

// Map returns what convert makes of each item, in order. The result is never nil, so JSON
// has an empty one as [].
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
