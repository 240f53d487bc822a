//go:build unix

package command_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/command"
)

func mustNew(t *testing.T, config command.Config) route.Route {
	t.Helper()
	r, err := command.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func run(t *testing.T, config command.Config, args string, rules ...failure.Rule) (string, *failure.Error) {
	t.Helper()
	result, err := mustNew(t, config).Call(t.Context(), route.Call{Arguments: []byte(args), Key: "k1", Rules: rules})
	return result.Text, failure.FromError(err)
}

func list(elements ...string) command.Config { return command.Config{Command: elements} }

func script(text string) command.Config { return list("sh", "-c", text) }

func ExampleNew() {
	greet, err := command.New(command.Config{Command: []string{"echo", "Hello, {name}."}})
	if err != nil {
		panic(err)
	}
	result, _ := greet.Call(context.Background(), route.Call{Arguments: []byte(`{"name": "$USER"}`)})
	fmt.Print(result.Text)
	// Output: Hello, $USER.
}

func TestWhatTheProgramGets(t *testing.T) {
	t.Parallel()
	const args = `{"a":"x; {b} $(y)","b":-12345678901234567890}`
	for want, config := range map[string]command.Config{
		args + "\n":                    list("cat"),
		"[x; {b} $(y)][k1]":            list("printf", "[%s]", "{a}", "{$key}"),
		`[{a}][{}][{"a": 1}][{{.ID}}]`: list("printf", "[%s]", "{{a}}", "{}", `{"a": 1}`, "{{.ID}}"),
		"[--n=-12345678901234567890]":  list("printf", "[%s]", "--n={b}"),
		"[--][-12345678901234567890]":  list("printf", "[%s]", "--", "{b}"),
		"k1 ref-k1 /\n":                {Command: []string{"sh", "-c", "echo $BELAY_KEY $REF $PWD"}, Dir: "/", Env: map[string]string{"REF": "ref-{$key}"}},
		`{"ok":false}`:                 list("printf", `{"ok":false}`),
	} {
		if got, e := run(t, config, args); got != want || e != nil {
			t.Errorf("%q gave %q, %v; want %q", config.Command, got, e, want)
		}
	}
}

func TestRejectedArgumentsRunNothing(t *testing.T) {
	t.Parallel()
	trace := filepath.Join(t.TempDir(), "ran")
	for _, args := range []string{`{"a":"x"}`, `{"a":"-r","b":""}`, `{"a":"","b":"-r"}`, `{"a":"\u0000","b":""}`, `{"b":"","a":"` + strings.Repeat("x", 3<<20) + `"}`} {
		if _, e := run(t, list("sh", "-c", `: > "$0"`, trace, "{a}{b}"), args); e == nil || e.Class != failure.InvalidRequest || !e.NotRun {
			t.Errorf("%.30s gave %#v", args, e)
		}
	}
	if _, err := os.Stat(trace); err == nil {
		t.Error("the program ran")
	}
}

func TestFailures(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		config command.Config
		class  failure.Class
		notRun bool
		says   string
	}{
		{list(filepath.Join(t.TempDir(), "absent")), failure.Transient, true, "is it installed"},
		{script("echo invalid amount >&2; exit 1"), failure.InvalidRequest, false, "sh: exit status 1: invalid amount"},
		{script("echo rate limit exceeded; exit 75"), failure.RateLimited, true, "rate limit"},
		{script("kill -9 $$"), failure.Transient, false, "killed"},
		{script("echo first >&2; seq 100000 >&2; echo last >&2; exit 1"), failure.Permanent, false, "100000\nlast"},
		{list("yes"), failure.Permanent, false, "16 MiB"},
		{list("echo", `{"state":"spent"}`), failure.Quota, true, "spent"},
	} {
		test.config.NotRun = []int{75}
		_, e := run(t, test.config, `{}`, failure.Equals("state", "spent", failure.Quota))
		if e == nil || e.Class != test.class || e.NotRun != test.notRun || !strings.Contains(e.Message, test.says) || len(e.Message) > 65<<10 {
			t.Errorf("%q gave %.300s", test.config.Command, fmt.Sprintf("%#v", e))
		}
	}
}

func TestARuleCanAcceptAnExitCode(t *testing.T) {
	t.Parallel()
	if out, e := run(t, script(`echo '{"found":0}'; exit 1`), `{}`, failure.Equals("found", 0, failure.OK)); e != nil || out == "" {
		t.Errorf("got %q, %v", out, e)
	}
}

func TestTheContextEndsTheWholeGroup(t *testing.T) {
	t.Parallel()
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	r := mustNew(t, list("sh", "-c", `sleep 600 > "$0" & wait`, fifo))
	done := make(chan error)
	go func() {
		_, err := r.Call(ctx, route.Call{})
		done <- err
	}()
	// The pipe opens when the grandchild starts, and ends when it dies.
	pipe, err := os.Open(fifo)
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	_, _ = io.Copy(io.Discard, pipe)
	if err := <-done; !errors.Is(err, context.Canceled) || failure.FromError(err).NotRun {
		t.Errorf("got %#v", err)
	}
}

func TestAProcessLeftBehindDoesNotHoldUpTheResult(t *testing.T) {
	t.Parallel()
	out, e := run(t, script("sleep 600 & echo $!"), `{}`)
	var pid int
	if _, err := fmt.Sscan(out, &pid); e != nil || err != nil {
		t.Fatalf("got %q, %v", out, e)
	}
	_ = syscall.Kill(pid, syscall.SIGKILL)
}

func TestBadConfiguration(t *testing.T) {
	t.Parallel()
	for says, config := range map[string]command.Config{
		"is empty":      {},
		"program alone": list("{program}"),
		"as code":       list("/bin/bash", "-ec", "echo {name}"),
		"is a success":  {Command: []string{"true"}, NotRun: []int{0}},
		"environment":   {Command: []string{"true"}, Env: map[string]string{"A=B": ""}},
	} {
		if _, err := command.New(config); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error saying %q", err, says)
		}
	}
}

func TestInfo(t *testing.T) {
	t.Parallel()
	plain := mustNew(t, command.Config{Command: []string{"python3", "pay.py", "hush", "{{$key}}"}, Env: map[string]string{"PAY_TOKEN": "hush-token"}}).Info()
	keyed := mustNew(t, list("python3", "pay.py", "--key={$key}")).Info()
	if !strings.HasPrefix(plain.ID, "command python3 pay.py (") || strings.Contains(plain.ID, "hush") || plain.ID == keyed.ID {
		t.Errorf("the IDs are %q and %q", plain.ID, keyed.ID)
	}
	if plain.CarriesKey || !keyed.CarriesKey || len(plain.Secrets) != 1 {
		t.Errorf("got %+v and %+v", plain, keyed)
	}
}

func TestPingLooksInDir(t *testing.T) {
	t.Parallel()
	for dir, found := range map[string]bool{"/bin": true, t.TempDir(): false} {
		r := mustNew(t, command.Config{Command: []string{"./sh"}, Dir: dir})
		if err := r.(interface{ Ping(context.Context) error }).Ping(t.Context()); (err == nil) != found {
			t.Errorf("in %s: %v", dir, err)
		}
	}
}
