package journal

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// The limits are those that every store can keep, so that a log can move
// between stores.
const (
	maxText  = 1 << 10
	maxBatch = 256 << 20
)

// Validate reports why no store would accept the name, if none would.
func (l Log) Validate() error {
	return errors.Join(validateText("a log's kind", l.Kind), validateText("a log's name", l.Name))
}

// Validate reports why no store would accept the batch, if none would.
func (b Batch) Validate() error {
	size := 0
	for _, record := range b.Records {
		size += len(record)
	}
	switch {
	case b.ID == "":
		return errors.New("a batch needs an ID")
	case len(b.Records) == 0:
		return errors.New("a batch needs at least one record")
	case size > maxBatch:
		return fmt.Errorf("a batch of %d bytes is over the limit of %d MiB", size, maxBatch>>20)
	}
	return errors.Join(
		b.Log.Validate(),
		b.Entry.Validate(),
		validateText("a batch's ID", b.ID),
		validateText("a log's status", b.Summary.Status),
		validateText("a log's label", b.Summary.Label),
	)
}

func validateText(what, text string) error {
	switch {
	case len(text) > maxText:
		return fmt.Errorf("%s is %d bytes long, over the limit of %d", what, len(text), maxText)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return fmt.Errorf("%s must be UTF-8 without NUL, and %q is not", what, text)
	}
	return nil
}
