package sqlite

import (
	"database/sql"
	"sync"
	"sync/atomic"
)

// checkpointAfter is how many bytes of records make a checkpoint worth starting.
const checkpointAfter = 4 << 20

// checkpointer copies the write-ahead log into the database while the writer goes on.
// SQLite's own checkpoint, which holds up every append, then finds little left to do.
// That one is still needed: the log starts over only if nothing was added meanwhile.
type checkpointer struct {
	db      *sql.DB
	behind  int
	running atomic.Bool
	done    sync.WaitGroup
}

// committed is told by the writer how many bytes of records it has committed.
func (c *checkpointer) committed(bytes int) {
	if c.running.Load() {
		return // These do not count, which leaves SQLite's checkpoint a gap to run in.
	}
	if c.behind += bytes; c.behind < checkpointAfter {
		return
	}
	c.behind = 0
	c.running.Store(true)
	c.done.Go(func() {
		defer c.running.Store(false)
		_, _ = c.db.Exec("PRAGMA wal_checkpoint(PASSIVE)") // What is not copied stays in the log.
	})
}
