package storekit

import (
	"context"
	"time"

	"github.com/belay/belay/journal"
)

// Term is how long a lease lasts after it is granted or renewed, by the server's
// clock. Once it has passed, another owner may take the log; until one does, the
// lease is as good as ever.
const Term = 10 * time.Second

// Server is what differs between databases on the network. Its methods get valid
// input and try once, and any of them may be repeated to no further effect.
type Server interface {
	// Apply commits writes, each whole or not at all, and sets their outcomes.
	// If one is an Append or a Renew, all are.
	// An error leaves the fate of all of them unknown.
	Apply(ctx context.Context, writes []*Write) error
	// Page reads a log from the batch that holds the record at index from. It
	// ends with the batch that reaches PageBatches or PageBytes.
	Page(ctx context.Context, log journal.Log, from int) (Page, error)
	// Head returns a zero head if the log does not exist.
	Head(ctx context.Context, log journal.Log) (journal.Head, error)
	AnyExists(ctx context.Context, logs []journal.Log) (bool, error)
	List(ctx context.Context, query journal.Query) ([]journal.Head, error)
	// Held reports whether the log has a lease whose term has not passed.
	Held(ctx context.Context, log journal.Log) (bool, error)
	journal.Searcher
	Scrub(ctx context.Context) error
	Warnings(ctx context.Context) ([]string, error)
	// Diagnose adds the fix to an error of the other methods, and tells whether
	// it may pass by itself.
	Diagnose(err error) (passing bool, explained error)
	Close()
}

// Op is a kind of write.
type Op string

// The kinds of write.
const (
	Append  Op = "append"
	Delete  Op = "delete"
	Acquire Op = "acquire"
	Renew   Op = "renew"
	Release Op = "release"
)

// Write is one change to one log.
type Write struct {
	Op  Op
	Log journal.Log
	// Epoch is that of the writer's lease, or zero.
	Epoch int64
	// Batch is what an Append adds. Of an Acquire only its ID is set, by which a
	// repeat is given the lease that the first was.
	Batch   Batch
	Summary journal.Summary
	Entry   *journal.Entry
	// Serial is that of the log to Delete, so that a repeat spares its successor.
	Serial int64
	// Lenient makes an Acquire count a lapsed lease as held.
	Lenient bool

	Outcome Outcome
}

// Outcome is what became of a write.
type Outcome struct {
	Verdict Verdict
	// Epoch is set by an Acquire, and Length, the log's, by that and by a Renew.
	Epoch  int64
	Length int
	// Now is the server's clock.
	Now time.Time
	// Err is set if this write failed where others of its group may not have.
	Err error
}

// Verdict is a server's answer to a write.
type Verdict string

// The verdicts, as the servers' scripts spell them.
const (
	Done     Verdict = "done"
	TookOver Verdict = "took over" // an Acquire replaced a lapsed lease
	Held     Verdict = "held"
	Fenced   Verdict = "fenced"
	Conflict Verdict = "conflict"
)

var refusals = map[Verdict]error{Held: journal.ErrHeld, Fenced: journal.ErrFenced, Conflict: journal.ErrConflict}

// The limits of a [Page].
const (
	PageBatches = 1024
	PageBytes   = 1 << 20
)

// Page is part of a log. It is zero if the log does not exist.
type Page struct {
	Serial  int64
	Length  int
	Batches []Batch
}
