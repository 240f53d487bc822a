package gateway_test

import (
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/journal"
)

var recordings = flag.String("recordings", "testdata/format1.json.gz", "the `file` of runs that format 1 has recorded")

// recording is a program of the property tests, as it ran under faults behind the gateway that wrote
// format 1. The file was made by building these tests against that version, and must not change.
type recording struct {
	Program *program
	Records []string
	// Stops lists every state that the journal, the service and the program's checkpoints were in.
	Stops []stop
}

type stop struct {
	Length int
	Ledger map[string]int
	Saved  map[string]checkpoint
}

func readRecordings(t *testing.T) (all []recording) {
	file, err := os.Open(*recordings)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err == nil {
		err = json.NewDecoder(unzipped).Decode(&all)
	}
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestARunOfFormat1ContinuesFromAnyPoint(t *testing.T) {
	t.Parallel()
	for i, recorded := range readRecordings(t) {
		for k, stop := range recorded.Stops {
			t.Run(fmt.Sprintf("run=%d,stop=%d", i, k), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					w := newWorld(t, recorded.Program, uint64(k))
					maps.Copy(w.ledger, stop.Ledger)
					maps.Copy(w.saved, stop.Saved)
					batch := journal.Batch{Log: journal.Log{Kind: "run", Name: "r1"}, ID: "recorded"}
					for _, record := range recorded.Records[:stop.Length] {
						batch.Records = append(batch.Records, []byte(record))
					}
					if err := w.store.Append(t.Context(), batch); err != nil {
						t.Fatal(err)
					}
					time.Sleep(time.Hour)
					w.runToTheEnd(10)
				})
			})
		}
	}
}
