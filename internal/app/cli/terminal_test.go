//go:build unix

package cli

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

// onTerminal starts belay on a terminal of its own, all of whose output is p.out.
func (f *folder) onTerminal(args ...string) (p *process, keyboard func(string)) {
	p = f.prepare(args...)
	p.Stdout, p.Stderr = nil, nil
	terminal, err := pty.StartWithSize(p.Cmd, &pty.Winsize{Rows: 24, Cols: 100})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _, _ = p.Wait(), terminal.Close() })
	go func() {
		_, _ = io.Copy(p.out, terminal)
		_, _ = io.WriteString(p.out, endOfOutput)
	}()
	return p, func(text string) { _, _ = terminal.WriteString(text) }
}

const endOfOutput = "(end of output)"

func TestASignalLetsAWriteFinish(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		pay, model := newSlowService(t), newModel(t, charge, done)
		f := configured(t, model, pay.tool(""))
		p := f.prepare("run", "--run-id", "r", "--json", "Charge it.").start()
		pay.awaitCharge(t)
		_ = p.Process.Signal(signal)
		p.err.await(t, "To continue: belay resume r")
		close(pay.release)
		wantInOrder(t, p.exits(130).out, `"status":"running"`)
		f.belay(0, "resume", "r")
		wantInOrder(t, model.lastRequest(), "rcpt-1")
		pay.wantCharges(t, 1)
	}
}

func TestASecondCtrlCStopsAtOnce(t *testing.T) {
	t.Parallel()
	pay := newSlowService(t)
	f := configured(t, newModel(t, charge, done), pay.tool("timeout: 1h"))
	p, keyboard := f.onTerminal("run", "--run-id", "r", "Charge it.")
	pay.awaitCharge(t)
	keyboard("\x03")
	p.out.await(t, "To continue")
	keyboard("\x03")
	p.exits(130).out.await(t, endOfOutput)
	wantInOrder(t, p.out, "Stopped at once", "belay resume r")

	p, keyboard = f.onTerminal("resume", "r")
	p.out.await(t, "Did it run?")
	keyboard("yes\nseen in the ledger\n")
	p.exits(0)
	wantInOrder(t, f.belay(0, "show", "r").out, "seen in the ledger")
	pay.wantCharges(t, 1)
}

func TestAClosedPipeDoesNotKillAWrite(t *testing.T) {
	t.Parallel()
	pay := newService(t)
	f := configured(t, newModel(t, reply{text: "One moment.", tool: "charge", arguments: "{}"}, done), pay.tool(""))
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	p := f.prepare("run", "--run-id", "r", "--stream", "Charge it.")
	p.Stdout, p.Stderr = writer, writer
	p.start().exits(0)
	wantInOrder(t, f.belay(0, "show", "r", "--json").out, `"status":"succeeded"`, "rcpt-1")
}

func TestAPauseAsksOnATerminal(t *testing.T) {
	t.Parallel()
	for typed, want := range map[string]struct {
		code    int
		charges int32
		told    string
	}{
		"what\ny\n":        {0, 1, "rcpt-1"},
		"no\nToo large.\n": {0, 0, "Too large."},
		"\n":               {code: 3},
		"\x04":             {code: 3},
		"\x03":             {code: 130},
	} {
		pay, model := newService(t), newModel(t, charge, done)
		p, keyboard := configured(t, model, pay.tool("approve: true")).onTerminal("run", "Charge it.")
		p.out.await(t, "Allow it?")
		keyboard(typed)
		p.exits(want.code)
		pay.wantCharges(t, want.charges)
		wantInOrder(t, model.lastRequest(), want.told)
	}
}

