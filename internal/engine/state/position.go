package state

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// A step's id is its position. "2" is the second turn's answer and "2.0" its
// first call. The steps under a call continue after a slash, as in "2.0/1".
// Steps that Belay adds to a turn or a call end in a word.
const (
	reflection  = "reflection"
	vetting     = "vetting"
	interpreter = "interpreter"
	undo        = "undo"
)

// A flow's name stands where a number would, as in "@charge/1". The writes that a run takes over from
// after the step to which it was rewound are under "earlier-1", or a higher number after more rewinds.
const (
	named   = "@"
	earlier = "earlier-"
)

var nameEscapes = strings.NewReplacer("%", "%25", "/", "%2F", ".", "%2E")

// NamedID returns the position of a flow's named steps.
func NamedID(parent, name string) string {
	return strings.TrimPrefix(parent+"/"+named+nameEscapes.Replace(name), "/")
}

// LeftOverID names a write of the run that was rewound.
func LeftOverID(generation int, id string) string {
	return earlier + strconv.Itoa(generation) + "/" + id
}

// IsLeftOver reports whether the step is such a write.
func (s *Step) IsLeftOver() bool { return strings.HasPrefix(s.ID, earlier) && !s.IsUndo() }

// IsWaypoint reports whether the step is no write, and has come with the left-overs only so that a flow's
// code can be taken past it to their undos.
func (s Step) IsWaypoint() bool { return s.IsLeftOver() && s.Intent == nil && !s.Result.Changed }

// Original returns the id that a step had in the run which made it.
func Original(id string) string {
	if strings.HasPrefix(id, earlier) {
		_, id, _ = strings.Cut(id, "/")
	}
	return id
}

// UndoID names the step that takes a call back.
func UndoID(call string) string { return call + "." + undo }

// IsUndo reports whether the step takes a call back.
func (s *Step) IsUndo() bool { return strings.HasSuffix(s.ID, "."+undo) }

// Undoes returns the call that the step takes back, or "".
func (s Step) Undoes() string {
	if !s.IsUndo() {
		return ""
	}
	return strings.TrimSuffix(s.ID, "."+undo)
}

// lane returns the flow or the fork that a step belongs to. A name does not set a step apart from the others there.
func lane(id string) string {
	for id = Parent(id); strings.HasPrefix(id[strings.LastIndexByte(id, '/')+1:], named); {
		id = Parent(id)
	}
	return id
}

// ChildID names the nth turn, counted from 1, under parent or else at the top.
func ChildID(parent string, n int) string {
	if parent == "" {
		return strconv.Itoa(n)
	}
	return parent + "/" + strconv.Itoa(n)
}

// CallID names a call by its index in the turn's answer.
func CallID(turn string, index int) string { return turn + "." + strconv.Itoa(index) }

// ReflectionID names the request for a diagnosis after a turn.
func ReflectionID(turn string) string { return turn + "." + reflection }

// VettingID names the rejection of a turn's final answer.
func VettingID(turn string) string { return turn + "." + vetting }

// InterpreterID names the request to classify a call's nth failure.
func InterpreterID(call string, n int) string { return CallID(call, n) + "." + interpreter }

// Parent returns the call that a step runs under, or "".
func Parent(id string) string { return id[:max(0, strings.LastIndexByte(id, '/'))] }

// TurnOf returns the turn that a step belongs to.
func TurnOf(id string) string {
	start := strings.LastIndexByte(id, '/') + 1
	turn, _, _ := strings.Cut(id[start:], ".")
	return id[:start+len(turn)]
}

// Kind says what sort of step this is.
func (s Step) Kind() string {
	switch last := s.ID[strings.LastIndexByte(s.ID, '.')+1:]; {
	case s.IsUndo():
		return undo
	case s.Tool != "":
		return "tool"
	case last == reflection || last == vetting || last == interpreter:
		return last
	}
	return "model"
}

func sortByPosition(steps []Step) []Step {
	segments := func(id string) []string {
		return strings.FieldsFunc(id, func(r rune) bool { return r == '.' || r == '/' })
	}
	// Shorter first orders numbers, and puts them before words.
	bySize := func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }
	slices.SortFunc(steps, func(a, b Step) int { return slices.CompareFunc(segments(a.ID), segments(b.ID), bySize) })
	return steps
}
