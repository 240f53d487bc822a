//go:build unix

package cli

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

// askChargeAfter returns askCharge as a program sends it once it has results for the first calls.
func askChargeAfter(results int) string {
	var history strings.Builder
	for n := range results {
		fmt.Fprintf(&history, `, {"role": "assistant", "tool_calls": [{"id": "c%d", "type": "function", "function": {"name": "charge", "arguments": %q}}]},
			{"role": "tool", "tool_call_id": "c%[1]d", "content": "paid %[1]d"}`, n, invoiceNumber(n))
	}
	return strings.Replace(askCharge, `"Charge it."}`, `"Charge it."}`+history.String(), 1)
}

func invoiceNumber(n int) string { return fmt.Sprintf(`{"invoice":"%d"}`, n) }

func (p *puppet) send(body string) string { return fetch(p.t, p.url+"/v1/chat/completions", body) }

// ends has the program exit with one code, and expects another of exec.
func (p *puppet) ends(program, exec int) *process {
	p.t.Helper()
	fmt.Fprintln(p.stdin, program)
	return p.exits(exec)
}

func TestAProgramThatBypassesBelayIsStartedAgainOnlyWithForce(t *testing.T) {
	t.Parallel()
	f := withProvider(t, newModel(t, done).url)
	wantInOrder(t, f.puppet().exit(0).err, "no model request", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "belay exec --run-id r --force -- sh")
	wantInOrder(t, f.belay(0, "show", "r").out, "succeeded", "no model request")

	// A scheduler's retries must not repeat the work, nor come to think that all is well.
	wantInOrder(t, f.preparePuppet().start().exits(0).err, "not started", "no model request", "--force")
	retry := f.preparePuppet("--strict").start().exits(1)
	wantInOrder(t, retry.err, "not started", "--strict --force")
	wantExactly(t, retry.out, "")
	f.puppet("--strict", "--force").ends(0, 1)

	p := f.puppet("--strict", "--force")
	wantInOrder(t, p.ask(), "200", "done")
	wantExactly(t, p.exit(0).err, "")
	wantExactly(t, f.preparePuppet("--strict", "--force").start().exits(0).out, "done\n")
}

func TestExecWarnsOfABypassOnlyIfTheProgramRan(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	wantInOrder(t, f.puppet().exit(4).err, "no model request", "failed", "To try again")
	wantAbsent(t, f.belay(127, "exec", "--strict", "--run-id", "absent", "no-such-program").err, "no model request")
}

func TestAProgramStopsForItsOwnApprovalsAndResumesManyTimes(t *testing.T) {
	const approvals = 7
	for name, test := range map[string]struct {
		config  string
		overMCP bool
	}{
		"undeclared": {},
		"declared":   {config: "tools: {charge: {effect: write}}\n"},
		"over MCP":   {overMCP: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var script []reply
			for n := range approvals {
				script = append(script, reply{tool: "charge", arguments: invoiceNumber(n)})
			}
			pay, model := newService(t), newModel(t, append(script, done)...)
			if test.overMCP {
				test.config = pay.tool("")
			}
			f := configured(t, model, test.config+"limits: {tries: 1}")
			resume := func(results int) *puppet {
				p := f.puppet("--strict")
				if test.overMCP {
					fetch(t, p.url+"/mcp", `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`)
				}
				if test.overMCP && results > 0 {
					wantInOrder(t, fetch(t, p.url+"/mcp", strings.Replace(callCharge, "17", fmt.Sprint(results-1), 1)), "rcpt-1")
				}
				wantInOrder(t, p.send(askChargeAfter(results)), "200")
				return p
			}
			for n := range approvals {
				waiting := fmt.Sprintf("is paused: the program exited without a result for step %d.0 (charge)", n+1)
				wantInOrder(t, resume(n).ends(0, 3).err, waiting, "settle nothing", "To continue: belay exec --run-id r --strict -- sh")
				if n%3 > 0 {
					continue
				}
				// The scheduler may start it before anyone has approved, and it then exits at once.
				idle := f.puppet().exit(0)
				wantInOrder(t, idle.err, waiting, "To continue")
				wantAbsent(t, idle.err, "no model request")
			}
			wantAbsent(t, resume(approvals).exit(0).err, "paused")
			wantExactly(t, f.preparePuppet("--strict").start().exits(0).out, "done\n")
			wantExactly(t, len(model.requests), fmt.Sprint(approvals+1))
			if test.overMCP {
				pay.wantCharges(t, approvals)
			} else {
				wantInOrder(t, model.lastRequest(), "paid 0", "paid 6")
			}
		})
	}
}

