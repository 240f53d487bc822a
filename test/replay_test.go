package test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

// replay plays the rig's run against an agent, and returns the differences, one to a line.
func (r *rig) replay(agent *belay.Agent) string {
	r.Helper()
	var export bytes.Buffer
	_, err := r.Export(r.Context(), &export, r.in.RunID)
	r.ok(err)
	began := time.Now()
	differences, err := belaytest.Replay(r.Context(), bytes.NewReader(export.Bytes()), r.in.RunID, agent)
	r.ok(err)
	r.equal("the seconds that the replay took", time.Since(began).Truncate(time.Second), time.Duration(0))
	var lines []string
	for _, d := range differences {
		lines = append(lines, d.String())
	}
	return strings.Join(lines, "\n")
}

func guardrailSaying(err error) []belay.Guardrail {
	return []belay.Guardrail{func(context.Context, string) error { return err }}
}

// countedToolset offers tools, and counts how often it is asked.
type countedToolset struct {
	tools []*belay.Tool
	asked int
}

func (s *countedToolset) Tools(context.Context) ([]*belay.Tool, error) {
	s.asked++
	return s.tools, nil
}

func TestReplaySaysWhereAnAgentPartsAndSendsNothing(t *testing.T) {
	t.Parallel()
	for want, edit := range map[string]func(*belay.Agent){
		"": func(*belay.Agent) {},
		`step 2.0: reserve({"order":"A1"}) is now rejected: the arguments do not satisfy`: func(a *belay.Agent) { a.Tools[0].Parameters = json.RawMessage(`{"required":["sku"]}`) },
		`step 2.0: reserve({"order":"A1"}) is now rejected: not on Sundays`:               func(a *belay.Agent) { a.Tools[0].Guardrails = guardrailSaying(errors.New("not on Sundays")) },
		`step 2.0: reserve({"order":"A1"}) is now rejected: there is no tool`:             func(a *belay.Agent) { a.Tools, a.Toolsets = a.Tools[1:], nil },
		`step 1.0: reserve({}) is no longer rejected`:                                     func(a *belay.Agent) { a.Tools[0].Parameters = nil },
		`step 2.0: reserve({"order":"A1"}) now needs approval`:                            func(a *belay.Agent) { a.Tools[0].NeedsApproval = belay.Always },
		`step 3.0: reserve({"order":"A1"}) is no longer held back as a repeat`:            func(a *belay.Agent) { a.Tools[0].OnRepeat = belay.RepeatRun },
		`step 4.0: charge({"order":"A1"}) no longer needs approval`:                       func(a *belay.Agent) { a.Tools[1].NeedsApproval = nil },
		`step 6: the final answer is now rejected: it must be JSON`:                       func(a *belay.Agent) { a.Output = json.RawMessage(`{}`) },
		`the run now has failed with "a guardrail rejected the prompt: no"`:               func(a *belay.Agent) { a.InputGuardrails = guardrailSaying(errors.New("no")) },
		`the run now has failed`: func(a *belay.Agent) { a.Limits.Turns = 3 },
	} {
		t.Run(want, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.config.Secrets = []string{"hunter2-hunter2"}
				r.restart()
				s := new(shop)
				m := turns(call("reserve", args{}), call("reserve", a1), call("reserve", a1), call("charge", a1), call("await", args{}).And("ship", args{"order": "hunter2-hunter2"}), done)
				server := &countedToolset{tools: []*belay.Tool{s.tool("ship")}}
				agent := func() *belay.Agent {
					agent := agentOf(m, s.tool("reserve"), with(s.tool("charge"), func(t *belay.Tool) { t.NeedsApproval = belay.Always }), awaitPayment(day))
					agent.Toolsets = []belay.Toolset{server}
					return agent
				}
				r.ok(r.ApproveWith(r.Context(), "r1", r.pending(agent(), belay.PendingApproval).Step, json.RawMessage(`{"order":"B2"}`)))
				r.pending(agent(), belay.PendingSignal)
				r.equal("the differences from a run that is paused", r.replay(agent()), "")
				r.signal("1", "")
				r.run(agent(), belay.StatusSucceeded)

				reached, today := fmt.Sprint(s, len(m.Requests()), server.asked), agent()
				edit(today)
				if got := r.replay(today); !strings.HasPrefix(got, want) || want == "" && got != "" {
					r.Errorf("got the differences:\n%s", got)
				}
				r.equal("what has reached the shop, the model and the toolset", fmt.Sprint(s, len(m.Requests()), server.asked), reached)
			})
		})
	}
}

