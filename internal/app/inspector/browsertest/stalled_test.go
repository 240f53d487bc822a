package browsertest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// These tests take each next step that the page gives, and check that belay show gives the same.

// wantAdvice returns the command of the next step that the page gives for a run, if it has one.
func (s *site) wantAdvice(b *tab, runID string, texts ...string) []string {
	s.Helper()
	b.sees(".next", texts...)
	shown := strings.Join(strings.Fields(s.belay(0, "show", runID)), " ")
	why := b.text(".next strong")
	for _, said := range []string{why, strings.TrimPrefix(b.text(".next"), why)} {
		if !strings.Contains(shown, strings.TrimSpace(said)) {
			s.Errorf("the page says %q, but belay show says:\n%s", said, shown)
		}
	}
	return strings.Fields(strings.TrimPrefix(b.text(".next .command"), "belay"))
}

// slowService answers once it is let go, and counts the requests that it gets.
func slowService(t *testing.T) (url string, requests *atomic.Int32, letGo func()) {
	gone, requests := make(chan struct{}), new(atomic.Int32)
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		<-gone
		fmt.Fprint(w, "ok")
	}))
	letGo = sync.OnceFunc(func() { close(gone) })
	t.Cleanup(slow.Close)
	t.Cleanup(letGo)
	return slow.URL, requests, letGo
}

// askGateway sends the opening request of a program that has its own tool to pay with.
func (s *site) askGateway(b *tab, runID string) string {
	return b.eval(`fetch(%s, {method: "POST", headers: {"Content-Type": "application/json"}, body: %s}).then((r) => r.text())`, "runs/"+runID+"/v1/chat/completions",
		`{"model": "scripted", "stream": true, "messages": [{"role": "user", "content": "Pay invoice INV-4711."}],
		"tools": [{"type": "function", "function": {"name": "pay", "parameters": {"type": "object"}}}]}`)
}

func TestAGatewayRunWhoseAgentDiedAfterAPaymentIsSettledAndGoesOn(t *testing.T) {
	s := newSite(t, &site{})
	b := open(t, s.url+"/#/inbox")
	if handed := s.askGateway(b, "job"); !strings.Contains(handed, `"pay"`) {
		t.Fatalf("the agent got %s", handed)
	}
	if inbox := s.api("inbox", nil); strings.Contains(inbox, "job") {
		t.Errorf("an agent that has just been handed a call is taken for dead: %s", inbox)
	}

	s.age("job")
	b.sees(".decision", "pay may or may not have run", "12345678901234567890123", "billing", "Pay invoice INV-4711.")
	s.wantAdvice(b, "job", "has sent nothing since", "start its agent again with the same run id")
	if shown := s.belay(0, "show", "job"); !strings.Contains(shown, "belay resolve job 1.0 --done") {
		t.Errorf("belay show says:\n%s", shown)
	}
	b.click(".decision a", "job")
	b.sees(status, "running")
	b.sees(".decision", "may have died")
	b.looks("silent")
	b.click("button", "It ran")
	b.press("paid as pay_7")
	b.click("button", "Record as done")
	b.sees(".advice", "start its agent again")
	b.visit("#/inbox")
	b.sees(".decision", "goes no further by itself", "start its agent again")

	if again := s.askGateway(b, "job"); !strings.Contains(again, "The tool said: paid as pay_7") || strings.Contains(again, `"pay"`) {
		t.Errorf("the agent's next start got %s", again)
	}
	b.sees("main", "Nothing waits for a person")
}

func TestAKilledRunThatNoServerContinuesIsInTheInbox(t *testing.T) {
	s := newSite(t, &site{})
	ledger, looks, letGo := slowService(t)
	s.configure("other.yaml", "payroll", "look: {effect: read, timeout: 10m, description: Look., parameters: {type: object}, routes: [{http: {url: "+ledger+"}}]}")
	payroll := s.command("run", "-f", "other.yaml", "--run-id", "march", "Pay the salaries of March.")
	if err := payroll.Start(); err != nil {
		t.Fatal(err)
	}
	kill := sync.OnceFunc(func() { _ = payroll.Process.Kill(); _ = payroll.Wait() })
	defer kill()
	b := open(t, s.url+"/#/runs/march")
	b.until("the calls", func() bool { return looks.Load() == 1 })
	b.sees(`[data-key="1.0"]`, "succeeded")
	if run := s.api("runs/march", nil); !strings.Contains(run, `"action":"wait"`) {
		t.Errorf("a run that is being worked on has the advice %s", run)
	}

	kill()
	letGo()
	b.sees(".advice", "No process is working on it") // No event tells the page so.
	b.looks("killed")
	b.visit("#/inbox")
	b.sees(".decision", "march", "payroll", "salaries of March")
	b.looks("inbox-stalled")
	s.belay(0, append(s.wantAdvice(b, "march", `configuration of the agent "payroll"`), "-f", "other.yaml")...)
	b.sees("main", "Nothing waits for a person")
	s.wantCharges(1)
}

