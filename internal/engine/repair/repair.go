// Package repair chooses what to change in a request that a provider has rejected for one of its
// parts, such as an image that is too large. Sending the request again would not help, and since the
// part stays in the history, neither would any later request.
//
// A door shows its request as a list of pieces. [Plan] picks edits to some of them, from the
// least loss to the most, and the executor journals those and sends the request again.
package repair

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/model"
)

// maxRepairs is how many repairs one step gets for each model.
const maxRepairs = 10

// Piece is something in a request that can be edited or left out.
type Piece struct {
	Part failure.Part
	// Key is a hash that is the same in every request that holds the piece.
	Key string
	// Media is set for media. It has no data if the request only refers to it.
	Media model.Media
	// Text holds a call's arguments or a tool's schema, and Name that tool's name, or a field's.
	Text, Name string
	// Wordy is set for a tool whose description is longer than some providers allow.
	Wordy bool
	// Fresh is set if no answer follows the piece, so that no provider is known to have accepted it.
	Fresh bool
	// Asked is set on fresh media from the user. It is left out only if no other model answers.
	// Essential is also set if the answer must be typed, and so could not say that the media is missing.
	Asked, Essential bool
}

// The fields that some servers of Chat Completions demand beside each earlier call, although the
// calls of another model have none, and many clients drop them.
const (
	ReasoningContent = "reasoning_content"
	ThoughtSignature = "thought_signature"
)

// Fills reports whether a visitor wants one of those fields filled in. The piece is the field
// itself, so that one repair holds for later calls too.
func Fills(visit Visitor, field string) bool {
	return visit(Piece{Part: failure.PartReasoning, Key: field, Name: field}) == event.FillReasoning
}

// Visitor is shown each piece of a request in order, and returns the edit to make to it, or "".
type Visitor func(Piece) event.Edit

// Applying returns the visitor that makes edits. Of two for one piece, the later set's is made.
func Applying(sets ...event.Edits) Visitor {
	return func(p Piece) event.Edit {
		for _, edits := range slices.Backward(sets) {
			if edit := edits[p.Key]; edit != "" {
				return edit
			}
		}
		return ""
	}
}

// Case is a request that one model has rejected.
type Case struct {
	Route     string
	Rejection event.Failure
	// Walk shows a visitor the pieces of the request as it is before any edit.
	Walk func(Visitor)
	// Standing makes the edits that earlier steps have needed, and Tried are this step's repairs so far.
	Standing Visitor
	Tried    []*event.Repair

	// guessing is set if the provider has blamed no part. A guess that has not helped is taken back.
	guessing bool
}

// vague is all that Gemini and Grok say of some images and schemas.
var vague = regexp.MustCompile(`(?i)request contains an invalid argument|invalid arguments passed to the model`)

// Suspects returns the parts that may be at fault in a request that has met a failure.
func Suspects(rejection event.Failure) []failure.Part {
	switch {
	case rejection.Rejected != "":
		return []failure.Part{rejection.Rejected}
	case rejection.Class == failure.InvalidRequest && vague.MatchString(rejection.Message):
		return []failure.Part{failure.PartSchema, failure.PartMedia}
	}
	return nil
}

// Plan returns the next repair to try, or nil if there is none. It reports whether that repair loses so
// much that any other model should be asked first.
func Plan(c Case) (repair *event.Repair, lastResort bool) {
	if len(c.Tried) >= maxRepairs {
		return nil, false
	}
	if c.Rejection.Rejected == "" {
		return guess(c)
	}
	kept := event.Edits{}
	if len(c.Tried) > 0 && !c.guessing {
		maps.Copy(kept, c.Tried[len(c.Tried)-1].Edits)
	}
	var pieces []Piece
	c.Walk(func(p Piece) event.Edit {
		if p.Part == c.Rejection.Rejected {
			pieces = append(pieces, p)
		}
		return ""
	})
	// An image that was left out in vain is put back. Each tool that is blamed, though, is at fault.
	if c.Rejection.Rejected == failure.PartMedia {
		pieces = slices.DeleteFunc(pieces, func(p Piece) bool { return c.Standing(p) == event.DropMedia })
		maps.DeleteFunc(kept, func(_ string, edit event.Edit) bool { return edit == event.DropMedia || edit == event.FitImage })
	}

	for _, choice := range choices(pieces, c) {
		edits, news := maps.Clone(kept), false
		lastResort = c.Rejection.Class == failure.Permanent // This model takes no such part at all.
		for _, p := range pieces {
			if edit, was := choice[p.Key], cmp.Or(kept[p.Key], c.Standing(p)); edit != "" && edit != was && was != event.LoosenSchema {
				edits[p.Key], news, lastResort = edit, true, lastResort || p.Asked && edit == event.DropMedia
			}
		}
		if news && !slices.ContainsFunc(c.Tried, func(tried *event.Repair) bool { return maps.Equal(tried.Edits, edits) }) {
			return &event.Repair{Route: c.Route, Edits: edits, Summary: summary(c, edits)}, lastResort
		}
	}
	return nil, false
}

// guess plans for a rejection that blames no part. Other models go first, since they may take the request whole.
func guess(c Case) (repair *event.Repair, lastResort bool) {
	c.guessing = true
	for _, c.Rejection.Rejected = range Suspects(c.Rejection) {
		if repair, _ = Plan(c); repair != nil {
			return repair, true
		}
	}
	return nil, false
}

var effects = map[event.Edit]string{
	event.FitImage:       "images scaled down or given their true type",
	event.DropMedia:      "images or documents left out",
	event.DropReasoning:  "earlier answers without their reasoning",
	event.FillReasoning:  "reasoning fields given a placeholder where calls lack them",
	event.CutArguments:   "earlier calls with their arguments cut short",
	event.AdaptSchema:    "tools with their schemas respelled",
	event.CutDescription: "tools with their descriptions cut short",
	event.LoosenSchema:   "tools with their schemas given in words",
}

func summary(c Case, edits event.Edits) string {
	counts := map[event.Edit]int{}
	for _, edit := range edits {
		counts[edit]++
	}
	var made []string
	for _, edit := range slices.Sorted(maps.Keys(counts)) {
		made = append(made, fmt.Sprintf("%s: %d", effects[edit], counts[edit]))
	}
	return fmt.Sprintf("%s rejected the request, and is sent a repaired one (%s). It said: %s",
		c.Route, strings.Join(made, "; "), mask.Cut(c.Rejection.Message, 300))
}
