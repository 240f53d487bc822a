package test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/model"
)

// wellFormed fails unless a strict provider would accept every history that the
// model was sent.
func (r *rig) wellFormed(m *belaytest.Model) {
	r.Helper()
	for _, req := range m.Requests() {
		var waiting []model.Call
		for i, message := range req.Messages {
			answered := len(waiting) == 0 && message.Role != model.ToolResults || len(waiting) == len(message.Parts)
			for j, c := range waiting {
				result := message.Parts[min(j, len(message.Parts)-1)].Result
				answered = answered && result != nil && result.CallID == c.ID && c.ID != "" && c.Arguments[0] == '{' && json.Valid([]byte(c.Arguments))
			}
			waiting = model.Calls(message.Parts)
			if !answered || len(message.Parts) == 0 || i == 0 && message.Role != model.User || i == len(req.Messages)-1 && len(waiting) > 0 {
				r.Fatalf("message %d is malformed in:\n%s", i, belaytest.Transcript(req))
			}
		}
	}
}

type payment struct {
	Amount int64  `json:"amount"`
	Note   string `json:"note,omitempty"`
}

func TestBadCallsNeverReachTheTool(t *testing.T) {
	cut := call("charge", args{"amount": 1})
	cut.Finish = model.Truncated
	flood := belaytest.Reply{}
	for range 257 {
		flood = flood.And("charge", args{"amount": 1})
	}
	for want, answer := range map[string]belaytest.Reply{
		"ends too early":            call("charge", `{"amount": 1`),
		"more text follows":         call("charge", `{"amount": 1}{"amount": 2}`),
		"appears twice":             call("charge", `{"amount": 1, "amount": 100}`),
		"must be a JSON object":     call("charge", `[1]`),
		"'/amount': got string":     call("charge", args{"amount": "ten"}),
		"missing property 'amount'": call("charge", ""),
		"'AMOUNT' not allowed":      call("charge", args{"amount": 1, "AMOUNT": 100}),
		"cannot unmarshal":          call("charge", `{"amount": 99999999999999999999}`),
		"exponent":                  call("charge", `{"amount": 1e999999999}`),
		"limit of 64 levels":        call("charge", `{"note":`+strings.Repeat("[", 1e6)),
		"limit of 4 MiB":            call("charge", args{"amount": 1, "note": strings.Repeat("x", 4<<20)}),
		"the tools are: charge":     call("charge card!", args{"amount": 1}),
		"output limit":              cut,
		"it was empty":              say(" "),
		"at most 256":               flood,
		"malformed call":            {Err: &failure.Error{Class: failure.InvalidRequest, BadOutput: true, Message: "malformed call"}},
	} {
		t.Run(want, func(t *testing.T) {
			scenario(t, func(r *rig) {
				var paid []payment
				pay := belay.NewTool("charge", "", belay.Write, func(_ context.Context, in payment) (string, error) {
					paid = append(paid, in)
					return "ok", nil
				})
				m := script(answer, call("charge", `{"amount": 9007199254740993}`), done)
				r.equal("corrections", r.run(agentOf(m, pay), belay.StatusSucceeded).Corrections, 1)
				r.equal("payments", paid, []payment{{Amount: 9007199254740993}})
				r.contains(lastSeen(m), want, "Work out why")
				r.wellFormed(m)
			})
		})
	}
}

func TestACorrectionSaysWhatWasTriedAndDoesNotPileUp(t *testing.T) {
	scenario(t, func(r *rig) {
		wrong := call("query", args{"column": "revenue"})
		m := turns(wrong, wrong, done)
		tool := with(replying(invalid).tool("query", belay.Read), func(t *belay.Tool) {
			t.Parameters = []byte(`{"properties":{"column":{"type":"string"},"limit":{"type":"integer"}},"required":["column"]}`)
		})
		r.run(agentOf(m, tool), belay.StatusSucceeded)
		first, last := belaytest.Transcript(m.Requests()[1]), lastSeen(m)
		r.contains(first, "unknown column revenue", "Work out why, and answer with a corrected call")
		r.lacks(first, "already rejected", "You sent", "Expected")
		r.contains(last, "already rejected", "the same as for the earlier call")
		r.equal("copies of the error", strings.Count(last, "unknown column"), 1)

		r.in.RunID = "malformed"
		m = turns(call("query", `{"column": revenue}`), done)
		r.run(agentOf(m, tool), belay.StatusSucceeded)
		r.contains(lastSeen(m), `You sent: {"column": revenue}`, "Expected: {column: string, limit?: integer}")

		r.in.RunID = "off"
		agent := agentOf(m, tool)
		agent.Reflect = belay.ReflectOff
		r.run(agent, belay.StatusSucceeded)
		r.lacks(lastSeen(m), "Work out why", "You sent", "Expected")
	})
}

