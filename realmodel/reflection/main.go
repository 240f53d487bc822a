// Reflection compares the settings of Agent.Reflect on a real model, by how often
// it puts a rejected call right and at what cost. See realmodel/README.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/openai"
)

// comparison is a set of cases to try in several modes.
type comparison struct {
	subject model.Model
	cases   []mistake
	// modes are each compared with the first.
	modes []belay.Reflect
	// parallel is how many cases are tried at once.
	parallel int
	progress io.Writer
}

func main() {
	log.SetFlags(0)
	set := flag.String("cases", "heldout", "the `set` of cases: heldout or tuning")
	modes := flag.String("modes", "off,inline,step", "the `values` of reflect, each of which is compared with the first")
	parallel := flag.Int("parallel", 8, "how many cases to try at once")
	records := flag.String("records", ".", "the `folder` that keeps every trial's steps")
	flag.Parse()
	c := comparison{parallel: *parallel, progress: os.Stderr,
		modes: lists.Map(strings.Split(*modes, ","), func(mode string) belay.Reflect { return belay.Reflect(mode) })}
	if err := c.measure(context.Background(), *set, *records); err != nil {
		log.Fatal("reflection: ", err)
	}
}

func (c comparison) measure(ctx context.Context, set, folder string) (err error) {
	if c.parallel < 1 {
		return errors.New("-parallel must be at least 1")
	}
	if c.cases, err = loadCases(set); err != nil {
		return err
	}
	if c.subject, err = realModel(); err != nil {
		return err
	}
	path := filepath.Join(folder, recordName(set, c.subject.Info().Model, os.Getenv("REAL_OPTIONS")))
	record, err := openRecord(path)
	if err != nil {
		return err
	}
	log.Printf("Trials are kept in %s, which has %d so far. Delete it to start afresh.", path, len(record.trials))

	err = c.run(ctx, record)
	fmt.Print("\n", report(record.trials, c.modes))
	return errors.Join(err, record.file.Close())
}

func realModel() (model.Model, error) {
	options := map[string]any{}
	if err := json.Unmarshal([]byte(os.Getenv("REAL_OPTIONS")), &options); err != nil {
		return nil, fmt.Errorf("REAL_OPTIONS must be a JSON object, as realmodel/run.sh sets it: %w", err)
	}
	return openai.Chat(model.Config{
		Model: os.Getenv("REAL_MODEL"), BaseURL: os.Getenv("REAL_BASE_URL"), APIKey: os.Getenv("REAL_API_KEY"), Options: options,
		// A busy CPU can take minutes over a prompt.
		Limits: model.Limits{Timeout: time.Hour, IdleTimeout: time.Hour},
	})
}

// run makes the trials that the record lacks. A case's modes run back to back, so that a server's
// prompt cache serves what they share, and so that a comparison that is cut short leaves pairs.
func (c comparison) run(ctx context.Context, record *record) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(c.parallel)
	for i, m := range c.cases {
		group.Go(func() error {
			for _, mode := range c.modes {
				if record.has(m, mode) {
					continue
				}
				t, err := try(ctx, c.subject, m, mode)
				if err != nil {
					return fmt.Errorf("case %s, reflect %s: %w", m.Tool, mode, err)
				}
				if err := record.add(t); err != nil {
					return err
				}
				fmt.Fprintf(c.progress, "%2d/%d  %-20s %-7s %s\n", i+1, len(c.cases), m.Tool, mode, t.Outcome)
			}
			return nil
		})
	}
	return group.Wait()
}
