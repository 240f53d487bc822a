//go:build unix

package cli

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// signalCounter, as its argument, makes the test binary print each signal that it gets.
const signalCounter = "count-signals"

func init() {
	if len(os.Args) != 2 || os.Args[1] != signalCounter {
		return
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGUSR2)
	fmt.Print("ready;")
	for s := range signals {
		if fmt.Print(s, ";"); s == syscall.SIGUSR2 {
			os.Exit(9)
		}
	}
}

// withProvider returns a folder with no file, whose environment names a model's server.
func withProvider(t *testing.T, url string) *folder {
	f := newFolder(t)
	f.env = []string{"OPENAI_BASE_URL=" + url, "ANTHROPIC_BASE_URL=" + url}
	return f
}

// puppet is an exec whose program only waits, while the test makes its requests.
type puppet struct {
	*process
	url   string
	stdin io.Writer
}

const puppetScript = `echo "$BELAY_URL"; read code; exit $code`

// preparePuppet detaches it from any terminal that the tests have.
func (f *folder) preparePuppet(flags ...string) *puppet {
	p := &puppet{process: f.prepare(append(append([]string{"exec", "--run-id", "r"}, flags...), "--", "sh", "-c", puppetScript)...)}
	p.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.stdin, _ = p.StdinPipe()
	return p
}

func (f *folder) puppet(flags ...string) *puppet {
	p := f.preparePuppet(flags...)
	p.start()
	p.out.await(f.T, "\n")
	p.url = strings.TrimSpace(p.out.String())
	return p
}

func (p *puppet) ask(headers ...string) string {
	return fetch(p.t, p.url+"/v1/chat/completions", askCharge, headers...)
}

func (p *puppet) exit(code int) *process {
	p.t.Helper()
	fmt.Fprintln(p.stdin, code)
	return p.exits(code)
}

func TestExecWithNoFileFromACrashToTheStoredAnswer(t *testing.T) {
	t.Parallel()
	model := newModel(t, charge, done)
	f := withProvider(t, model.url)
	p := f.puppet()
	wantInOrder(t, p.ask(), "200", "invoice")
	const again = "belay exec --run-id r -- sh -c '" + puppetScript + "'"
	wantInOrder(t, p.exit(7).err, "unprotected: charge", "effect: read", "belay resolve r 1.0 --done RESULT", again)

	paused := f.preparePuppet().start().exits(3)
	wantInOrder(t, paused.err, "not started", "belay resolve r 1.0 --not-run", again)
	wantExactly(t, paused.out, "")
	wantInOrder(t, f.belay(0, "runs").out, "paused")
	f.belay(0, "resolve", "r", "1.0", "--done", "seen in the ledger")

	p = f.puppet()
	wantInOrder(t, p.ask(), "200", "done")
	wantInOrder(t, model.lastRequest(), "seen in the ledger")
	p.exit(0)
	wantExactly(t, f.preparePuppet().start().exits(0).out, "done\n")
	wantInOrder(t, f.preparePuppet("--json").start().exits(0).out, `"status":"succeeded"`)
}

func TestExecSetsTheProgramsVariables(t *testing.T) {
	t.Parallel()
	f := configured(t, newModel(t, done), "")
	f.env = []string{"no_proxy=corp.example, localhost", "ANTHROPIC_API_KEY=own", "AZURE_OPENAI_ENDPOINT=http://127.0.0.1:1/openai/v1/", "AZURE_API_BASE=http://127.0.0.1:2"}
	env := "\n" + f.belay(0, "exec", "--run-id", "a/b c?", "env").out.String()
	_, url, _ := strings.Cut(env, "\nBELAY_URL=")
	url, _, _ = strings.Cut(url, "\n")
	wantInOrder(t, url, "http://127.0.0.1:", "/runs/a%2Fb%20c%3F")
	for _, line := range []string{
		"OPENAI_BASE_URL=" + url + "/v1", "OPENAI_API_BASE=" + url + "/v1", "ANTHROPIC_BASE_URL=" + url, "BELAY_MCP_URL=" + url + "/mcp",
		"BELAY_RUN_ID=a/b c?", "NO_PROXY=corp.example,localhost,127.0.0.1", "OPENAI_API_KEY=" + placeholderKey, "ANTHROPIC_API_KEY=own",
		"GOOGLE_GEMINI_BASE_URL=" + url, "AZURE_OPENAI_ENDPOINT=" + url + "/azure/openai/v1/", "AZURE_API_BASE=http://127.0.0.1:2",
	} {
		wantInOrder(t, env, "\n"+line+"\n")
	}
	bare := newFolder(t).belay(0, "exec", "--run-id", "r", "env").out
	wantAbsent(t, bare, "API_KEY")
	wantAbsent(t, bare, "AZURE")
	wantExactly(t, withLoopback("*"), "*")
}

