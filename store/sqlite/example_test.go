package sqlite_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/belay/belay/journal"
	"github.com/belay/belay/store/sqlite"
)

func ExampleOpen() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "belay")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(folder)

	// Each turn of the loop stands for a process that ends while it owns the run.
	for range 2 {
		store, err := sqlite.Open(ctx, filepath.Join(folder, "belay.db"))
		if err != nil {
			panic(err)
		}
		lease, err := store.Acquire(ctx, journal.Log{Kind: "run", Name: "invoice-17"})
		fmt.Println("epoch", lease.Epoch, err)
		store.Close()
	}
	// Output:
	// epoch 1 <nil>
	// epoch 2 <nil>
}
