// Package refuse makes the errors with which Belay turns a request down. Package belay
// exports the sentinels that they match.
package refuse

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The sentinels. Package belay says what each of them means.
var (
	ErrUsage     = errors.New("bad usage")
	ErrNotFound  = errors.New("not found")
	ErrBusy      = errors.New("busy")
	ErrCancelled = errors.New("cancelled")
)

// refusal matches sentinels without repeating them in its text.
type refusal struct {
	error
	sentinels []error
}

func (e *refusal) Unwrap() []error { return append([]error{e.error}, e.sentinels...) }

// Usagef refuses a request that can never work as it stands.
func Usagef(format string, args ...any) error {
	return &refusal{fmt.Errorf(format, args...), []error{ErrUsage}}
}

// NotFoundf refuses a request for something that the store does not have.
func NotFoundf(format string, args ...any) error {
	return &refusal{fmt.Errorf(format, args...), []error{ErrNotFound, ErrUsage}}
}

// Busyf refuses a request that may work later.
func Busyf(format string, args ...any) error {
	return &refusal{fmt.Errorf(format, args...), []error{ErrBusy}}
}

// MaxID is the most bytes of an id.
const MaxID = 200

// BadID refuses text that cannot be an id, and returns nil for any other. The message
// calls the id what.
func BadID(what, id string) error {
	switch {
	case id == "":
		return Usagef("the %s is empty", what)
	case len(id) > MaxID:
		return Usagef("the %s has %d bytes; the limit is %d", what, len(id), MaxID)
	case !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl):
		return Usagef("the %s %q has a control character or is not UTF-8; use printable text", what, id)
	}
	return nil
}

// BadOptionalID is [BadID] for an id that may be left out.
func BadOptionalID(what, id string) error {
	if id == "" {
		return nil
	}
	return BadID(what, id)
}
