package gateway_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/route"
)

// stepProgram is a program of standalone writes, and the service that they reach.
type stepProgram struct {
	*testing.T
	random *rand.Rand
	calls  []obj
	// made counts how often each call has had its effect, and keys holds the keys that the service has seen.
	made []int
	keys map[string]int
}

var errStopped = errors.New("the program has died")

// call makes the program's nth call. The function and the process may each fail at any point.
func (p *stepProgram) call(post func(string, obj) gjson.Result, n int) error {
	for {
		claim := p.calls[n]
		claim["nonce"] = fmt.Sprint(p.random.Uint64())
		grant := post("claim", claim)
		if p.random.IntN(10) == 0 { // The reply is lost, and the claim repeated.
			grant = post("claim", claim)
		}
		key, report := grant.Get("key").Str, obj{"step": grant.Get("step").Str, "attempt": grant.Get("attempt").Int(), "check": grant.Get("check").Value()}
		owner, seen := p.keys[key]
		switch fate := p.random.IntN(12); {
		case grant.Get("action").Str == "replay":
			if got := grant.Get("result").Str; got != fmt.Sprint("rcpt-", n) || p.made[n] != 1 {
				p.Errorf("call %d, which was made %d times, was replayed as %s", n, p.made[n], got)
			}
			return nil
		case key == "" || fate == 0:
			return errStopped
		case grant.Get("action").Str == "check":
			report["result"] = map[bool]any{true: fmt.Sprint("rcpt-", owner)}[seen]
		case fate <= 2:
			report["error"] = obj{"kind": []string{"not_run", "unknown"}[fate-1]}
		default:
			if !seen || claim["effect"] != belay.Keyed {
				p.keys[key] = n
				p.made[n]++
			}
			if report["result"] = fmt.Sprint("rcpt-", n); fate == 3 {
				return errStopped
			} else if fate == 4 {
				report["error"] = obj{"kind": "unknown"}
			}
		}
		switch reply := post("report", report); {
		case reply.Get("again").Bool() || grant.Get("action").Str == "check":
		case report["error"] != nil:
			return errStopped
		default:
			return nil
		}
	}
}

// start runs the program once, behind a gateway that may crash at one of its appends.
func (p *stepProgram) start(store journal.Store, name string) *belay.Result {
	crash := []func(journal.Store, int) journal.Store{belaytest.CrashBefore, belaytest.CrashAfter}[p.random.IntN(2)]
	rt, _ := belay.New(belay.Config{Store: crash(store, 1+p.random.IntN(40))})
	g, _ := gateway.New(gateway.Config{Runtime: rt, Agent: &belay.Agent{Name: "steps"}})
	defer g.Shutdown()
	post := func(path string, body obj) gjson.Result {
		reply, req := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/runs/r1/"+path, strings.NewReader(text(body)))
		req.Header.Set("Belay-Start", name)
		g.ServeHTTP(reply, req)
		return gjson.Parse(reply.Body.String())
	}
	result, _ := g.RunScope(p.Context(), belay.Input{RunID: "r1"}, name, func(route.RunInfo) (err error) {
		for n := 0; n < len(p.calls) && err == nil; n++ {
			err = p.call(post, n)
		}
		return err
	})
	return result
}

// settle does what a person would who looks each pending write up at the service.
func (p *stepProgram) settle(rt *belay.Runtime) {
	timeline, err := rt.Show(p.Context(), "r1")
	if err != nil || timeline.Status != belay.StatusPaused {
		return
	}
	for _, pending := range timeline.Pending {
		if n, made := p.keys[pending.Key]; pending.Kind != belay.PendingUnknown {
			err = fmt.Errorf("an unchanged program has paused: %+v", pending)
		} else if made {
			err = rt.ResolveDone(p.Context(), "r1", pending.Step, fmt.Sprint("rcpt-", n))
		} else {
			err = rt.ResolveNotRun(p.Context(), "r1", pending.Step, 0)
		}
		if err != nil {
			p.Fatal(err)
		}
	}
}

func TestNoWriteRunsTwiceAmongSteps(t *testing.T) {
	t.Parallel()
	for seed := range seedCount() {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, equal := &stepProgram{T: t, random: rand.New(rand.NewPCG(seed, 0)), keys: map[string]int{}, made: make([]int, 8)}, map[string]int{}
				for range p.made {
					name, number := []string{"keyed", "checked", "bare"}[p.random.IntN(3)], p.random.IntN(2)
					equal[fmt.Sprint(name, number)]++
					p.calls = append(p.calls, obj{"tool": name, "arguments": bill(number), "occurrence": equal[fmt.Sprint(name, number)],
						"effect": map[bool]belay.Effect{true: belay.Keyed, false: belay.Write}[name == "keyed"], "policy": obj{"check": name == "checked"}})
				}
				store := journal.NewMemory()
				person, _ := belay.New(belay.Config{Store: store})
				for starts := 0; ; starts++ {
					if result := p.start(store, fmt.Sprint(starts)); result != nil && result.Status == belay.StatusSucceeded {
						break
					} else if starts == 200 {
						t.Fatalf("the program never finishes: %+v", result)
					}
					p.settle(person)
				}
				if got := fmt.Sprint(p.made); got != "[1 1 1 1 1 1 1 1]" {
					t.Errorf("the calls were made %s times", got)
				}
			})
		})
	}
}
