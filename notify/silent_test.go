package notify

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/gateway"
)

// dieInCall leaves a run whose process was killed while its one call was out.
func (w *world) dieInCall(effect belay.Effect, event int) {
	dying, err := belay.New(belay.Config{Store: belaytest.CrashBefore(w.store, event)})
	w.must(err)
	if _, err := dying.Run(w.Context(), charging(effect, nil), belay.Input{RunID: "r", Prompt: "Charge it."}); err == nil {
		w.Fatal("the process has survived")
	}
}

// chargingProvider answers every chat request with a call of charge.
type chargingProvider struct{}

func (chargingProvider) RoundTrip(*http.Request) (*http.Response, error) {
	const answer = `{"choices": [{"finish_reason": "tool_calls", "message": {"role": "assistant",
		"tool_calls": [{"id": "call_1", "type": "function", "function": {"name": "charge", "arguments": "{}"}}]}}]}`
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(answer))}, nil
}

// handOut has a gateway hand a write to an agent, which then says nothing more.
func (w *world) handOut() {
	g, err := gateway.New(gateway.Config{Runtime: w.silent().Runtime, Agent: &belay.Agent{Name: "billing"}, HTTPClient: &http.Client{Transport: chargingProvider{}}})
	w.must(err)
	defer g.Shutdown()
	reply := httptest.NewRecorder()
	g.ServeHTTP(reply, httptest.NewRequestWithContext(w.Context(), http.MethodPost, "/runs/r/v1/chat/completions", strings.NewReader(
		`{"model": "m", "messages": [{"role": "user", "content": "Charge it."}], "tools": [{"type": "function", "function": {"name": "charge"}}]}`)))
	if !strings.Contains(reply.Body.String(), "call_1") {
		w.Fatalf("the agent got %s", reply.Body)
	}
}

func TestAWriteOfARunThatHasGoneSilentIsAnnouncedOnce(t *testing.T) {
	for name, leave := range map[string]func(*world){
		"its process was killed": func(w *world) { w.dieInCall(belay.Write, 4) },
		"its agent has gone":     (*world).handOut,
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				p := w.start()
				leave(w)
				time.Sleep(longestSilence - time.Second)
				w.want(RunPaused, 0, 0)
				time.Sleep(2 * sweepEvery)
				a := w.want(RunPaused, 1, 1)[0].Data.Alerts[0]
				if a.Status != "running" || a.Kind != "unknown" || a.Step != "1.0" || a.Reason != silentReason || len(a.Commands) != 2 {
					w.Errorf("got %+v", a)
				}
				if got := headline(RunPaused, group{1, []alert{a}}); !strings.Contains(got, "gone silent") {
					w.Errorf("its headline is %q", got)
				}
				w.must(p.Cancel(w.Context(), "r"))
				w.must(p.close())
				w.wantOnce()
				w.must(w.silent().ResolveDone(w.Context(), "r", "1.0", "paid"))
			})
		})
	}
}

func TestANewWebhookHearsOfARunThatWentSilentLongAgo(t *testing.T) {
	inBubble(t, func(w *world) {
		w.handOut()
		time.Sleep(24 * time.Hour)
		w.wantOnce()
	})
}

func TestASilentRunWithNoWriteOutRaisesNothingAndIsNotReadForEver(t *testing.T) {
	inBubble(t, func(w *world) {
		w.dieInCall(belay.Read, 3)
		meter := &metered{Store: w.store}
		w.store = meter
		w.start()
		time.Sleep(time.Hour)
		if w.want(RunPaused, 0, 0); meter.runs.Load() > 2 { // Two passes overlap a little.
			w.Errorf("the run was read %d times", meter.runs.Load())
		}
	})
}

func TestASlowWriteOfALiveProcessRaisesNothing(t *testing.T) {
	inBubble(t, func(w *world) {
		agent := charging(belay.Write, nil)
		agent.Tools[0] = belay.NewTool("charge", "", belay.Write, func(context.Context, struct{ Card string }) (string, error) {
			time.Sleep(time.Hour)
			return "paid", nil
		})
		agent.Tools[0].Timeout = 2 * time.Hour
		p := w.start().run(agent, "r", belay.StatusSucceeded)
		time.Sleep(time.Hour)
		w.must(p.close())
		if w.want(RunPaused, 0, 0); len(p.notifier.sender.state.receipts) > 0 {
			w.Error("the receipt has outlived the run")
		}
	})
}

func TestAProgramThatDiesAfterALongSilenceIsAnnounced(t *testing.T) {
	inBubble(t, func(w *world) {
		program, err := w.store.Acquire(w.Context(), engine.ProgramLog("r"))
		w.must(err)
		w.handOut()
		w.start()
		time.Sleep(time.Hour)
		w.want(RunPaused, 0, 0)
		w.must(w.store.Release(w.Context(), program))
		time.Sleep(2 * sweepEvery)
		w.want(RunPaused, 1, 1)
	})
}
