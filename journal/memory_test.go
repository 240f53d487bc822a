package journal_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/journal"
	"github.com/belay/belay/journal/journaltest"
)

func TestMemoryConforms(t *testing.T) {
	t.Parallel()
	journaltest.Run(t, func(*testing.T) journaltest.Backend {
		store := journal.NewMemory()
		return journaltest.Backend{Open: func() (journal.Store, error) { return store, nil }}
	})
}

func TestMemoryFollowsABubblesClock(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := journal.NewMemory() // Never closed: the bubble would report a goroutine.
		time.Sleep(time.Hour)
		lease, err := store.Acquire(t.Context(), journal.Log{Kind: "run", Name: "a"})
		if err != nil || !lease.Now.Equal(time.Now()) {
			t.Errorf("Acquire = %+v, %v; want a lease dated %v", lease, err, time.Now())
		}
	})
}

func ExampleNewMemory() {
	ctx := context.Background()
	store := journal.NewMemory()
	run := journal.Log{Kind: "run", Name: "invoice-17"}

	lease, err := store.Acquire(ctx, run)
	if err != nil {
		log.Fatal(err)
	}
	batch := journal.Batch{Log: run, ID: "first", Epoch: lease.Epoch, Records: [][]byte{[]byte("started")}}
	fmt.Println(store.Append(ctx, batch))
	fmt.Println(store.Append(ctx, batch)) // A repeat changes nothing.

	batch.ID = "second" // Another batch must follow the first.
	fmt.Println(store.Append(ctx, batch))

	for record, err := range store.Read(ctx, run, 0) {
		fmt.Println(string(record), err)
	}
	// Output:
	// <nil>
	// <nil>
	// the log has changed
	// started <nil>
}
