// Reflection compares the settings of Agent.Reflect on a real model, by how often
// it puts a rejected call right and at what cost. See docs/real-model.md.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/openai"
)

var modes = []belay.Reflect{belay.ReflectOff, belay.ReflectInline, belay.ReflectStep}

func main() {
	log.SetFlags(0)
	record := flag.String("record", "reflection.jsonl", "the `file` that gets every trial's steps")
	flag.Parse()
	if err := measure(context.Background(), *record); err != nil {
		log.Fatal("reflection: ", err)
	}
}

func measure(ctx context.Context, recordPath string) error {
	options := map[string]any{}
	if err := json.Unmarshal([]byte(os.Getenv("REAL_OPTIONS")), &options); err != nil {
		return fmt.Errorf("REAL_OPTIONS must be a JSON object, as realmodel/run.sh sets it: %w", err)
	}
	subject, err := openai.Chat(model.Config{
		Model: os.Getenv("REAL_MODEL"), BaseURL: os.Getenv("REAL_BASE_URL"), APIKey: os.Getenv("REAL_API_KEY"), Options: options,
		// A busy CPU can take minutes over a prompt.
		Limits: model.Limits{IdleTimeout: 10 * time.Minute},
	})
	if err != nil {
		return err
	}
	cases, err := loadCases()
	if err != nil {
		return err
	}
	record, err := os.Create(recordPath)
	if err != nil {
		return err
	}
	defer record.Close()

	trials, err := compare(ctx, subject, cases, record, os.Stderr)
	if err != nil {
		return err
	}
	fmt.Print("\n", report(trials))
	log.Print("\nEvery step of every trial is in ", recordPath)
	return record.Close()
}

// compare tries every case in every mode. A case's modes run back to back, so
// that a server's prompt cache serves what they share.
func compare(ctx context.Context, subject model.Model, cases []mistake, record, progress io.Writer) ([]trial, error) {
	var trials []trial
	for i, m := range cases {
		for _, mode := range modes {
			t, err := try(ctx, subject, m, mode)
			if err != nil {
				return nil, fmt.Errorf("case %s, reflect %s: %w", m.Tool, mode, err)
			}
			if err := json.NewEncoder(record).Encode(t); err != nil {
				return nil, err
			}
			fmt.Fprintf(progress, "%2d/%d  %-18s %-7s %s\n", i+1, len(cases), m.Tool, mode, t.Outcome)
			trials = append(trials, t)
		}
	}
	return trials, nil
}
