// Package speed measures how many durable steps Belay makes a second, beside its
// peers on the same database, and how it copes with many runs and with long ones.
package speed

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

type options struct {
	// only selects parts by name, and contenders too.
	only    []string
	rounds  int
	slice   time.Duration
	dir     string
	profile string
	log     io.Writer
}

// wants reports whether -only selects a name among its alternatives. Naming none of
// them selects all.
func (o options) wants(name string, alternatives ...string) bool {
	return slices.Contains(o.only, name) || !slices.ContainsFunc(alternatives, func(a string) bool { return slices.Contains(o.only, a) })
}

func (o options) contenders() []string {
	return slices.DeleteFunc(slices.Clone(contenders), func(name string) bool { return !o.wants(name, contenders...) })
}

// Main runs the benchmark as args say.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o := options{log: stderr}
	flags := flag.NewFlagSet("speed", flag.ContinueOnError)
	flags.SetOutput(stderr)
	asJSON := flags.Bool("json", false, "print the figures as JSON")
	flags.IntVar(&o.rounds, "rounds", 3, "measure each contender `N` times, in turn, and report medians")
	flags.DurationVar(&o.slice, "slice", 3*time.Second, "let each contender start new runs for this `long` in a round")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "keep the SQLite files in this `folder`, which should be on a disk")
	flags.StringVar(&o.profile, "cpuprofile", "", "write a profile to `FILE`")
	flags.Func("only", "measure only these `names`, separated by commas: "+strings.Join(names(), ", "), func(list string) error {
		o.only = strings.Split(list, ",")
		if i := slices.IndexFunc(o.only, func(name string) bool { return !slices.Contains(names(), name) }); i >= 0 {
			return fmt.Errorf("there is no %q", o.only[i])
		}
		return nil
	})
	if err := flags.Parse(args); err != nil {
		return err
	}
	if o.rounds < 1 || o.slice <= 0 || flags.NArg() > 0 {
		return errors.New("--rounds and --slice must be positive, and only flags may follow speed")
	}
	r, err := measure(ctx, o)
	if err != nil {
		return err
	}
	if !*asJSON {
		r.print(stdout)
		return nil
	}
	encoder := json.NewEncoder(stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

var parts = []string{"sqlite", "postgres", "temporal", "crowd", "length", "session"}

func names() []string { return slices.Concat(parts, contenders, []string{"1", "64", "1000"}) }

func measure(ctx context.Context, o options) (r *report, err error) {
	if o.dir, err = os.MkdirTemp(o.dir, "belay-speed-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(o.dir)
	if o.profile != "" {
		file, err := os.Create(o.profile)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return nil, err
		}
		defer pprof.StopCPUProfile()
	}

	r = newReport()
	// The crowd is first, because it is measured by this process's peak of memory.
	for _, part := range []struct {
		name    string
		measure func(context.Context, options, *report) error
	}{{"crowd", measureCrowd}, {"length", measureLength}, {"session", measureSession}, {"sqlite", onSQLite}, {"postgres", onPostgres}, {"temporal", onTemporal}} {
		if !o.wants(part.name, parts...) {
			continue
		}
		if err := part.measure(ctx, o, r); errors.Is(err, exec.ErrNotFound) {
			fmt.Fprintf(o.log, "left out: %v\n", err)
			r.LeftOut = append(r.LeftOut, part.name)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", part.name, err)
		}
	}
	return r, nil
}