func TestReplaySaysWhereAFlowParts(t *testing.T) {
	t.Parallel()
	for plan, want := range map[string]string{
		"reserve A1, ship A1":          "",
		"reserve A1, ship B2":          `step 4: ship({"order":"B2"}) takes the place of ship({"order":"A1"})`,
		"ship A1":                      `step 3: ship({"order":"A1"}) takes the place of reserve({"order":"A1"})`,
		"reserve A1, ship A1, bill A1": `step 5: bill({"order":"A1"}) is new`,
		"reserve A1":                   `step 4: ship({"order":"A1"}) is no longer made` + "\n" + `the run now has succeeded with "reserve-A1", and had succeeded with "ship-A1"`,
	} {
		t.Run(plan, func(t *testing.T) {
			scenario(t, func(r *rig) {
				s := &shop{faults: map[string][]error{"ship A1": {declined}}}
				clerk := agentOf(turns(call("charge", a1), done), s.tool("charge"))
				following := func(plan string) *belay.Agent {
					return belay.NewWorkflow("checkout", func(ctx context.Context, flow *belay.Flow, _ order) (receipt string, err error) {
						if err = flow.Sleep(ctx, day); err == nil {
							_, err = flow.Run(ctx, clerk, "Charge it.")
						}
						for next := range strings.SplitSeq(plan, ", ") {
							if name, id, _ := strings.Cut(next, " "); err == nil {
								receipt, err = belay.Do(ctx, flow, s.task(name), order{id}, s.do(name))
							}
						}
						return receipt, err
					}).Agent
				}
				r.in.Prompt = "{}"
				recorded := following("reserve A1, ship A1")
				r.run(recorded, belay.StatusPaused)
				time.Sleep(day)
				r.run(recorded, belay.StatusFailed)
				r.equal("the differences from a run that has failed", r.replay(recorded), "")
				r.run(recorded, belay.StatusSucceeded)
				r.undo()
				r.run(recorded, belay.StatusCancelled)
				ledger := s.String()
				r.equal("the differences, and the ledger", []string{r.replay(following(plan)), s.String()}, []string{want, ledger})
			})
		})
	}
}

func TestReplayRefusesWhatItCannotPlay(t *testing.T) {
	scenario(t, func(r *rig) {
		agent := agentOf(script(done))
		r.run(agent, belay.StatusSucceeded)
		var export bytes.Buffer
		_, err := r.Export(r.Context(), &export)
		r.ok(err)
		_, err = belaytest.Replay(r.Context(), bytes.NewReader(export.Bytes()), "r2", agent)
		r.refused(err, belay.ErrNotFound)
		_, err = belaytest.Replay(r.Context(), bytes.NewReader(export.Bytes()), "r1", &belay.Agent{Name: "other", Models: []model.Model{script(done)}})
		r.misuse(err, `belongs to agent "billing"`)
		_, err = belaytest.Replay(r.Context(), strings.NewReader("no export"), "r1", agent)
		r.equal("whether other text is refused", err != nil, true)
	})
}

// The crash test's worlds make runs with retries, pauses, inner agents, rewinds and undos.
func TestAnAgentThatIsUnchangedNeverPartsFromItsRuns(t *testing.T) {
	t.Parallel()
	for _, stories := range [][]story{nil, stories} {
		for seed := range uint64(30) {
			t.Run(fmt.Sprint(len(stories), " stories ", seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					w := newWorld(t, door{start: (*world).startLoop, stories: stories}, seed)
					first := w.agent()
					w.live(func(store journal.Store, _ int) journal.Store { return belaytest.CrashAfter(store, 9) }, 0)
					for run, err := range w.Runs(w.Context(), belay.RunFilter{}) {
						w.ok(err)
						w.in.RunID = run.RunID
						w.equal("the differences from "+run.RunID, w.replay(map[bool]*belay.Agent{false: first, true: w.agent()}[run.RunID == "second"]), "")
					}
				})
			})
		}
	}
}