func TestExecAndDoctorUseTheFallbacksOfAFileWithoutModels(t *testing.T) {
	t.Parallel()
	f := withProvider(t, listen(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	f.write("belay.yaml", fmt.Sprintf("retry: {attempts: 1}\nfallbacks: {'*': [{provider: openai, model: spare, base_url: %q}]}", newModel(t, done).url))
	p := f.puppet()
	wantInOrder(t, fetch(t, p.url+"/v1/messages", `{"model":"m","messages":[{"role":"user","content":"Hi."}]}`), "200", `"text":"done"`)
	p.exit(0)
	wantInOrder(t, f.belay(0, "doctor").out, "openai/spare@")

	f = newFolder(t)
	f.write("belay.yaml", "fallbacks: {'gpt-*': [{provider: anthropic, model: spare}]}")
	wantInOrder(t, f.belay(2, "doctor").err, `"gpt-*" is no pattern`, "ANTHROPIC_API_KEY")
}

func TestExecPassesStreamsAndStatusesThrough(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	const bytes = "\x1b[1m\x00\xff\r\nno line end"
	p := f.piped(bytes, 0, "exec", "--run-id", "streams", "--", "sh", "-c", "cat; printf oops >&2")
	wantExactly(t, p.out, bytes)
	wantInOrder(t, p.err, "oopsbelay: no model request")

	f.write("text", "not a program")
	f.belay(128+9, "exec", "--run-id", "killed", "sh", "-c", "kill -9 $$")
	wantInOrder(t, f.belay(0, "show", "killed").out, "failed", "137")
	wantInOrder(t, f.belay(127, "exec", "--run-id", "absent", "no-such-program").err, "cannot start no-such-program")
	f.belay(127, "exec", "--run-id", "absent", "./no-such-program")
	f.belay(126, "exec", "--run-id", "text", "./text")
	for _, args := range [][]string{{"true"}, {"--run-id", "r"}, {"--run-id", "..", "true"}, {"--run-id", "a\nb", "true"}, {"--run-id", strings.Repeat("r", 2000), "true"}} {
		f.belay(2, append([]string{"exec"}, args...)...)
	}
	self, _ := os.Executable()
	wantInOrder(t, f.belay(2, "exec", "--run-id", "outer", self, "exec", "--run-id", "outer", "true").err, "already points at a Belay gateway")
}

func TestExecStopsAtItsTriesUnlessForced(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.write("belay.yaml", "limits: {tries: 1}")
	f.puppet().exit(5)
	wantInOrder(t, f.preparePuppet().start().exits(1).err, "not started", "belay exec --run-id r --force -- sh")
	f.puppet("--force").exit(5)
	f.belay(0, "cancel", "r")
	wantInOrder(t, f.preparePuppet("--force").start().exits(1).err, "cancelled")
}

func TestTwoExecsOfOneIdTakeTurns(t *testing.T) {
	t.Parallel()
	f := withProvider(t, newModel(t, done).url)
	first, second := f.puppet(), f.preparePuppet()
	second.start().err.await(t, "waiting for the other")
	first.ask()
	first.exit(0)
	wantExactly(t, second.exits(0).out, "done\n")
}

func TestExecLetsAWriteFinishAfterItsProgramHasGone(t *testing.T) {
	t.Parallel()
	pay := newSlowService(t)
	f := configured(t, newModel(t, charge, done), pay.tool(""))
	p := f.puppet()
	p.ask()
	go fetch(t, p.url+"/mcp", callCharge)
	pay.awaitCharge(t)
	fmt.Fprintln(p.stdin, 1)
	for health := strings.TrimSuffix(p.url, "/runs/r") + "/healthz"; strings.HasPrefix(fetch(t, health, ""), "200"); { //nolint:revive // It waits for the drain.
	}
	close(pay.release)
	p.exits(1)

	p = f.puppet()
	p.ask()
	wantInOrder(t, fetch(t, p.url+"/mcp", callCharge), "rcpt-1")
	p.exit(0)
	pay.wantCharges(t, 1)
}

func TestExecWithATokenAdmitsOnlyItsProgram(t *testing.T) {
	t.Parallel()
	keys := make(chan string, 1)
	f := withProvider(t, listen(t, func(w http.ResponseWriter, r *http.Request) {
		keys <- r.Header.Get("Authorization")
		done.send(w, 0)
	}))
	f.env = append(f.env, "BELAY_TOKEN=token-0123456789abcdef")
	p := f.puppet()
	wantInOrder(t, p.ask("Authorization: Bearer own-key"), "200", "done")
	wantExactly(t, <-keys, "Bearer own-key")
	p.url = "http://" + strings.Split(p.url, "/")[2] + "/runs/r"
	wantInOrder(t, p.ask(), "401")
	p.exit(0)
}

func TestExecForwardsEachSignalOnce(t *testing.T) {
	t.Parallel()
	self, _ := os.Executable()
	args := []string{"exec", "--run-id", "r", self, signalCounter}
	f := newFolder(t)
	p := f.prepare(args...)
	p.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.start().out.await(t, "ready;")
	_ = p.Process.Signal(os.Interrupt)
	p.out.await(t, "interrupt;")
	_ = syscall.Kill(-p.Process.Pid, syscall.SIGTERM)
	p.out.await(t, "terminated;")
	_ = p.Process.Signal(syscall.SIGUSR2)
	wantExactly(t, p.exits(9).out, "ready;interrupt;terminated;"+syscall.SIGUSR2.String()+";")
	wantInOrder(t, p.err, "interrupted", "To continue")

	p, keyboard := f.onTerminal(args...)
	p.out.await(t, "ready;")
	keyboard("\x03")
	p.out.await(t, "interrupt;")
	_ = p.Process.Signal(syscall.SIGUSR2)
	p.exits(9).out.await(t, endOfOutput)
	wantExactly(t, strings.Count(p.out.String(), "interrupt;"), "1")
}

func TestExecLeavesTheTerminalToItsProgram(t *testing.T) {
	t.Parallel()
	p, keyboard := newFolder(t).onTerminal("exec", "--run-id", "r", "sh", "-c", `test -t 0 -a -t 1 && read name && echo "hello $name" && read more`)
	keyboard("you\n")
	p.out.await(t, "hello you")
	keyboard("\x03")
	p.exits(130).out.await(t, "was interrupted")
}

func TestAProgramAndItsChildrenDoNotOutliveAKilledBelay(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	pipe := filepath.Join(f.dir, "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	p := f.prepare("exec", "--run-id", "r", "sh", "-c", `trap "echo watched" USR1; (trap "" USR1; echo started; exec sleep 600) >pipe & wait; wait`)
	p.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.start()
	child, err := os.Open(pipe)
	if err != nil {
		t.Fatal(err)
	}
	defer child.Close()
	lines := bufio.NewScanner(child)
	lines.Scan()
	// Signals are forwarded only once the watchdog has its orders.
	_ = p.Process.Signal(syscall.SIGUSR1)
	p.out.await(t, "watched")
	_ = p.Process.Kill()
	p.err.await(t, "its program has been killed too")
	if lines.Scan() || lines.Err() != nil {
		t.Errorf("the child's pipe did not just end: %v", lines.Err())
	}
	f.puppet().exit(0)
}
