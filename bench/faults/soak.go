package faults

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/belay/belay/bench/faults/contender"
	"github.com/belay/belay/bench/faults/service"
)

const (
	// soakInFlight is constant, so that any growth is a leak and not a change of load.
	soakInFlight     = 16
	soakSamples      = 120
	minSoak, maxSoak = 5 * time.Second, 24 * time.Hour
)

type soakReport struct {
	Flat       bool     `json:"flat"`
	Trends     []trend  `json:"trends"`
	Model      string   `json:"model"`
	Seconds    float64  `json:"seconds"`
	CPUPercent float64  `json:"cpu_percent"`
	Settled    int      `json:"pauses_settled"`
	Belay      *score   `json:"belay"`
	Samples    []sample `json:"samples"`
}

// trend compares the median of the second quarter of the samples, after the warm-up,
// with that of the last.
type trend struct {
	Name    string `json:"name"`
	Early   int    `json:"early"`
	Late    int    `json:"late"`
	Allowed int    `json:"growth_allowed"`
	Flat    bool   `json:"flat"`
	title   string
}

// Soak is the command "soak".
func Soak(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	flags := flag.NewFlagSet("soak", flag.ContinueOnError)
	duration := flags.Duration("duration", 30*time.Minute, "how long to keep the load up")
	asJSON := flags.Bool("json", false, "print JSON, with every sample")
	if err := parse(flags, args, stderr); err != nil {
		return err
	}
	if *duration < minSoak || *duration > maxSoak {
		return fmt.Errorf("--duration is %v; give one from %v to %v", *duration, minSoak, maxSoak)
	}
	r, err := soak(ctx, *duration, stderr)
	if err != nil {
		return err
	}
	return write(stdout, r, *asJSON)
}

// soak keeps one worker busy. The services ignore keys, since that brings checks and pauses.
func soak(ctx context.Context, duration time.Duration, stderr io.Writer) (*soakReport, error) {
	dir, err := os.MkdirTemp("", "belay-soak-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	began := time.Now()
	l := newLane(contender.Config{Name: contender.Belay, Dir: dir, Settle: true},
		service.Config{Seed: 1, OutageEvery: outageEvery, Began: began})
	defer l.services.Close()

	working, stop := context.WithCancel(ctx)
	defer stop()
	r := &soakReport{Model: "scripted"}
	started := 0
	for ; started < soakInFlight; started++ {
		l.submit(started)
	}
	l.observe = func(heard reply) {
		if heard.Outcome != nil {
			r.Settled += heard.Outcome.Settled
			l.submit(started)
			started++
			return
		}
		s := *heard.Sample
		s.Seconds = math.Round(time.Since(began).Seconds()*10) / 10
		if r.Samples = append(r.Samples, s); len(r.Samples)%(soakSamples/10) == 0 {
			fmt.Fprintf(stderr, "%.0f s, %d runs: heap %d KiB, RSS %d KiB, %d goroutines, %d file descriptors\n",
				s.Seconds, started, s.HeapKiB, s.RSSKiB, s.Goroutines, s.Files)
		}
		if len(r.Samples) == soakSamples {
			stop()
		}
	}
	go func() {
		for ticks := time.Tick(duration / soakSamples); ; {
			select {
			case <-ticks:
				l.askForSample()
			case <-working.Done():
				return
			}
		}
	}()
	if err := l.supervise(working, stderr, 0, nil); err != nil {
		return nil, err
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}

	last := r.Samples[len(r.Samples)-1]
	r.Seconds, r.CPUPercent = last.Seconds, math.Round(1000*last.CPUSeconds/last.Seconds)/10
	r.Belay = l.score()
	r.Belay.Kills = 0 // Its end is none.
	r.Trends, r.Flat = trends(r.Samples)
	return r, nil
}

// trends allows each measure a tenth more, or its floor for the noise in small numbers.
func trends(samples []sample) (list []trend, flat bool) {
	flat = true
	quarter := len(samples) / 4
	for _, m := range []struct {
		name, title string
		floor       int
		of          func(sample) int
	}{
		{"heap_kib", "Live heap, KiB", 256, func(s sample) int { return s.HeapKiB }},
		{"rss_kib", "RSS, KiB", 2048, func(s sample) int { return s.RSSKiB }},
		{"goroutines", "Goroutines", 8, func(s sample) int { return s.Goroutines }},
		{"file_descriptors", "File descriptors", 4, func(s sample) int { return s.Files }},
	} {
		values := make([]int, len(samples))
		for i, s := range samples {
			values[i] = m.of(s)
		}
		t := trend{Name: m.name, title: m.title, Early: quantile(values[quarter:2*quarter], 0.5), Late: quantile(values[3*quarter:], 0.5)}
		t.Allowed = max(m.floor, t.Early/10)
		t.Flat = t.Late <= t.Early+t.Allowed
		list, flat = append(list, t), flat && t.Flat
	}
	return list, flat
}