func TestAnApprovalBesideACallInFlightIsInTheInbox(t *testing.T) {
	ledger, _, letGo := slowService(t)
	s := newSite(t, &site{policy: "approve: true\n  wire: {description: Wire., timeout: 10m, parameters: {type: object}, routes: [{http: {url: " + ledger + "}}]}"})
	s.start("r")
	b := open(t, s.url+"/#/inbox")
	b.sees(".decision", "charge needs approval")
	b.sees("#inbox-count", "1")
	if inbox := s.api("inbox", nil); !strings.Contains(inbox, `"status":"running"`) {
		t.Errorf("the inbox has %s", inbox)
	}
	b.click("button", "Approve")
	b.click("button", "Approve the call")
	b.sees("main", "Nothing waits for a person")
	letGo()
	b.visit("#/runs/r")
	b.sees(status, "succeeded")
	s.wantCharges(1)
}

func TestARunThatIsOutOfTriesIsGrantedOne(t *testing.T) {
	s := newSite(t, &site{more: "limits: {tries: 1}"})
	s.modelLocked.Store(true)
	s.start("r")
	b, late := open(t, s.url+"/#/runs/r"), open(t, s.url+"/#/inbox")
	command := s.wantAdvice(b, "r", "Its tries are used up", "belay resume r --force")
	b.looks("out-of-tries")
	late.click("button", "Grant another try")

	b.click("button", "Grant another try")
	b.click("button", "Start a new try")
	b.sees(".row.mark", "New try")
	b.sees(".summary", "Try\n2")
	b.sees(status, "failed")
	late.click("button", "Start a new try")
	late.sees(".problem", "No try was started", "by inspector 127.0.0.1")

	s.modelLocked.Store(false)
	s.belay(0, command...)
	b.sees(status, "succeeded")
	b.sees(".summary", "Try\n3")
	s.wantCharges(1)
}

func TestAGatewayRunThatIsOutOfTriesIsGrantedOne(t *testing.T) {
	s := newSite(t, &site{more: "limits: {tries: 1}"})
	// The program notes each of its starts, and fails.
	start := func() string {
		return s.belay(1, "exec", "--run-id", "job", "--", "/bin/sh", "-c", "echo at work; exit 1")
	}
	wantStart := func(want bool) {
		t.Helper()
		if said := start(); strings.Contains(said, "at work\n") != want {
			t.Fatalf("want a start: %v, but got:\n%s", want, said)
		}
	}
	wantStart(true)
	wantStart(false)
	b := open(t, s.url+"/#/inbox")
	s.belay(0, s.wantAdvice(b, "job", "Its tries are used up", "and then start its agent again")...)
	b.sees(".next", "To continue, start its agent again")
	wantStart(true)

	b.click("button", "Grant another try")
	b.click("button", "Grant the try")
	b.sees("#news", "Now start its agent again")
	wantStart(true)
	wantStart(false)
}

func TestARunThatHasGoneLeavesNothingOnThePage(t *testing.T) {
	s := newSite(t, &site{})
	b := open(t, s.url)
	for runID, command := range map[string][]string{"pruned": {"prune", "--older-than", "0"}, "forgotten": {"forget", "forgotten"}} {
		s.start(runID)
		b.visit("#/runs/" + runID)
		b.sees(".summary", "Charge invoice 17.", "rcpt-1")
		s.belay(0, command...)
		b.sees(".empty", "has been "+runID)
		b.lacks("main", "invoice")
		b.reload()
		b.sees(".empty", "has been "+runID)
		b.looks(runID)
		b.visit("#/runs?search=invoice")
		b.sees("main", "No runs match")
	}
}

func TestARunWhoseKeyTheServerLacksIsNotTakenForDamaged(t *testing.T) {
	older, newer := strings.Repeat("0a1b2c3d", 8), strings.Repeat("4e5f6a7b", 8)
	s := newSite(t, &site{policy: "approve: true", more: "seal: {keys: [" + newer + "]}"})
	for _, run := range [][2]string{{"old", older + ", " + newer}, {"new", newer + ", " + older}} {
		s.configure("other.yaml", "payroll", "\nseal: {keys: ["+run[1]+"]}")
		s.belay(3, "run", "-f", "other.yaml", "--run-id", run[0], "Charge invoice 17.")
	}
	b := open(t, s.url+"/#/inbox")
	b.sees(".decision", "charge needs approval", "lacks the run’s key")
	b.lacks("main", "Cancel")
}
