package gateway

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"
)

var titles = map[string]string{direct: "No proxy", bare: "Bare Go proxy", belay: "Belay", liteLLM: "LiteLLM"}

type report struct {
	Loads []result `json:"loads"`
}

// result holds the figures for one load. Each is the median of the rounds' figures, the ratios too.
type result struct {
	load
	Proxies map[string]figures `json:"proxies"`
	// Against compares Belay with each of the other proxies.
	Against map[string]ratios `json:"belay_against"`
}

type figures struct {
	// AddedMS is a request's median time, less that of a request sent directly.
	AddedMS   float64 `json:"added_ms"`
	PerSecond float64 `json:"requests_per_second"`
	CPUMS     float64 `json:"cpu_ms"`
}

// ratios are above 1 where Belay does better.
type ratios struct {
	Added     float64 `json:"their_added_time_over_belays"`
	PerSecond float64 `json:"belays_requests_over_theirs"`
}

func (r round) addedMS(name string) float64 { return milliseconds(r[name].median - r[direct].median) }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (r *report) add(l load, rounds []round) {
	over := func(figure func(round) float64) float64 {
		values := make([]float64, len(rounds))
		for i, one := range rounds {
			values[i] = figure(one)
		}
		return median(values)
	}
	res := result{load: l, Proxies: map[string]figures{}, Against: map[string]ratios{}}
	for name := range rounds[0] {
		res.Proxies[name] = figures{
			AddedMS:   over(func(r round) float64 { return r.addedMS(name) }),
			PerSecond: over(func(r round) float64 { return r[name].perSecond }),
			CPUMS:     over(func(r round) float64 { return milliseconds(r[name].cpu) }),
		}
		if name != direct && name != belay {
			res.Against[name] = ratios{
				Added:     over(func(r round) float64 { return r.addedMS(name) / r.addedMS(belay) }),
				PerSecond: over(func(r round) float64 { return r[belay].perSecond / r[name].perSecond }),
			}
		}
	}
	r.Loads = append(r.Loads, res)
}

func (r *report) print(w io.Writer) {
	fmt.Fprint(w, "| Scripted provider | Through | Added ms | Requests a second | Processor ms for each | Its added time / Belay's | Belay's requests / its |\n"+
		"|---|---|--:|--:|--:|--:|--:|\n")
	for _, res := range r.Loads {
		for _, name := range []string{direct, bare, belay, liteLLM} {
			f, measured := res.Proxies[name]
			switch against := res.Against[name]; {
			case !measured:
			case name == direct:
				fmt.Fprintf(w, "| %v | %s | | %.0f | | | |\n", res.load, titles[name], f.PerSecond)
			case name == belay:
				fmt.Fprintf(w, "| | **%s** | %.2f | %.0f | %.2f | | |\n", titles[name], f.AddedMS, f.PerSecond, f.CPUMS)
			default:
				fmt.Fprintf(w, "| | %s | %.2f | %.0f | %.2f | %.2f | %.2f |\n", titles[name], f.AddedMS, f.PerSecond, f.CPUMS, against.Added, against.PerSecond)
			}
		}
	}
}
