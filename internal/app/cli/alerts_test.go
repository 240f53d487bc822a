//go:build unix

package cli

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

const hookPath = "/services/T000/B000/sesame"

// hook is a webhook. It writes down each request as a line: its id and its body.
type hook struct {
	url string
	*transcript
	// status is its answer; with zero it hangs.
	status atomic.Int32
}

func newHook(t *testing.T, status int32) *hook {
	h := &hook{transcript: newTranscript()}
	h.status.Store(status)
	h.url = listen(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		status := int(h.status.Load())
		fmt.Fprintf(h.transcript, "%s %s\n", r.Header.Get("Webhook-Id"), body)
		if status == 0 {
			<-r.Context().Done()
			return
		}
		http.Error(w, "at "+r.URL.Path, status)
	}) + hookPath
	return h
}

func (h *hook) config() string {
	return fmt.Sprintf("notify: {url: %q, secret: sesame-opens-the-door}\n", h.url)
}

func (h *hook) wantRequests(t *testing.T, want int) []string {
	t.Helper()
	lines := strings.FieldsFunc(h.String(), func(r rune) bool { return r == '\n' })
	if len(lines) != want {
		t.Fatalf("the webhook got %d requests, want %d:\n%s", len(lines), want, h)
	}
	return lines
}

func TestAPausesAlertSurvivesAKillAndIsNotRepeated(t *testing.T) {
	t.Parallel()
	h, s := newHook(t, 0), newService(t)
	f := configured(t, newModel(t, charge, done), s.tool("approve: true")+h.config())
	killed := f.prepare("run", "--run-id", "r1", "--wait", "go").start()
	h.await(t, "run.paused")
	_ = killed.Process.Kill()
	killed.exits(-1)

	h.status.Store(http.StatusOK)
	f.belay(0, "run", "--run-id", "other", "go")
	sent := h.wantRequests(t, 2)
	wantExactly(t, sent[1], sent[0])
	wantInOrder(t, sent[1], "msg_", `"run_id":"r1"`, `"kind":"approval"`, `"belay approve r1 1.0"`)

	wantAbsent(t, f.belay(exitPaused, "resume", "r1").err, "alert")
	f.belay(0, "approve", "r1", "1.0")
	f.belay(0, "resume", "r1")
	h.wantRequests(t, 2)
	s.wantCharges(t, 1)
}

func TestABrokenWebhookIsReportedOnceAndServeDeliversLater(t *testing.T) {
	t.Parallel()
	for _, status := range []int32{0, http.StatusNotFound} {
		h := newHook(t, status)
		f := configured(t, newModel(t, charge), newService(t).tool("approve: true")+h.config())
		stderr := f.belay(exitPaused, "run", "--run-id", "r1", "go").err.String()
		if wantAbsent(t, stderr, "sesame"); strings.Count(stderr, "cannot send alerts") != 1 {
			t.Errorf("the failure was not reported once:\n%s", stderr)
		}
		if status == 0 {
			wantInOrder(t, stderr, "belay approve r1", "did not answer in time")
		}

		before := h.String()
		h.status.Store(http.StatusOK)
		s := f.serve()
		h.await(t, before+"msg_")
		_ = s.Process.Signal(syscall.SIGTERM)
		wantAbsent(t, s.exits(0).err, "alert")
	}
}

func TestExecAlertsWithAFileThatHasNothingElse(t *testing.T) {
	t.Parallel()
	h, f := newHook(t, http.StatusOK), newFolder(t)
	f.write("belay.yaml", h.config())
	f.belay(1, "exec", "--run-id", "job", "--", "false")
	wantInOrder(t, h.wantRequests(t, 1)[0], `"type":"run.failed"`, `"run_id":"job"`, `"commands":["belay show job"]`)
}

func TestDoctorShowsTheAlertsAndSendsNone(t *testing.T) {
	t.Parallel()
	h := newHook(t, http.StatusOK)
	f := configured(t, newModel(t, done), h.config())
	out := f.belay(0, "doctor").out.String() + f.belay(0, "doctor", "--json").out.String()
	wantInOrder(t, out, "Alerts go to 127.0.0.1:", "signed", `"notify"`, "tool.failing (50% of 10 attempts or more in 5m0s)")
	wantAbsent(t, out, "sesame")
	h.wantRequests(t, 0)
}