func TestErrorsAndResultsAreCut(t *testing.T) {
	scenario(t, func(r *rig) {
		trace := errors.New("Traceback:\n" + strings.Repeat("  in step()\n", 4000) + "ValueError: no column")
		m := looks(2)
		r.run(agentOf(m, replying(belay.Fail(trace), strings.Repeat("é", 1<<20)).tool("look", belay.Read)), belay.StatusSucceeded)
		history := m.Requests()[2].Messages
		failed, large := history[2].Parts[0].Result.Text, history[4].Parts[0].Result.Text
		r.contains(failed, "Traceback", "cut from", "ValueError: no column")
		r.contains(large, "cut from 2097152 bytes")
		if len(failed) > 1200 || len(large) > 256<<10 {
			r.Errorf("the model saw %d bytes of the error and %d of the result", len(failed), len(large))
		}
	})
}

func TestADiagnosisIsAStepOfItsOwn(t *testing.T) {
	scenario(t, func(r *rig) {
		m := belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply {
			switch seen := belaytest.Transcript(req); {
			case strings.Contains(seen, "rows"):
				return done
			case strings.Contains(seen, "is called arr"):
				return call("query", args{"column": "arr"})
			}
			return call("query", args{"column": "revenue"})
		})
		critic, query := script(say("The column is called arr.").And("query", args{})).Named("critic"), replying(invalid, "rows")
		agent := agentOf(m, query.tool("query", belay.Read))
		agent.Reflect, agent.ReflectModels = belay.ReflectStep, []model.Model{critic}
		r.crashAt(5, agent)
		r.run(agent, belay.StatusSucceeded)
		r.equal("queries", query.calls, []args{{"column": "revenue"}, {"column": "arr"}})
		r.equal("diagnoses, whether calls were forbidden", []any{len(critic.Requests()), critic.Requests()[0].NoCalls}, []any{1, true})

		r.in.RunID = "with the critic down"
		m, critic = turns(call("look", `{"page": one}`), done), script(belaytest.RateLimit(time.Hour)).Named("busy")
		agent = agentOf(m, new(service).tool("look", belay.Read))
		agent.Reflect, agent.ReflectModels = belay.ReflectStep, []model.Model{critic}
		r.run(agent, belay.StatusSucceeded)
		r.contains(lastSeen(critic), "Call no tool now", `You sent: {"page": one}`)
		r.lacks(lastSeen(critic), "answer with a corrected call")
		r.contains(lastSeen(m), "Work out why")
	})
}

func TestOverflowHalvesTheHistoryAndKeepsWrites(t *testing.T) {
	scenario(t, func(r *rig) {
		answers := []belaytest.Reply{charge, call("nope", args{}), call("small", args{})}
		for n := range 8 {
			answers = append(answers, call("look", args{"page": n}))
		}
		var sizes []int
		m := belaytest.ScriptFunc(func(req *model.Request) belaytest.Reply {
			if sizes = append(sizes, len(belaytest.Transcript(req))); sizes[len(sizes)-1] > 20_000 {
				return belaytest.Failure(failure.ContextOverflow)
			}
			next := append(answers, done)[0]
			answers = answers[min(1, len(answers)):]
			return next
		})
		pages := &service{reply: func(_ context.Context, n int, _ args) (string, error) {
			return strings.Repeat(fmt.Sprint("page ", n, " "), 900), nil
		}}
		agent := agentOf(m, new(service).tool("charge", belay.Write), pages.tool("look", belay.Read), replying("a small fact").tool("small", belay.Read))
		r.crashAt(27, agent)
		before := lastSeen(m)
		answers = nil
		r.run(agent, belay.StatusSucceeded)

		r.equal("the history after a crash", lastSeen(m), before)
		r.contains(before, "Charge invoice 17.", "rcpt-1", "a small fact", "page 7")
		r.lacks(before, "nope", "page 1 ")
		for i, size := range sizes[:len(sizes)-1] {
			if size > 20_000 && sizes[i+1] > size/2 {
				r.Errorf("a request of %d bytes followed one of %d", sizes[i+1], size)
			}
		}
		r.wellFormed(m)
	})
}

func TestOverflowEndsAfterAFixedNumberOfEverSmallerRequests(t *testing.T) {
	scenario(t, func(r *rig) {
		m := script(look, belaytest.Failure(failure.ContextOverflow))
		r.contains(r.run(agentOf(m, replying(strings.Repeat("x", 100_000)).tool("look", belay.Read)), belay.StatusFailed).Reason, "larger context")
		requests := m.Requests()[1:]
		r.equal("requests", len(requests), 4)
		for i, req := range requests[1:] {
			if now, was := len(belaytest.Transcript(req)), len(belaytest.Transcript(requests[i])); now > was/2+50 {
				r.Errorf("a request of %d bytes followed one of %d", now, was)
			}
		}
	})
}

