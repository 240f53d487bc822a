package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestAPipeGetsExactlyTheAnswer(t *testing.T) {
	t.Parallel()
	pay := newService(t)
	model := newModel(t, reply{text: "One moment.", tool: "charge", arguments: "{}"}, reply{text: "half", cut: true}, reply{text: "a\x1b[31mb"})
	f := configured(t, model, pay.tool(""))
	p := f.piped("\uFEFFCharge it.\n", 0, "run", "--run-id", "r", "-")
	wantExactly(t, p.out, "a\x1b[31mb\n")
	wantInOrder(t, p.err, "run r\n", "charge", "rcpt-1", "transient", "retry")
	wantAbsent(t, p.err, "\x1b")

	p = f.belay(0, "run", "--run-id", "r", "--quiet", "Charge it.")
	wantExactly(t, p.out.String()+p.err.String(), "a\x1b[31mb\n")
	wantAbsent(t, f.belay(0, "show", "r").out, "\x1b")
	pay.wantCharges(t, 1)
}

func TestStreamedTextIsNeverJoined(t *testing.T) {
	t.Parallel()
	model := newModel(t, reply{text: "One moment.", tool: "charge", arguments: "{}"}, reply{text: "half", cut: true}, done)
	p := configured(t, model, newService(t).tool("")).belay(0, "run", "--stream", "-q", "Charge it.")
	wantExactly(t, p.out, "One moment.\nhalf\ndone\n")
	wantInOrder(t, p.err, "withdrawn")
}

func TestARejectedAnswerIsNotSaidToHaveBrokenOff(t *testing.T) {
	t.Parallel()
	model := newModel(t, reply{text: "I will."}, reply{tool: "charge", arguments: "{}"}, done)
	p := configured(t, model, newService(t).tool("must_call: true")).belay(0, "run", "--stream", "-q", "Charge it.")
	wantExactly(t, p.out, "I will.\ndone\n")
	wantInOrder(t, p.err, "withdrawn")
	wantAbsent(t, p.err, "broke")
}

func TestJSONIsOneObjectWithEveryList(t *testing.T) {
	t.Parallel()
	f := configured(t, newModel(t, done), "")
	for _, args := range [][]string{{"run", "--run-id", "r", "Hi."}, {"resume", "r"}, {"show", "r"}} {
		var got map[string]any
		if err := json.Unmarshal([]byte(f.belay(0, append(args, "--json")...).out.String()), &got); err != nil {
			t.Fatal(err)
		}
		wantExactly(t, []any{got["run_id"], got["status"], got["output"], got["reason"], got["degraded"], got["unrecovered"], got["pending"]}, "[r succeeded done  [] [] []]")
	}
}

func TestAKilledWriteIsNotSentAgain(t *testing.T) {
	t.Parallel()
	pay, model := newSlowService(t), newModel(t, charge, done)
	f := configured(t, model, pay.tool(""))
	p := f.prepare("run", "--quiet", "Charge it.").start()
	pay.awaitCharge(t)
	_ = p.Process.Kill()
	id := regexp.MustCompile(`run-\w+`).FindString(p.exits(-1).err.String())

	wantInOrder(t, f.belay(3, "resume", id).err, "may or may not have run", `{"invoice":"17"}`,
		"belay resolve "+id+" 1.0 --done RESULT", "belay resolve "+id+" 1.0 --not-run", "belay resume "+id)
	wantInOrder(t, f.belay(0, "runs", "--status", "paused").out, id, "paused")
	f.belay(2, "resolve", id, "1.0")
	f.belay(2, "approve", id, "1.0")
	f.piped(`{"receipt":"by-hand"}`, 0, "resolve", id, "1.0", "--done", "-")
	wantExactly(t, f.belay(0, "resume", id).out, "done\n")
	wantInOrder(t, model.lastRequest(), "by-hand")
	wantInOrder(t, f.belay(0, "show", id).out, "1.0", "charge", "crashed", "resolved", "\n2 ", "done")
	pay.wantCharges(t, 1)
}

