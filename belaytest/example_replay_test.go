package belaytest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
)

// A test would read the export from a file that `belay export` has written.
func ExampleReplay() {
	ctx, store, charges := context.Background(), journal.NewMemory(), 0
	if _, err := run(store, billing(&charges)); err != nil {
		log.Fatal(err)
	}
	var export bytes.Buffer
	rt, _ := belay.New(belay.Config{Store: store})
	if _, err := rt.Export(ctx, &export, "job"); err != nil {
		log.Fatal(err)
	}

	today := billing(&charges)
	today.Tools[0].NeedsApproval = belay.Always
	today.OutputGuardrails = []belay.Guardrail{func(context.Context, string) error { return errors.New("name the receipt") }}
	differences, err := belaytest.Replay(ctx, bytes.NewReader(export.Bytes()), "job", today)
	if err != nil {
		log.Fatal(err)
	}
	for _, d := range differences {
		fmt.Println(d)
	}
	fmt.Println("charges:", charges)
	// Output:
	// step 1.0: charge({}) now needs approval
	// step 2: the final answer is now rejected: name the receipt
	// charges: 1
}
