package money

import (
	"cmp"
	"strings"

	"github.com/belay/belay/model"
)

// No tokenizer makes more than one token of a byte, so the size of a request bounds its text. These
// bound the rest.
const (
	// PreambleTokens covers what a provider adds unseen: a chat template, and instructions on calling tools.
	PreambleTokens = 1024
	// ImageTokens covers one image. Providers scale an image down, and the dearest then counts about 48,000.
	ImageTokens = 50_000
	// DefaultMaxOutput is the default of [model.Price.MaxOutputTokens].
	DefaultMaxOutput = 1 << 17
)

// Extent is what a request shows of the most tokens that it can use.
type Extent struct {
	// Input bounds what the request holds.
	Input int
	// Unseen names something that adds input of a size that does not show. It is empty if nothing does.
	Unseen string
	// Output is the token limit of each answer, or zero if there is none. Answers is how many are
	// asked for, and zero stands for one.
	Output, Answers int
}

// Measurer is a model that knows how it writes a request, with its options.
type Measurer interface {
	Extent(*model.Request) Extent
}

// Measure returns the extent of a request to a model.
func Measure(m model.Model, req *model.Request) Extent {
	if measurer, ok := m.(Measurer); ok {
		return measurer.Extent(req)
	}
	const framing = 64
	e := Extent{Input: PreambleTokens + len(req.Instructions)}
	for _, tool := range req.Tools {
		e.Input += framing + len(tool.Name) + len(tool.Description) + len(tool.Parameters)
	}
	for _, message := range req.Messages {
		for _, part := range message.Parts {
			e.Input += framing + len(part.Text) + len(part.Opaque)
			switch {
			case part.Media != nil:
				e.AddMedia(part.Media.Type)
			case part.Call != nil:
				e.Input += len(part.Call.ID) + len(part.Call.Name) + len(part.Call.Arguments)
			case part.Result != nil:
				e.Input += len(part.Result.CallID) + len(part.Result.Name) + len(part.Result.Text)
				for _, media := range part.Result.Media {
					e.AddMedia(media.Type)
				}
			}
		}
	}
	return e
}

// AddMedia counts an attachment by its media type. The bytes of a document or a recording say
// little about its tokens.
func (e *Extent) AddMedia(mediaType string) {
	if strings.HasPrefix(mediaType, "image/") {
		e.Input += ImageTokens
	} else {
		e.Unseen = "a file"
	}
}

// Most returns the most tokens that the request can use. It reports false if nothing bounds them.
func (e Extent) Most(price *model.Price) (usage model.Usage, bounded bool) {
	usage.InputTokens = min(e.Input, cmp.Or(price.MaxInputTokens, e.Input))
	if e.Unseen != "" {
		usage.InputTokens = price.MaxInputTokens
	}
	each := cmp.Or(e.Output, price.MaxOutputTokens, DefaultMaxOutput)
	usage.OutputTokens = min(each, cmp.Or(price.MaxOutputTokens, each)) * max(e.Answers, 1)
	return usage, e.Unseen == "" || price.MaxInputTokens > 0 || dearestInput(price) == 0
}

// Earmark returns the charge that stands for the request until its cost is known.
func (e Extent) Earmark(price *model.Price) Charge {
	most, bounded := e.Most(price)
	if !bounded {
		return earmark(0, true)
	}
	return earmark(total(item{most.InputTokens, dearestInput(price)}, item{most.OutputTokens, price.Output}), false)
}

func dearestInput(price *model.Price) float64 {
	return max(price.Input, price.Cached, price.CacheWrite)
}