func TestFailureSaysHowToTryAgain(t *testing.T) {
	t.Parallel()
	denied := reply{status: http.StatusUnauthorized}
	f := configured(t, newModel(t, denied, denied, done), "limits: {tries: 2}")
	p := f.belay(1, "run", "--run-id", "r", "Hi.")
	wantExactly(t, p.out, "")
	wantInOrder(t, p.err, "The run failed", "not now", "belay resume r\n")
	wantInOrder(t, f.belay(1, "resume", "r").err, "belay resume r --force")
	wantExactly(t, f.belay(0, "resume", "r", "--force").out, "done\n")
}

func TestWaitOutlastsPauses(t *testing.T) {
	t.Parallel()
	pay := newService(t)
	model := newModel(t, reply{status: http.StatusTooManyRequests, retryAfter: "1"}, charge, done)
	f := newFolder(t)
	f.write("belay.yaml", fmt.Sprintf("models: [{provider: openai, model: m, base_url: %q}]\nretry: {max_wait: 0}\n%s", model.url, pay.tool("approve: true")))
	p := f.prepare("run", "--run-id", "r", "--wait", "Charge it.").start()
	p.err.await(t, "belay approve r 1.0")
	pay.wantCharges(t, 0)
	f.belay(0, "approve", "r", "1.0")
	wantExactly(t, p.exits(0).out, "done\n")
	wantInOrder(t, p.err, "must wait until")
	pay.wantCharges(t, 1)
}

func TestCancelEndsAWaitingRun(t *testing.T) {
	t.Parallel()
	pay := newService(t)
	f := configured(t, newModel(t, charge), pay.tool("approve: true"))
	p := f.prepare("run", "--run-id", "r", "--wait", "Charge it.").start()
	p.err.await(t, "Waiting")
	f.belay(0, "cancel", "r")
	wantInOrder(t, p.exits(1).err, "cancelled")
	pay.wantCharges(t, 0)
}

func TestStoreCommandsNeedNoKeysAndStillMask(t *testing.T) {
	t.Parallel()
	model := newModel(t, charge, done)
	f := newFolder(t)
	f.write("belay.yaml", fmt.Sprintf("secrets: [PIN]\nmodels: [{provider: openai, model: m, base_url: %q, api_key: '${KEY}'}]\n%s", model.url, newService(t).tool("approve: true")))
	f.env = []string{"KEY=a-long-api-key"}
	f.belay(3, "run", "--run-id", "r", "Charge it.")

	f.env = []string{"PIN=90817263"}
	wantInOrder(t, f.belay(2, "resume", "r").err, "belay.yaml:2", "KEY")
	f.belay(0, "deny", "r", "1.0", "--reason", "Wrong PIN 90817263.")
	p := newFolder(t).belay(0, "show", "r", "--json", "--store", filepath.Join(f.dir, ".belay", "belay.db"))
	wantInOrder(t, p.out, "Wrong PIN")
	wantAbsent(t, p.out, "90817263")
}

func TestLookingCreatesNothing(t *testing.T) {
	t.Parallel()
	f := configured(t, newModel(t, done), "")
	wantExactly(t, f.belay(0, "runs", "--json").out, "[]\n")
	wantExactly(t, f.belay(0, "lessons", "--json").out, "[]\n")
	f.belay(0, "doctor")
	for _, args := range [][]string{{"show", "r"}, {"resume", "r"}, {"cancel", "r"}, {"approve", "r", "1.0"}, {"state", "s"}} {
		wantInOrder(t, f.belay(2, args...).err, "does not exist yet")
	}
	entries, _ := os.ReadDir(f.dir)
	wantExactly(t, entries, "[- belay.yaml]")
}

