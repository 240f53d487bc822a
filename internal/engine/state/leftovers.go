package state

// leftOvers indexes the calls that a run has taken over from after the step to which it was rewound.
type leftOvers struct {
	ids []string
	// taken holds the first step that has got the result of each.
	taken map[string]string
	// byDigest and byTool hold the writes among them, in order. Neither the first for a digest nor the
	// last for a tool has been taken.
	byDigest, byTool map[string][]string
	// takenByDigest holds one that has.
	takenByDigest map[string]string
}

// noteRewound keeps track of a finished step's part in a rewind.
func (r *Run) noteRewound(step *Step) {
	l := &r.left
	if l.taken == nil {
		*l = leftOvers{taken: map[string]string{}, byDigest: map[string][]string{}, byTool: map[string][]string{}, takenByDigest: map[string]string{}}
	}
	if step.IsLeftOver() {
		if l.ids = append(l.ids, step.ID); step.Intent != nil {
			l.byDigest[step.Digest], l.byTool[step.Tool] = append(l.byDigest[step.Digest], step.ID), append(l.byTool[step.Tool], step.ID)
		}
	}
	write := r.steps[step.Result.Earlier]
	if write == nil || !write.IsLeftOver() || l.taken[write.ID] != "" {
		return
	}
	l.taken[write.ID], l.takenByDigest[write.Digest] = step.ID, write.ID
	equal, ofTool := l.byDigest[write.Digest], l.byTool[write.Tool]
	for len(equal) > 0 && l.taken[equal[0]] != "" {
		equal = equal[1:]
	}
	for len(ofTool) > 0 && l.taken[ofTool[len(ofTool)-1]] != "" {
		ofTool = ofTool[:len(ofTool)-1]
	}
	l.byDigest[write.Digest], l.byTool[write.Tool] = equal, ofTool
}

func (r *Run) leftOversWhere(keep func(s *Step, taker string) bool) (calls []Step) {
	for _, id := range r.left.ids {
		if s := r.steps[id]; keep(s, r.left.taken[id]) {
			calls = append(calls, *s)
		}
	}
	return calls
}

// Untaken returns the left-over calls whose results none of the run's own steps has got.
func (r *Run) Untaken() []Step {
	return r.leftOversWhere(func(_ *Step, taker string) bool { return taker == "" })
}

// LeftOvers returns the writes among those.
func (r *Run) LeftOvers() []Step {
	return r.leftOversWhere(func(s *Step, taker string) bool { return taker == "" && s.Intent != nil })
}

// BroughtLeftOvers returns the writes that were left over when the run began, which never changes.
func (r *Run) BroughtLeftOvers() []Step {
	return r.leftOversWhere(func(s *Step, taker string) bool {
		return s.Intent != nil && (taker == "" || !r.IsCopied(r.Step(taker).Done))
	})
}

// EqualLeftOver returns the first of [Run.LeftOvers] with this digest, or a step that has not begun.
func (r *Run) EqualLeftOver(digest string) Step {
	if equal := r.left.byDigest[digest]; len(equal) > 0 {
		return r.Step(equal[0])
	}
	return Step{}
}

// LastLeftOver is the same for the last of a tool.
func (r *Run) LastLeftOver(tool string) Step {
	if ofTool := r.left.byTool[tool]; len(ofTool) > 0 {
		return r.Step(ofTool[len(ofTool)-1])
	}
	return Step{}
}

// TakenLeftOver is the same for one with this digest whose result a step has got.
func (r *Run) TakenLeftOver(digest string) Step { return r.Step(r.left.takenByDigest[digest]) }

// IsTaken reports whether a step has got the result of a left-over write.
func (r *Run) IsTaken(id string) bool { return r.left.taken[id] != "" }

// HasBrought reports whether the run has ever had a left-over write of a tool.
func (r *Run) HasBrought(tool string) bool {
	_, ok := r.left.byTool[tool]
	return ok
}

// IsAccountedFor reports whether a flow's code has been told of a step through another: one that has got
// its result as a left-over, or the call of the agent that has made it.
func (r *Run) IsAccountedFor(s Step) bool {
	for id := Parent(s.ID); id != ""; id = Parent(id) {
		if r.Step(id).Replayed || r.left.taken[id] != "" {
			return true
		}
	}
	return r.left.taken[s.ID] != "" || s.IsLeftOver() && s.Intent == nil
}

// IsCopied reports whether the event with this index came with the run from the one that was rewound.
func (r *Run) IsCopied(index int) bool { return r.Start.Rewind != nil && index < r.Start.Rewind.Copied }
