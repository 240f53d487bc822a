package turn

import (
	"regexp"
	"strings"
)

const (
	// A stream is given up once its last longRepetition bytes are one passage over and over. No
	// answer that a person wants is like that, and a shorter stretch could be a table of zeros.
	longRepetition = 64 << 10
	// shortRepetition is enough for an answer that has also run into the output limit.
	shortRepetition = 1 << 10
	// shortRefrain is the same for a few sentences that come in any order, and refrainShare is how
	// many times longer a stretch must be than those sentences are together.
	shortRefrain, refrainShare = 8 << 10, 32
	// fewestRepeats is how often the passage must come within either stretch.
	fewestRepeats = 8
	// fewestPieces is how many events a stream must have had. What has come in a few is already paid for.
	fewestPieces = 32
)

// Repetition watches a stream for a model that only repeats itself. The zero value has seen nothing.
type Repetition struct {
	tail   []byte
	pieces int
	// unread counts the bytes since the tail was last looked at.
	unread int
}

// Add takes the next piece of the stream, and reports whether the stream should be given up.
func (r *Repetition) Add(piece string) bool {
	if piece == "" {
		return false
	}
	if len(r.tail) > 2*longRepetition {
		r.tail = append(r.tail[:0], r.tail[len(r.tail)-longRepetition:]...)
	}
	r.tail, r.pieces, r.unread = append(r.tail, piece...), r.pieces+1, r.unread+len(piece)
	if r.pieces < fewestPieces || r.unread < longRepetition/8 || len(r.tail) < longRepetition {
		return false
	}
	r.unread = 0
	tail := string(r.tail[len(r.tail)-longRepetition:])
	return endsInRepeats(tail, longRepetition) || endsInRefrain(tail, longRepetition)
}

// endsInRepeats reports whether the last stretch bytes of a text are one passage, repeated.
func endsInRepeats(text string, stretch int) bool {
	if len(text) < stretch {
		return false
	}
	// In such a text, the first half comes again after exactly one passage.
	text = text[len(text)-stretch:]
	period := 1 + strings.Index(text[1:], text[:stretch/2])
	return period > 0 && period <= stretch/fewestRepeats && text[period:] == text[:stretch-period]
}

var fullStop = regexp.MustCompile(`[.!?]\s+|[。！？]\s*`)

// endsInRefrain reports whether the last stretch bytes of a text are a few sentences, over and over in
// any order. Rows of data that draw on a few values are not sentences.
func endsInRefrain(text string, stretch int) bool {
	if len(text) < stretch {
		return false
	}
	seen, size := map[string]bool{}, 0
	for _, sentence := range fullStop.Split(text[len(text)-stretch:], -1) {
		if !seen[sentence] {
			seen[sentence], size = true, size+len(sentence)
		}
	}
	return size <= stretch/refrainShare
}