func TestPathsAreBesideTheFileOrInTheWorkingDirectory(t *testing.T) {
	t.Parallel()
	home, elsewhere := configured(t, newModel(t, done), "store: file.db"), newFolder(t)
	file := filepath.Join(home.dir, "belay.yaml")
	elsewhere.belay(0, "run", "-f", file, "Hi.")
	elsewhere.belay(0, "run", "-f", file, "--store", "flag.db", "Hi.")
	for _, path := range []string{filepath.Join(home.dir, "file.db"), filepath.Join(elsewhere.dir, "flag.db")} {
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
}

func TestBadUsage(t *testing.T) {
	t.Parallel()
	f := configured(t, newModel(t, done), "")
	f.write("broken.db", strings.Repeat("not a database", 100))
	for line, want := range map[string]string{
		"rnu": "run", "run": "PROMPT", "run two words": "quotes", "run --run-id= x": "empty", "run --nope x": "--nope",
		"run --json --stream x": "--stream", "run -f gone.yaml x": "gone.yaml", "runs --status done": "succeeded",
		"runs --store mysql://:hunter2@localhost": "mysql", "lessons drop": "drop",
	} {
		p := f.belay(2, strings.Fields(line)...)
		wantInOrder(t, p.err, want)
		wantAbsent(t, p.err, "hunter2")
		wantExactly(t, p.out, "")
	}
	wantInOrder(t, f.belay(1, "run", "--store", "broken.db", "Hi.").err, "broken.db")
	wantInOrder(t, newFolder(t).belay(2, "run", "Hi.").err, "belay init")
}

func TestSessionsAndLessons(t *testing.T) {
	t.Parallel()
	model := newModel(t, reply{tool: "charge", arguments: `{}`}, charge, done)
	f := configured(t, model, "lessons: true\nstate: {n: 12345678901234567890}\n"+newService(t).tool("parameters: {required: [invoice]}"))
	f.belay(0, "run", "--session", "s", "Charge it.")
	wantExactly(t, f.belay(0, "state", "s").out, `{"n":12345678901234567890}`+"\n")

	var lessons []struct{ ID, Tool string }
	if err := json.Unmarshal([]byte(f.belay(0, "lessons", "list", "--json").out.String()), &lessons); err != nil || len(lessons) != 1 {
		t.Fatalf("got %v, %v; want one lesson", lessons, err)
	}
	wantInOrder(t, f.belay(0, "lessons").out, lessons[0].ID, "charge")
	f.belay(0, "lessons", "delete", lessons[0].ID)
	f.belay(2, "lessons", "delete", lessons[0].ID)
}

func TestAnInnerAgentPausesAndContinues(t *testing.T) {
	t.Parallel()
	pay := newService(t)
	model := newModel(t, reply{tool: "ask", arguments: `{"prompt":"Charge it."}`}, charge, reply{text: "inner answer"}, done)
	f := configured(t, model, "tools: {ask: {routes: [{agent: clerk}]}}\nagents:\n  clerk:\n    "+pay.tool("approve: true"))
	wantInOrder(t, f.belay(3, "run", "--run-id", "r", "Go.").err, "belay approve r 1.0/1.0")
	f.belay(0, "approve", "r", "1.0/1.0")
	wantExactly(t, f.belay(0, "resume", "r", "--stream").out, "done\n")
	pay.wantCharges(t, 1)
}

func TestTheStarterRunsAndIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.belay(0, "init")
	wantInOrder(t, f.belay(2, "run", "Hi.").err, "OPENAI_API_KEY")
	model := newModel(t, done)
	f.env = []string{"BELAY_BASE_URL=" + model.url}
	wantExactly(t, f.belay(0, "run", "Hi.").out, "done\n")

	f.write("mine.yaml", "name: mine")
	f.belay(2, "init", "-f", "mine.yaml")
	kept, _ := os.ReadFile(filepath.Join(f.dir, "mine.yaml"))
	wantExactly(t, string(kept), "name: mine")
}

func TestClassify(t *testing.T) {
	t.Parallel()
	const responses = `{"id":"a","from":"model","status":429,"headers":{"Retry-After":["2"]},"body":""}` + "\r\n\r\n" +
		`{"status":200,"body":{"state":"later"}}` + "\n"
	f := newFolder(t)
	wantInOrder(t, f.piped(responses, 0, "classify", "--json").out, `{"id":"a","class":"rate_limited","retry_after_ms":2000,"rule":"`, "\n", `"class":"ok"`)
	wantInOrder(t, f.piped(responses+"oops\n", 2, "classify").err, "line 4")
	f.write("belay.yaml", "tools: {t: {error_when: [{path: state, equals: later, class: quota}]}}")
	wantInOrder(t, f.piped(responses, 0, "classify", "--tool", "t").out, "rate_limited", "\nquota", "rule=", "state")
}