func TestATerminalGetsOnlyText(t *testing.T) {
	t.Parallel()
	const hostile = "x\x1b]0;title\x07\x1b[2J\u009b1m\u202e\by"
	colours := regexp.MustCompile("\x1b\\[\\d+m")
	for variable, coloured := range map[string]bool{"TERM=xterm": true, "TERM=dumb": false, "NO_COLOR=1": false} {
		tool := &service{url: listen(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, hostile) })}
		f := configured(t, newModel(t, charge, reply{text: "half", cut: true}, reply{text: hostile}), tool.tool(""))
		f.env = []string{variable}
		for _, args := range [][]string{{"run", "--run-id", "r", "Go."}, {"show", "r"}, {"show", "r", "--json"}} {
			p, _ := f.onTerminal(args...)
			p.exits(0).out.await(t, endOfOutput)
			text := colours.ReplaceAllString(p.out.String(), "")
			if strings.ContainsAny(text, "\x1b\x07\u009b\u202e\b") || len(args) != 3 && coloured != (text != p.out.String()) {
				t.Errorf("%s, %q: got %q", variable, args, p.out)
			}
			if args[0] == "run" {
				wantInOrder(t, text, "half\r\n", "withdrawn", "\r\n"+`x\u001b]0;title`)
			}
		}
	}
}

func TestAWaiterSharesAnotherOwnersFailure(t *testing.T) {
	t.Parallel()
	model := newModel(t, charge, reply{status: http.StatusUnauthorized}, done)
	f := configured(t, model, newService(t).tool("approve: true"))
	p, keyboard := f.onTerminal("run", "--run-id", "r", "Charge it.")
	p.out.await(t, "Allow it?")
	f.belay(0, "approve", "r", "1.0")
	f.belay(1, "resume", "r")
	keyboard("yes\n")
	p.exits(1)
}

func TestProgramsRunBesideTheFile(t *testing.T) {
	t.Parallel()
	model := newModel(t, charge, done)
	home := configured(t, model, "tools: {charge: {routes: [command: [cat, receipt.txt]]}}\n"+
		"mcpServers: {s: {command: touch, args: [started], cwd: sub}}")
	home.write("receipt.txt", "from beside the file")
	home.write("sub/keep", "")
	newFolder(t).belay(0, "run", "-f", filepath.Join(home.dir, "belay.yaml"), "Charge it.")
	wantInOrder(t, model.lastRequest(), "from beside the file")
	if _, err := os.Stat(filepath.Join(home.dir, "sub", "started")); err != nil {
		t.Error(err)
	}
}

func TestPrintedCommandsWorkInAShell(t *testing.T) {
	t.Parallel()
	pay := newService(t)
	f := newFolder(t)
	file := filepath.Join(configured(t, newModel(t, charge, done), pay.tool("approve: true")).dir, "belay.yaml")
	p := f.belay(3, "run", "-f", file, "--store", "it's $HOME.db", "--run-id=-r", "Charge it.")
	commands := regexp.MustCompile(`belay (approve|resume) .*`).FindAllString(p.err.String(), -1)
	shell := exec.CommandContext(t.Context(), "sh", "-ec", `belay() { "$0" "$@"; }; `+strings.Join(commands, "\n"), p.Path)
	shell.Dir, shell.Env = f.dir, p.Env
	if out, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", commands, err, out)
	}
	pay.wantCharges(t, 1)
}

func TestATerminalTakesAnAnswerAndADecisionOnAnUndo(t *testing.T) {
	t.Parallel()
	f, model := waiting(t, "ask: 'Which door?'", "{}")
	p, keyboard := f.onTerminal("run", "Go.")
	p.out.await(t, "Your answer")
	keyboard("The green one.\n")
	p.exits(0)
	wantInOrder(t, model.lastRequest(), "The green one.")

	s := newShop(t)
	f = s.folder(t, "", "")
	f.belay(1, "run", "--run-id", "r", "Order.")
	p, keyboard = f.onTerminal("undo", "r")
	p.out.await(t, "[done by hand, leave it standing")
	keyboard("done\n")
	p.exits(0)
	s.want(t, "/reserve", "/charge", "/ship", "/free")
}
