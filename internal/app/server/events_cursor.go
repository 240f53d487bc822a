package server

import (
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/belay/belay/internal/engine/draft"
)

// maxTexts is how many unfinished answers a cursor keeps track of.
const maxTexts = 2 * draft.MaxPerRun

// cursor is a place in a run's stream, and the id of the event that has led there. It holds all that any
// server needs to go on from that place, since a timeline follows from the length of its log.
type cursor struct {
	// The client has the timeline at the length from, and the first passed things of that at the length to.
	from, to, passed int
	texts            []sentText
}

// sentText is how much the client has of an answer that is not committed yet.
type sentText struct {
	step   string
	length int
	sum    uint32
	// serial is that of the draft which the text has come from. Only the connection that has sent it knows that.
	serial uint64
}

// begins reports whether a text begins with what has been sent.
func (t *sentText) begins(text string) bool {
	return t.length <= len(text) && crc32.ChecksumIEEE([]byte(text[:t.length])) == t.sum
}

const placeFormat, textFormat = "%d-%d-%d", "%d-%x-%s"

func (c cursor) String() string {
	parts := []string{fmt.Sprintf(placeFormat, c.from, c.to, c.passed)}
	for _, t := range c.texts {
		parts = append(parts, fmt.Sprintf(textFormat, t.length, t.sum, t.step))
	}
	return strings.Join(parts, "_")
}

// parseCursor reads an event's id. An empty one is the start of the stream.
func parseCursor(id string) (c cursor, _ error) {
	if id == "" {
		return c, nil
	}
	// What fails to scan is caught below, since it is not written back the same.
	parts := strings.SplitN(id, "_", 1+maxTexts+1)
	_, _ = fmt.Sscanf(parts[0], placeFormat, &c.from, &c.to, &c.passed)
	valid := 0 <= c.from && c.from <= c.to && c.passed >= 0 && (c.from < c.to || c.passed == 0) && len(parts) <= 1+maxTexts
	for _, part := range parts[1:] {
		var t sentText
		_, _ = fmt.Sscanf(part, textFormat, &t.length, &t.sum, &t.step)
		c.texts, valid = append(c.texts, t), valid && t.length >= 0
	}
	if !valid || c.String() != id {
		return c, badRequestf("Last-Event-ID must be the id of an event of this stream; leave it out to read the run from its start")
	}
	return c, nil
}