func TestACallStaysAwaitedWhileItsProgramDoesOtherWork(t *testing.T) {
	t.Parallel()
	f := withProvider(t, newModel(t, charge, done).url)
	p := f.puppet()
	p.ask()
	wantInOrder(t, p.exit(0).err, "To continue", "never report", "belay resolve r 1.0 --done RESULT")
	p = f.puppet()
	wantInOrder(t, p.send(strings.Replace(askCharge, "Charge it.", "Greet me.", 1)), "200", "done")
	wantInOrder(t, p.exit(0).err, "without a result for step 1.0")
	p = f.puppet("--strict")
	wantInOrder(t, p.send(askChargeAfter(1)), "200", "done")
	p.exit(0)
}

func TestAProgramThatStartsFromTheTopIsNotGivenItsCallAgain(t *testing.T) {
	t.Parallel()
	f := withProvider(t, newModel(t, charge, done).url)
	p := f.puppet()
	p.ask()
	p.exit(0)
	p = f.puppet("--strict")
	wantInOrder(t, p.ask(), "400", "may or may not have run")
	wantInOrder(t, p.ends(1, 3).err, "belay resolve r 1.0 --not-run", "To continue")
	wantInOrder(t, f.preparePuppet().start().exits(3).err, "not started")
}

func TestTriesCountFailedStartsAndStrictReportsThem(t *testing.T) {
	t.Parallel()
	f := configured(t, newModel(t, reply{status: 400}), "limits: {tries: 3}")
	fail := func(flags ...string) *puppet {
		p := f.puppet(flags...)
		for range 4 {
			wantInOrder(t, p.ask(), "400")
		}
		return p
	}
	wantInOrder(t, fail().exit(0).err, "failed", "To try again")
	wantInOrder(t, fail("--strict").ends(0, 1).err, "failed", "To try again")

	// A start that is asked to stop spends no try, even if its last request has failed.
	p := fail("--strict")
	_ = p.Process.Signal(syscall.SIGTERM)
	wantInOrder(t, p.exits(128+int(syscall.SIGTERM)).err, "To try again")

	// Under --strict, 3 is kept for a pause.
	wantInOrder(t, fail("--strict").ends(3, 1).err, "used up", "--strict --force")
	wantInOrder(t, f.preparePuppet().start().exits(1).err, "not started")
	fail("--strict", "--force").exit(9)
}

func TestStrictReportsARunThatWasCancelledUnderItsProgram(t *testing.T) {
	t.Parallel()
	f := withProvider(t, newModel(t, done).url)
	p := f.puppet("--strict")
	p.ask()
	f.belay(0, "cancel", "r")
	wantInOrder(t, p.ends(0, 1).err, "cancelled")
}

func TestExecWarnsOfToolsInTextWhenItReplaysARunWithNoNativeCall(t *testing.T) {
	t.Parallel()
	const warning = "called through text"
	f := withProvider(t, newModel(t, reply{text: "Action: charge"}).url)
	start := func(body string) *transcript {
		p := f.puppet()
		wantInOrder(t, p.send(body), "200")
		return p.exit(1).err
	}
	wantAbsent(t, start(askCharge), warning)
	wantAbsent(t, start(strings.Replace(askCharge, "Charge it.", "Greet me.", 1)), warning)
	wantInOrder(t, start(askCharge), warning)

	f = withProvider(t, newModel(t, charge, done).url)
	p := f.puppet()
	p.ask()
	p.send(askChargeAfter(1))
	p.exit(1)
	wantAbsent(t, start(askCharge), warning)
}

func TestAStartThatEndsBeforeTheRequestThatFailedHasNotSucceeded(t *testing.T) {
	t.Parallel()
	const failure = "failed: the program was served only recorded answers"
	news := strings.Replace(askCharge, "Charge it.", "The background task has finished.", 1)
	for _, comesBack := range []bool{false, true} {
		f := withProvider(t, newModel(t, reply{text: "I am waiting."}, reply{status: 400}, done).url)
		p := f.puppet()
		p.ask()
		wantInOrder(t, p.send(news), "400")
		p.exit(1)

		p = f.puppet()
		if wantInOrder(t, p.ask(), "I am waiting."); comesBack {
			p.send(news)
			wantAbsent(t, p.exit(0).err, failure)
		} else {
			wantInOrder(t, p.exit(0).err, failure)
		}
	}
}
