package wire

import (
	"fmt"
	"strings"

	"github.com/belay/belay/model"
)

// Tally counts what a [Decoder] takes from a stream, and every decoder embeds one.
// The counts bound the answer. They also tell progress from keep-alives, since an
// event that adds nothing is not progress.
type Tally struct {
	// Size counts the bytes of content, and Parts the calls, blocks and items.
	Size, Parts int
	// Progressed is set once the current event has added to the answer.
	Progressed bool
	// Usage holds the tokens that the provider has reported so far.
	Usage model.Usage
	// UsageFollows is set by a decoder that fails at an event after which the provider
	// still sends its usage. The reader then waits for that before it reports the failure.
	UsageFollows bool

	// text and draft are what the current event has added, as [model.Chunk] has them.
	text, draft []byte
	// overhead counts the bytes that are kept beside the content, such as field names.
	overhead int
}

// Counts returns the tally, so that the reader can reach the one that a decoder embeds.
func (t *Tally) Counts() *Tally { return t }

// Keep counts content, and returns a copy that doesn't hold its event in memory.
func (t *Tally) Keep(content string) string {
	t.Size += len(content)
	t.Progressed = t.Progressed || content != ""
	return strings.Clone(content)
}

// Reserve counts bytes that are kept beside the content.
func (t *Tally) Reserve(size int) { t.overhead += size }

// Show passes a piece of the answer's text to the consumer, and returns it.
func (t *Tally) Show(text string) string {
	t.text = append(t.text, text...)
	return text
}

// Draft passes a piece of reasoning or of a call's arguments to the consumer, and returns it.
func (t *Tally) Draft(text string) string {
	t.draft = append(t.draft, text...)
	return text
}

// AddPart counts a part, and reports whether there is room for it.
func (t *Tally) AddPart() bool {
	t.Parts++
	t.Progressed = true
	return t.Parts <= MaxParts
}

// take returns what the current event added, and starts the next.
func (t *Tally) take() (chunk model.Chunk, progressed bool) {
	chunk, progressed = model.Chunk{Text: string(t.text), Draft: string(t.draft), Usage: t.Usage}, t.Progressed
	t.text, t.draft, t.Progressed = t.text[:0], t.draft[:0], false
	return chunk, progressed
}

// Check returns a failure if the answer has passed a limit.
func (t *Tally) Check() error {
	switch {
	case t.Size+t.overhead > MaxSize:
		return tooLarge("the answer")
	case t.Parts > MaxParts:
		return overLimit(fmt.Sprintf("the answer has more than the limit of %d parts", MaxParts))
	}
	return nil
}
