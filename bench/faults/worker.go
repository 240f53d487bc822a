package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/belay/belay/bench/faults/contender"
)

// WorkerCommand is the subcommand under which the program must run [Worker].
const WorkerCommand = "faults-worker"

// order is a line on a worker's standard input. One that is empty is a ping.
type order struct {
	Job    *contender.Job `json:",omitempty"`
	Sample bool           `json:",omitempty"`
}

// reply is a line on a worker's standard output. One that is empty answers a ping,
// or, as the first, says that the worker is ready.
type reply struct {
	Outcome *contender.Outcome `json:",omitempty"`
	Sample  *sample            `json:",omitempty"`
}

// Worker is the child process in which one contender works. It returns when its input
// ends, so it does not outlive its parent.
func Worker(ctx context.Context, args []string, stdout, _ io.Writer) error {
	var config contender.Config
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &config) != nil {
		return errors.New("only the benchmarks faults and soak start this command")
	}
	// Ctrl-C reaches the workers too, but ending them is the parent's job.
	ctx = context.WithoutCancel(ctx)
	work, err := contender.Open(ctx, config)
	if err != nil {
		return err
	}

	var mu sync.Mutex
	out, ended := json.NewEncoder(stdout), make(chan error)
	answer := func(r reply, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			err = out.Encode(r)
		}
		if err != nil {
			ended <- fmt.Errorf("%s: %w", config.Name, err)
		}
	}
	go func() {
		answer(reply{}, nil)
		for in := json.NewDecoder(os.Stdin); ; {
			var o order
			switch err := in.Decode(&o); {
			case err != nil:
				ended <- nil
				return
			case o.Job != nil:
				go func() {
					outcome, err := work(ctx, *o.Job)
					answer(reply{Outcome: &outcome}, err)
				}()
			case o.Sample:
				s, err := takeSample()
				answer(reply{Sample: &s}, err)
			default:
				answer(reply{}, nil)
			}
		}
	}()
	return <-ended
}
