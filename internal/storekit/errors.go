package storekit

import (
	"fmt"

	"github.com/belay/belay/journal"
)

// Damaged returns an error that has the message of err, and that matches both
// err and [journal.ErrDamaged].
func Damaged(err error) error { return damage{err} }

type damage struct{ error }

func (d damage) Unwrap() []error { return []error{d.error, journal.ErrDamaged} }

// Unusable marks err as a reason why a server can't be used, which waiting won't change.
// Such an error is returned as it is, and is not shown to [Server.Diagnose].
func Unusable(err error) error { return unusable{err} }

type unusable struct{ error }

func (u unusable) Unwrap() error { return u.error }

// NewerFormat returns the error for a store in a later format than this version knows.
func NewerFormat(found, known int) error {
	return Unusable(fmt.Errorf("it was %w, in format %d where this one knows %d; upgrade Belay", journal.ErrNewerFormat, found, known))
}