func TestALessonIsOfferedInALaterRunWithoutItsValues(t *testing.T) {
	scenario(t, func(r *rig) {
		tool := belay.NewTool("book", "", belay.Read, func(_ context.Context, in args) (string, error) {
			if !strings.Contains(in["day"].(string), "-") {
				return "", belay.Correct(fmt.Errorf("bad date %q for %s", in["day"], strings.ToUpper(in["guest"].(string))))
			}
			return "booked", nil
		})
		run := func(id, name, guest, day string) string {
			m := turns(call("book", args{"guest": guest, "day": day}), call("book", args{"guest": guest, "day": "2031-03-04"}), done)
			agent := agentOf(m, tool)
			r.in.RunID, agent.Name, agent.Lessons = id, name, id != "off"
			r.run(agent, belay.StatusSucceeded)
			return belaytest.Transcript(m.Requests()[1])
		}
		r.lacks(run("off", "hotel", "Ada", "3/4/31")+run("first", "hotel", "Grace Hopper", "3/4/31")+run("other", "spa", "Ada", "3/4/31"), "earlier run")
		r.contains(run("later", "hotel", "Edsger", "12/25/31"), `earlier run: give "day" as text of the form 9999-99-99`)

		lessons, err := r.Lessons(r.Context(), "hotel")
		r.ok(err)
		r.equal("lessons, error", []any{len(lessons), lessons[0].Error}, []any{1, `bad date "…" for …`})
		r.lacks(strings.ToLower(lessons[0].Change), "edsger", "2031")
		r.ok(r.DeleteLesson(r.Context(), lessons[0].ID))
		r.misuse(r.DeleteLesson(r.Context(), lessons[0].ID), "no lesson")
		r.lacks(run("forgotten", "hotel", "Ada", "3/4/31"), "earlier run")
	})
}

func TestLessonsAreBounded(t *testing.T) {
	scenario(t, func(r *rig) {
		for n := range 105 {
			r.in.RunID = fmt.Sprint(n)
			agent := agentOf(looks(2), replying(belay.Correct(errors.New(strings.Repeat("z", n+1))), "ok").tool("look", belay.Read))
			agent.Lessons = true
			r.run(agent, belay.StatusSucceeded)
		}
		lessons, err := r.Lessons(r.Context(), "")
		r.ok(err)
		r.equal("lessons, the oldest", []any{len(lessons), lessons[len(lessons)-1].Error}, []any{100, "zzzzzz"})
	})
}

func TestEachApprovalBelongsToOneCall(t *testing.T) {
	scenario(t, func(r *rig) {
		amounts := func(ns ...int) (answer belaytest.Reply) {
			for _, n := range ns {
				answer = answer.And("charge", args{"amount": n})
			}
			return answer
		}
		m, pay := turns(amounts(500, 5, 900), amounts(500), done), new(service)
		agent := agentOf(m, with(pay.tool("charge", belay.Write), func(t *belay.Tool) {
			t.NeedsApproval = func(_ context.Context, arguments json.RawMessage) bool {
				return strings.Contains(string(arguments), "00")
			}
		}))
		r.equal("pending, charges", []int{len(r.run(agent, belay.StatusPaused).Pending), pay.count()}, []int{2, 1})
		time.Sleep(6 * 7 * 24 * time.Hour)
		r.restart()
		r.ok(r.Approve(r.Context(), "r1", "1.2"))
		r.misuse(r.Deny(r.Context(), "r1", "1.2", ""), "not pending")
		r.misuse(r.ResolveDone(r.Context(), "r1", "1.0", ""), "approve or deny")
		r.pending(agentOf(m, pay.tool("charge", belay.Write)), belay.PendingApproval) // No edit answers for the person.
		r.ok(r.Deny(r.Context(), "r1", "1.0", "too much"))
		r.equal("the step that asks again", r.pending(agent, belay.PendingApproval).Step, "2.0")
		r.equal("charges", pay.calls, []args{{"amount": json.Number("5")}, {"amount": json.Number("900")}})
		r.contains(lastSeen(m), "denied", "too much")
	})
}

func forbid(word string, as func(error) error) []belay.Guardrail {
	return []belay.Guardrail{func(_ context.Context, text string) error {
		if strings.Contains(text, word) {
			return as(errors.New("not that word"))
		}
		return nil
	}}
}

