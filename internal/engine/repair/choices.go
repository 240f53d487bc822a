package repair

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/picture"
)

// choices returns the ways to repair the pieces of the part that was rejected, from the least loss to the most.
func choices(pieces []Piece, c Case) []event.Edits {
	switch rejection := c.Rejection; rejection.Rejected {
	case failure.PartMedia:
		return mediaChoices(pieces, rejection)
	case failure.PartReasoning:
		return reasoningChoices(pieces, rejection.Message)
	case failure.PartArguments:
		return argumentChoices(pieces)
	case failure.PartSchema:
		return schemaChoices(pieces, c)
	}
	return nil
}

func each(pieces []Piece, edit event.Edit) event.Edits {
	edits := event.Edits{}
	for _, p := range pieces {
		edits[p.Key] = edit
	}
	return edits
}

func only(pieces []Piece, keep func(Piece) bool) []Piece {
	return slices.DeleteFunc(slices.Clone(pieces), func(p Piece) bool { return !keep(p) })
}

var lacking = regexp.MustCompile(`(?i)missing|passed back`)

func reasoningChoices(pieces []Piece, message string) []event.Edits {
	demanded := only(pieces, func(p Piece) bool {
		return p.Name != "" && strings.Contains(message, p.Name) && lacking.MatchString(message)
	})
	// A signature can cover all that came before it, so leaving out one block spoils the later ones.
	return []event.Edits{each(demanded, event.FillReasoning), each(only(pieces, func(p Piece) bool { return p.Name == "" }), event.DropReasoning)}
}

// tooMany is a complaint about the number of images, and not about any one of them.
var tooMany = regexp.MustCompile(`(?i)too (many|much) \w* ?(image|media|document|file|page)|number of (\w+ )?(image|media|document|file)|` +
	`(most|max\w*|limit|up to|than|only)( of| is|:)? (\d+|one|a single) (\w+ )?(image|document|file)`)

// maxSuspects is how many pieces are edited one at a time, to find those at fault.
const maxSuspects = 3

func mediaChoices(pieces []Piece, rejection event.Failure) []event.Edits {
	var fitted event.Edits
	without := func(dropped []Piece) event.Edits {
		edits := each(only(dropped, func(p Piece) bool { return !p.Essential }), event.DropMedia)
		for key := range fitted {
			edits[key] = cmp.Or(edits[key], event.FitImage)
		}
		return edits
	}
	oldestFirst := func() []event.Edits {
		return []event.Edits{without(pieces[:len(pieces)/2]), without(pieces[:max(0, len(pieces)-1)]), without(pieces)}
	}
	switch {
	case rejection.Class == failure.Permanent:
		return []event.Edits{without(pieces)}
	case tooMany.MatchString(rejection.Message):
		return oldestFirst()
	}

	fits := func(p Piece) bool { return picture.Fit(p.Media) != nil }
	fresh, old := only(pieces, func(p Piece) bool { return p.Fresh }), only(pieces, func(p Piece) bool { return !p.Fresh })
	if len(fresh) == 0 { // Another model has accepted them.
		fresh, old = old, nil
	}
	fitted = each(only(fresh, fits), event.FitImage)
	ways := []event.Edits{fitted, each(only(pieces, fits), event.FitImage)}
	slices.SortStableFunc(fresh, func(a, b Piece) int { return cmp.Compare(suspicion(b), suspicion(a)) })
	for _, suspect := range fresh[:min(len(fresh), maxSuspects)] {
		ways = append(ways, without([]Piece{suspect}))
	}
	if rejection.Class == failure.ContextOverflow && len(old) > 0 { // The sum may be too large, and the new ones matter most.
		ways = slices.Insert(ways, 2, without(old))
	}
	return append(ways, without(fresh), without(old), without(pieces))
}

// suspicion ranks media that cannot be read as an image before any that can, and then by size.
func suspicion(p Piece) int64 {
	if picture.Readable(p.Media) {
		return int64(len(p.Media.Data))
	}
	return int64(len(p.Media.Data)) + 1<<40
}

func argumentChoices(pieces []Piece) []event.Edits {
	largest := 0
	for _, p := range pieces {
		largest = max(largest, len(p.Text))
	}
	longer := func(limit int) event.Edits {
		return each(only(pieces, func(p Piece) bool { return len(p.Text) > max(limit, 2*KeptArguments) }), event.CutArguments)
	}
	malformed := only(pieces, func(p Piece) bool { return !gjson.Valid(p.Text) || !gjson.Parse(p.Text).IsObject() })
	return []event.Edits{each(malformed, event.CutArguments), longer(largest - 1), longer(largest / 4), longer(0)}
}
