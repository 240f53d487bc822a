package storekit

import "github.com/belay/belay/journal"

// Damaged returns an error that has the message of err, and that matches both
// err and [journal.ErrDamaged].
func Damaged(err error) error { return damage{err} }

type damage struct{ error }

func (d damage) Unwrap() []error { return []error{d.error, journal.ErrDamaged} }