func TestAFailedGuardrailIsACorrection(t *testing.T) {
	scenario(t, func(r *rig) {
		m, pay := turns(call("charge", args{"to": "evil"}), charge, say("done, evil"), say("all done")), new(service)
		agent := agentOf(m, with(pay.tool("charge", belay.Write), func(t *belay.Tool) { t.Guardrails = forbid("evil", belay.Correct) }))
		agent.OutputGuardrails = forbid("evil", belay.Correct)
		var shown strings.Builder
		for e, err := range r.Stream(r.Context(), agent, r.in) {
			r.ok(err)
			if shown.WriteString(e.Text); e.Step != nil && e.Step.Kind == "model" {
				shown.WriteString(e.Step.Text)
			}
		}
		r.equal("text shown, charges, corrections", []any{shown.String(), pay.count(), r.show().Corrections}, []any{"all done", 1, 2})
	})
}

func TestATripwireStopsTheRunAndTheCallsBesideIt(t *testing.T) {
	scenario(t, func(r *rig) {
		m, pay := turns(charge.And("charge", args{"to": "evil"}), done), new(service)
		agent := agentOf(m, with(pay.tool("charge", belay.Write), func(t *belay.Tool) { t.Guardrails = forbid("evil", belay.Stop) }))
		r.contains(r.run(agent, belay.StatusFailed).Reason, "not that word")
		r.run(agent, belay.StatusSucceeded)
		r.equal("charges", pay.count(), 0)

		r.in.RunID, agent.InputGuardrails = "prompt", forbid("invoice", belay.Correct)
		r.contains(r.run(agent, belay.StatusFailed).Reason, "rejected the prompt")
		r.equal("requests", len(m.Requests()), 2)
	})
}

func TestAToolCanStopTheRun(t *testing.T) {
	for effect, calls := range map[belay.Effect]int{belay.Read: 2, belay.Write: 1} {
		t.Run(string(effect), func(t *testing.T) {
			scenario(t, func(r *rig) {
				m, s := turns(look, done), replying(belay.Stop(errors.New("account frozen")), "ok")
				agent := agentOf(m, s.tool("look", effect))
				result := r.run(agent, belay.StatusFailed)
				r.contains(result.Reason, "account frozen")
				r.equal("requests, unrecovered", []int{len(m.Requests()), len(result.Unrecovered)}, []int{1, 1})
				r.run(agent, belay.StatusSucceeded)
				r.equal("calls", s.count(), calls)
			})
		})
	}
}

func TestTypedOutputIsValidated(t *testing.T) {
	scenario(t, func(r *rig) {
		m := turns(say("Ten."), say(`{"amount":"ten"}`), say("```json\n{\"amount\": 9007199254740993}\n```"))
		agent := agentOf(m)
		agent.Output = belay.SchemaOf[payment]()
		var got payment
		r.ok(r.run(agent, belay.StatusSucceeded).Decode(&got))
		r.equal("output", got, payment{Amount: 9007199254740993})
		r.contains(m.Requests()[0].Instructions, `"amount"`)
	})
}

// impatient is a model with an idle timeout of two minutes.
type impatient struct{ model.Model }

func (m impatient) Info() model.Info {
	info := m.Model.Info()
	info.Limits.IdleTimeout = 2 * time.Minute
	return info
}

func TestABrokenStreamIsResetAndRunsNothing(t *testing.T) {
	for rule, broken := range map[string]belaytest.Reply{
		"scripted": {Text: "Half an", Calls: charge.Calls, Err: down.Err},
		"idle":     {Text: "Half an", Hang: true},
	} {
		t.Run(rule, func(t *testing.T) {
			scenario(t, func(r *rig) {
				pay := new(service)
				agent := agentOf(impatient{script(broken)}, pay.tool("charge", belay.Write))
				agent.Models, agent.Retry.Attempts = append(agent.Models, script(say("A whole answer")).Named("second")), 1
				var seen strings.Builder
				for e, err := range r.Stream(r.Context(), agent, r.in) {
					r.ok(err)
					switch e.Kind {
					case belay.EventText:
						seen.WriteString(e.Text)
						time.Sleep(3 * time.Minute) // A slow reader trips no idle timer.
					case belay.EventAttempt:
						seen.WriteString("<" + e.Attempt.Rule + ">")
					case belay.EventReset, belay.EventResult:
						seen.WriteString("<" + string(e.Kind) + ">")
					}
				}
				r.equal("events, charges", []any{seen.String(), pay.count()}, []any{"Half an<reset><" + rule + ">A whole answer<result>", 0})
				r.lacks(r.stored(), "Half")
			})
		})
	}
}

func TestLeavingAStreamInterruptsTheRun(t *testing.T) {
	scenario(t, func(r *rig) {
		pay := taking(time.Second)
		agent := agentOf(turns(charge, done), pay.tool("charge", belay.Write))
		for e := range r.Stream(r.Context(), agent, r.in) {
			if e.Kind == belay.EventStepStarted && e.Step.Tool == "charge" {
				break
			}
		}
		r.equal("mark", r.show().Marks[0].Kind, belay.MarkInterrupted)
		r.run(agent, belay.StatusSucceeded)
		r.equal("charges", pay.count(), 1)
	})
}
