// Package gateway measures what belay serve adds to a model request, beside a bare
// reverse proxy and LiteLLM's proxy. The provider is scripted.
package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// crowds are the numbers of clients that send at once.
var crowds = []int{1, 64}

// warmUp is how long a proxy is used under each load before it is measured.
const warmUp = 300 * time.Millisecond

type options struct {
	// belay and litellm are the programs. If belay is empty, it is built.
	belay, litellm string
	rounds         int
	slice          time.Duration
	dir            string
	log            io.Writer
}

// Main is the command "gateway".
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o := options{log: stderr}
	flags := flag.NewFlagSet("gateway", flag.ContinueOnError)
	flags.SetOutput(stderr)
	asJSON := flags.Bool("json", false, "print the figures as JSON")
	flags.StringVar(&o.belay, "belay", "", "measure the binary in `FILE`, instead of building one from this checkout")
	flags.StringVar(&o.litellm, "litellm", "", "start LiteLLM's proxy from `FILE`; by default it is looked for in PATH")
	flags.IntVar(&o.rounds, "rounds", 5, "measure each proxy `N` times under each load, in turn, and report medians")
	flags.DurationVar(&o.slice, "slice", time.Second, "let the clients start new requests for this `long` in a round")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "keep the journal in this `folder`, which should be on a disk")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if o.rounds < 1 || o.slice <= 0 || flags.NArg() > 0 {
		return errors.New("--rounds and --slice must be positive, and only flags may follow gateway")
	}
	if o.litellm == "" {
		if o.litellm, _ = exec.LookPath("litellm"); o.litellm == "" {
			fmt.Fprintln(stderr, "left out: LiteLLM; pip install 'litellm[proxy]' in a virtual environment, and give its bin/litellm to --litellm")
		}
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

func measure(ctx context.Context, o options) (r report, err error) {
	if o.dir, err = os.MkdirTemp(o.dir, "belay-gateway-"); err != nil {
		return r, err
	}
	defer os.RemoveAll(o.dir)
	provider := startProvider()
	defer provider.Close()

	proxies := []*proxy{{name: direct, url: provider.URL}}
	starts := []func(context.Context, options, string) (*proxy, error){startBare, startBelay}
	if o.litellm != "" {
		starts = append(starts, startLiteLLM)
	}
	for _, start := range starts {
		p, err := start(ctx, o, provider.URL)
		if err != nil {
			return r, err
		}
		defer p.stop()
		proxies = append(proxies, p)
	}

	for _, streamed := range []bool{false, true} {
		for _, clients := range crowds {
			l := load{Streamed: streamed, Clients: clients}
			fmt.Fprintf(o.log, "measuring %v\n", l)
			rounds, err := l.race(ctx, o, provider, proxies)
			if err != nil {
				return r, err
			}
			r.add(l, rounds)
		}
	}
	return r, nil
}

// race has the proxies take turns under a load, so that all meet the same drift of the machine's speed.
func (l load) race(ctx context.Context, o options, provider *provider, proxies []*proxy) ([]round, error) {
	rounds := make([]round, 1+o.rounds)
	for i := range rounds {
		rounds[i] = round{}
		slice := o.slice
		if i == 0 {
			slice = min(slice, warmUp)
		}
		for _, p := range proxies {
			s, err := l.apply(ctx, provider, p, slice)
			if err != nil {
				return nil, fmt.Errorf("%s, %v: %w", p.name, l, err)
			}
			rounds[i][p.name] = s
		}
	}
	return rounds[1:], nil
}
