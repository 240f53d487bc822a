package gateway_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/model"
)

func TestAReplayedCallIsNotTakenForAnEqualOneWhoseAnswerNeverArrived(t *testing.T) {
	scenario(t, func(r *rig) {
		service, _ := r.offer("charge", belay.Write)
		r.start(charge, charge, done)
		r.in("1", "Attempt 1.", "charge").gets("<charge>")
		for _, start := range []string{"2", "3"} {
			r.in(start, "Attempt 2.", "charge").finishes(toolKinds[0], service)
		}
		r.equal("charges", service.count(), 1)
	})
}

func TestAnAnswerThatOneAgentGaveUpOnDoesNotGoToAnother(t *testing.T) {
	for name, late := range map[string]reply{"final": say("legal's"), "calls": calls("mail", `{}`)} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				late := late
				r.config.Program = "r1"
				late.gate = make(chan struct{})
				defer close(late.gate)
				ctx, giveUp := context.WithCancel(r.Context())
				r.provider.script = func(n int, _ string) reply {
					if n == 1 {
						giveUp()
					}
					return []reply{charge, late, say("sales'")}[n]
				}
				r.start()
				a := r.agent(prompt, "charge", "mail")
				a.gets("<charge>")
				_, _ = a.reports("rcpt-1").as("Legal").try(ctx, nil)
				<-r.ended
				<-r.ended
				a.as("Sales").gets("sales'")
			})
		})
	}
}

// notes adds a failure to an agent's history, as if the model had said it.
func (a *agent) notes(failure string) *agent {
	a.request.Messages = append(a.request.Messages, model.Message{Role: model.Assistant, Parts: []model.Part{{Text: failure}}})
	return a
}

func TestAPromptThatWasAddedAgainSeveralTimesUnseenIsARetry(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, done)
		a := r.in("1", prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-1").notes("No gateway.").says(prompt).notes("No gateway.").says(prompt).movesTo("2").gets("done")
		r.counts(r.provider.last(), map[string]int{prompt: 1, "No gateway.": 0})
	})
}

func TestAPromptThatWasAddedAgainAfterALostFinalAnswerIsARetry(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, done, charge)
		a := r.in("1", prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-1").as(a.request.Instructions).gets("done")
		a.says(prompt).movesTo("2").gets("done")
	})
}

func TestAPromptThatWasMeantTwiceStaysSoAfterARestart(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(calls("look", `{}`), say("second"), say("asked anew"))
		a := r.in("1", "Next.", "look")
		a.gets("<look>")
		a.reports("seen").notes("seen").says("Next.").as(a.request.Instructions).gets("second")
		a.movesTo("2").gets("second")
	})
}

func TestAnEqualRequestTakesUpTheEarliestExchangeThatIsAdrift(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(say("first"), say("second"), say("third"))
		for _, step := range [][2]string{{"1", "first"}, {"1", "second"}, {"2", "first"}, {"2", "second"}, {"2", "third"}, {"", "third"}, {"", "third"}} {
			r.in(step[0], prompt).gets(step[1])
		}
	})
}

func TestAnEqualRequestTakesUpAnExchangeThatIsInTrouble(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(charge, down, down, down, down, done)
		a := r.in("1", prompt, "charge")
		a.gets("<charge>")
		a.reports("rcpt-1").isRefused("failed")
		r.in("1", prompt, "charge").gets("done")
		r.counts(r.provider.last(), map[string]int{"rcpt-1": 1, note: 0})
	})
}

func TestAnEqualRequestTakesUpAnExchangeWithAWriteOutButNotWithARead(t *testing.T) {
	scenario(t, func(r *rig) {
		declare(r, &belay.Tool{Name: "look", Effect: belay.Read})
		r.start(calls("look", `{}`), charge)
		r.in("1", prompt, "charge", "look").gets("<look>")
		r.in("1", prompt, "charge", "look").gets("<charge>")
		r.in("1", prompt, "charge", "look").isRefused("may or may not have run")
	})
}

// chatRig returns a rig, and a way to send it a Chat Completions request with more fields.
func chatRig(t *testing.T) (r *rig, send func(fields string) string) {
	t.Parallel()
	r = newRig(t, formats[0], false)
	return r, func(fields string) string {
		_, reply := r.post(r.Context(), "/v1/chat/completions", `{"messages":[{"role":"user","content":"Go."}],`+fields+`}`)
		return reply
	}
}

func TestAForcedCallThatIsNeverEchoedIsSampledAgain(t *testing.T) {
	r, send := chatRig(t)
	r.config.Program = "r1"
	r.start(charge)
	for range 2 {
		r.counts(send(`"model":"m","tool_choice":"required","tools":[{"type":"function","function":{"name":"charge"}}]`), map[string]int{`"charge"`: 1})
	}
	r.equal("requests", r.provider.count(), 2)
}

func TestOnlySettingsThatShapeTheAnswerMakeRequestsDiffer(t *testing.T) {
	r, send := chatRig(t)
	r.start()
	for _, fields := range []string{`"model":"m"`, `"model":"m","metadata":{"trace":"2"}`, `"stream":true,"model":"m"`, `"model":"m","max_tokens":null`} {
		send(fields)
	}
	r.equal("equal requests", r.provider.count(), 1)
	for _, fields := range []string{`"model":"n"`, `"model":"m","max_tokens":5`, `"model":"m","response_format":{"type":"json_object"}`, `"model":"m","tool_choice":"none"`} {
		send(fields)
	}
	r.equal("all requests", r.provider.count(), 5)
}

func TestAFinalAnswerThatIsEmptyOrCutOffIsNotReplayed(t *testing.T) {
	for name, first := range map[string]string{"empty": " ", "cut off": "The first half"} {
		t.Run(name, func(t *testing.T) {
			r, send := chatRig(t)
			cutting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				answer := httptest.NewRecorder()
				r.provider.ServeHTTP(answer, req)
				body := answer.Body.String()
				if strings.Contains(body, "half") {
					body = strings.Replace(body, `"stop"`, `"length"`, 1)
				}
				_, _ = io.WriteString(w, body)
			}))
			t.Cleanup(cutting.Close)
			r.config.OpenAIBaseURL = cutting.URL + "/v1"
			r.start(say(first), done, say("asked a third time"))
			for _, want := range []string{first, "done", "done"} {
				r.equal("the answer", gjson.Get(send(`"model":"m"`), "choices.0.message.content").Str, want)
			}
		})
	}
}

func TestAnAnswerIsNotTakenForANoteOfFailureBecauseAnotherAgentFailedThere(t *testing.T) {
	scenario(t, func(r *rig) {
		r.start(say("first"), down, down, down, down, say("second"))
		a := r.in("1", "Next.")
		a.gets("first")
		r.in("1", "Next.").as("Sales").isRefused("failed")
		a.says("Next.").gets("second")
		r.counts(r.provider.last(), map[string]int{"Next.": 2, "first": 1})
	})
}
