// Package journal defines where runs are kept: a store of named, append-only
// logs. It includes a store in memory; durable ones are under store/.
//
// A store knows nothing of what its records mean. Package journaltest checks an
// implementation against the contract given here.
package journal

import (
	"context"
	"errors"
	"iter"
	"time"
)

// Errors that a store reports, possibly wrapped.
var (
	// ErrNotFound means that the log has no records.
	ErrNotFound = errors.New("no such log")
	// ErrHeld means that a live owner holds the log's lease.
	ErrHeld = errors.New("the log has a live owner")
	// ErrFenced means that the lease was released or has passed to another owner.
	ErrFenced = errors.New("the lease is no longer held")
	// ErrConflict means that the log is not as long as the batch expects.
	ErrConflict = errors.New("the log has changed")
	// ErrNewerFormat means that a later version of Belay wrote the data.
	ErrNewerFormat = errors.New("written by a newer version of Belay")
	// ErrDamaged means that stored data is missing or is not what was written, as
	// when a record fails its checksum. Trying again does not help.
	ErrDamaged = errors.New("the stored data is damaged")
	// ErrUnavailable means that the store can't be reached for now. The outcome
	// of an Append is then unknown, and the caller may repeat the same batch.
	ErrUnavailable = errors.New("the store is unavailable")
)

// Store holds logs. It is safe for concurrent use. A method whose context is
// already done fails with the context's error and changes nothing.
//
// The interface will gain no method. What is optional is found by a type assertion:
// see [Searcher], [AnyExists], [Held], [Scrub] and [Warnings].
type Store interface {
	// Append commits a batch, whole or not at all, and returns once it would
	// survive a power cut. Repeating a batch that was committed succeeds and
	// changes nothing, whatever has happened to the lease or been appended
	// since; only Delete makes a log forget its batches. ErrFenced takes
	// precedence over ErrConflict. An owner's append extends its lease as Renew does.
	//
	// The caller may reuse the records once Append has returned.
	//
	// After ErrFenced, ErrConflict or the context's error, the call committed
	// nothing, unless the error is also ErrUnavailable. After any other error
	// it may have committed.
	Append(ctx context.Context, batch Batch) error
	// Read yields a log's records, starting at index from. A log that does not
	// exist has none. The caller may keep the records, and may use the store
	// while it iterates; records appended meanwhile may or may not be yielded.
	// An error ends the sequence: ErrNotFound, if the log is deleted meanwhile
	// and the rest can't be had.
	//
	// At a damaged batch the error is ErrDamaged, and the records before that
	// batch are yielded first. The other methods still work on such a log.
	Read(ctx context.Context, log Log, from int) iter.Seq2[[]byte, error]
	// Head describes a log, or fails with ErrNotFound.
	Head(ctx context.Context, log Log) (Head, error)
	// List returns the heads that match, newest log first.
	List(ctx context.Context, query Query) ([]Head, error)
	// Delete removes the leased log, if it exists, and keeps the lease. It fails
	// with ErrFenced.
	Delete(ctx context.Context, lease Lease) error

	// Acquire makes the caller the log's one owner, or fails at once with
	// ErrHeld, even if the owner used the same Store. The log need not exist,
	// and is not created.
	Acquire(ctx context.Context, log Log) (Lease, error)
	// Renew extends a lease and returns the log's length, by which an owner
	// notices that a guest has appended. It fails with ErrFenced.
	Renew(ctx context.Context, lease Lease) (length int, err error)
	// Release gives a lease up. Releasing one that was lost does nothing.
	Release(ctx context.Context, lease Lease) error

	// Close frees the store's resources, and ends its leases as the death of
	// the process would. Closing again does nothing.
	Close() error
}

// Log names a log. Both fields are UTF-8 without NUL, at most 1 KiB long, and
// compared byte by byte.
type Log struct {
	// Kind is the namespace, such as "run" or "session".
	Kind string
	Name string
}

// Lease is the ownership of a log.
type Lease struct {
	Log Log
	// Epoch is positive, and greater than that of the log's earlier leases.
	Epoch int64
	// Now is the store's clock when the lease was granted.
	Now time.Time
	// Length is how many records the log had then.
	Length int
	// Lapsed is set when the previous owner lost the log by not renewing, and
	// so may still be alive.
	Lapsed bool
}

// Batch is one commit.
type Batch struct {
	Log Log
	// ID is unique to this batch, so that it can be repeated when an
	// acknowledgement is lost. A repeat has the same Log, ID and Length.
	ID string
	// Epoch is that of the writer's lease. Zero appends as a guest, which needs
	// no lease and disturbs none.
	Epoch int64
	// Length is how many records the log must have.
	Length int
	// Records holds at least one record, and at most 256 MiB.
	Records [][]byte
	// Summary replaces the log's summary in the same commit.
	Summary Summary
	// Entry, if set, describes the log as this batch leaves it, and is stored in the same commit.
	// It is only ever set for a [Searcher].
	Entry *Entry
}

// Summary is what a log can be found by. Its text is limited as a Log's is.
type Summary struct {
	Status string
	// Label groups logs, such as the runs of one agent.
	Label string
	// Wake is when the log next needs an owner, or zero for never. It is kept
	// to the millisecond.
	Wake time.Time
}

// Head describes a log without its records.
type Head struct {
	Log Log
	Summary
	Length int
	// Serial is positive and orders logs by creation. It is never used again.
	Serial int64
	// Created and Updated are by the store's clock.
	Created, Updated time.Time
}

// Query selects logs of one kind. Its other fields match everything when zero.
type Query struct {
	Kind   string
	Status string
	Label  string
	// DueBy selects logs with a Wake that is set and not after it.
	DueBy time.Time
	// Before selects logs with a lower Serial, for paging.
	Before int64
	Limit  int
}
