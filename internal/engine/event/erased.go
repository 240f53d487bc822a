package event

// Erased is the [Result.Code] of a call that was skipped for a write whose run has been forgotten. Its
// text is only for a model to read, and code must be given an error in its place.
const Erased = "erased"

// ErasedCode returns [Erased] for such a result, and "" for any other. A copy of the result must keep it.
func (r *Result) ErasedCode() string {
	if r.Code == Erased {
		return Erased
	}
	return ""
}
