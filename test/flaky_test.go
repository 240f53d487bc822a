package test

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/model"
)

// flaky is a model that is always up, and meets one request in four with a failure.
func flaky(name string, failure belaytest.Reply) model.Model {
	var mu sync.Mutex
	source := rand.New(rand.NewPCG(1, uint64(len(name))))
	return belaytest.ScriptFunc(func(*model.Request) belaytest.Reply {
		time.Sleep(time.Millisecond)
		mu.Lock()
		defer mu.Unlock()
		if source.IntN(4) == 0 {
			return failure
		}
		return done
	}).Named(name)
}

func TestABusyFlakyRouteIsNotTakenToBeDown(t *testing.T) {
	for name, failure := range map[string]belaytest.Reply{"failures": down, "short waits": belaytest.RateLimit(5 * time.Millisecond)} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				agent := &belay.Agent{Name: "busy", Models: []model.Model{flaky("primary", failure), flaky("fallback", failure)}}
				took := make([]time.Duration, 1000)
				var wg sync.WaitGroup
				for i := range took {
					wg.Go(func() {
						began := time.Now()
						_, _ = r.Runtime.Run(r.Context(), agent, belay.Input{Prompt: "Go."})
						took[i] = time.Since(began)
					})
					time.Sleep(5 * time.Millisecond)
				}
				wg.Wait()
				if slices.Sort(took); took[len(took)/2] > time.Second {
					r.Errorf("by the fake clock the median run took %v, though three in four meet no failure", took[len(took)/2])
				}
			})
		})
	}
}

func TestARouteThatStaysDownDoesNotHideAnotherOnesRecovery(t *testing.T) {
	scenario(t, func(r *rig) {
		began := time.Now()
		fallback := belaytest.ScriptFunc(func(*model.Request) belaytest.Reply {
			if time.Since(began) < 3*time.Second {
				return down
			}
			return done
		})
		agent := &belay.Agent{Name: "busy", Models: []model.Model{script(down).Named("primary"), fallback}, Retry: belay.Retry{Attempts: 100}}
		r.run(agent, belay.StatusSucceeded)
		if took := time.Since(began); took >= 30*time.Second {
			r.Errorf("the run took %v, a whole cooldown, and the fallback was back after 3s", took)
		}
	})
}
