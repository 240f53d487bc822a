package mcp_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/mcp"
)

func toolsOf(t *testing.T, set belay.Toolset) map[string]*belay.Tool {
	t.Helper()
	tools, err := set.Tools(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	named := map[string]*belay.Tool{}
	for _, tool := range tools {
		named[tool.Name] = tool
	}
	return named
}

func TestCallsKeepEveryDigitAndReachTheServerOnce(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, transport string, f *fixture) {
		var calls sync.WaitGroup
		for i := range 8 {
			calls.Go(func() {
				arguments := fmt.Sprintf(`{"z":1234567890123456789%d,"rate":0.10,"account":"acct"}`, i)
				result, err := f.Route("ledger_read").Call(t.Context(), route.Call{Arguments: []byte(arguments)})
				if err != nil || result.Text != arguments {
					t.Errorf("got %s, %v; want %s", result.Text, err, arguments)
				}
			})
		}
		calls.Wait()
		if n := f.calls.count("ledger.read"); n != 8 {
			t.Errorf("the server saw %d calls, want 8", n)
		}
		want := "2025-11-25"
		if strings.HasSuffix(transport, "stateless") {
			want = "2026-07-28"
		}
		if got := succeed(t, f, "revision"); got != want {
			t.Errorf("revision = %s, want %s", got, want)
		}
	})
}

func TestOnlyATrustedServerSetsEffects(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, transport string, f *fixture) {
		if err := f.Ping(t.Context()); err != nil {
			t.Fatal(err)
		}
		toolsOf(t, f)["charge"].Parameters[0] = 'x'
		tools := toolsOf(t, f)
		if len(tools) != 12 || string(tools["charge"].Parameters) != schema {
			t.Fatalf("%d tools, with the schema %s", len(tools), tools["charge"].Parameters)
		}
		trusted := strings.HasPrefix(transport, "stdio")
		want := []belay.Effect{belay.Write, belay.Write, belay.Write}
		if trusted {
			want = []belay.Effect{belay.Write, belay.Read, belay.Idempotent}
		}
		if got := []belay.Effect{tools["charge"].Effect, tools["ledger_read"].Effect, tools["set"].Effect}; !slices.Equal(got, want) {
			t.Errorf("effects = %v, want %v", got, want)
		}
		if tools["ledger_read"].ReadOnlyHint == trusted || tools["set"].ReadOnlyHint {
			t.Error("ReadOnlyHint should mark just the read-only tools of an untrusted server")
		}
		if _, err := os.Stat(string(f.calls)); err == nil {
			t.Error("listing and pinging called a tool")
		}
	})
}

func TestAChangedListIsFetchedAgain(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, _ string, f *fixture) {
		toolsOf(t, f)
		succeed(t, f, "grow")
		if !eventually(t.Context(), func() bool { return toolsOf(t, f)["refund"] != nil }) {
			t.Error("the new tool never appeared")
		}
	})
}

func TestACrashInMidCallIsUnknownAndTheNextCallReconnects(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, _ string, f *fixture) {
		if f.crash == nil {
			server := processOf(t, f, "pid")
			f.crash = func() { _ = server.Kill() }
		}
		held := begin(t.Context(), f.Route("hold"))
		f.calls.await(t, "hold")
		f.crash()
		wantFailure(t, <-held, failure.Transient, unknown)
		succeed(t, f, "charge")
		if holds, charges := f.calls.count("hold"), f.calls.count("charge"); holds != 1 || charges != 1 {
			t.Errorf("the server saw %d holds and %d charges, want one of each", holds, charges)
		}
	})
}

func TestARestartBetweenCallsCostsNoAttempt(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, transport string, f *fixture) {
		succeed(t, f, "set")
		if f.crash == nil {
			server := processOf(t, f, "pid")
			_ = server.Kill()
			awaitEnd(t, server)
		} else {
			f.crash()
		}
		var calls []<-chan error
		for range 4 {
			calls = append(calls, begin(t.Context(), f.Route("charge")))
		}
		for _, call := range calls {
			if err := <-call; err != nil {
				t.Error(err)
			}
		}
		if n := f.calls.count("charge"); n != 4 {
			t.Errorf("the server saw %d charges over %s, want 4", n, transport)
		}
	})
}

func TestOneCallsFailureLeavesAnotherInFlight(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, transport string, f *fixture) {
		held := begin(t.Context(), f.Route("hold"))
		ctx, cancel := context.WithCancel(t.Context())
		abandoned := begin(ctx, f.Route("hold"))
		eventually(ctx, func() bool { return f.calls.count("hold") == 2 })
		cancel()
		wantFailure(t, <-abandoned, failure.Transient, unknown)
		wantFailure(t, <-begin(ctx, f.Route("charge")), failure.Transient, notRun)
		if err := <-begin(t.Context(), f.Route("decline")); err == nil || !strings.Contains(err.Error(), "the card was declined") {
			t.Errorf("error = %v, want the tool's own", err)
		}
		wantFailure(t, <-begin(t.Context(), f.Route("chrage")), failure.Transient, notRun, `no tool named "chrage"`)
		if strings.HasSuffix(transport, "stateless") {
			wantFailure(t, <-begin(t.Context(), f.Route("ask")), failure.Permanent, notRun, "needs more input")
		}
		f.calls.note("release")
		if err := <-held; err != nil {
			t.Errorf("the call in flight failed: %v", err)
		}
		if f.calls.count("charge") != 0 || f.calls.count("hold") != 2 || f.calls.count("ask") > 1 {
			t.Error("the server saw a call that should not have been sent")
		}
	})
}

func TestCloseEndsCallsAndRefusesMore(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, _ string, f *fixture) {
		held := begin(t.Context(), f.Route("hold"))
		f.calls.await(t, "hold")
		f.Close()
		wantFailure(t, <-held, failure.Transient, unknown)
		wantFailure(t, <-begin(t.Context(), f.Route("charge")), failure.Transient, notRun, "closed")
	})
}

func processOf(t *testing.T, f *fixture, tool string) *os.Process {
	t.Helper()
	pid, err := strconv.Atoi(succeed(t, f, tool))
	if err != nil {
		t.Fatal(err)
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		t.Fatal(err)
	}
	return process
}

func TestBadConfigurationsAreRefused(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]mcp.Config{
		"a name":       {Command: "x"},
		"either":       {Name: "pay", Command: "x", URL: "https://pay.example"},
		"needs a url":  {Name: "pay", Command: "x", SSE: true},
		"must be like": {Name: "pay", URL: "pay.example/mcp?key=hunter2hunter2"},
		"line break":   {Name: "pay", URL: "https://pay.example", Headers: map[string]string{"Authorization": "hunter2\nhunter2"}},
	} {
		if _, err := mcp.New(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("error = %v, want one that says %q and no secret", err, want)
		}
	}
}

func TestIDsTellServersApartAndOutliveCredentials(t *testing.T) {
	t.Parallel()
	info := func(config mcp.Config) route.Info { return connect(t, config).Route("charge").Info() }
	first := info(mcp.Config{URL: "https://pay.example/mcp?api_key=old-secret", Headers: map[string]string{
		"Authorization": "Bearer header-secret", "X-Region": "europe-west",
	}})
	if want := []string{"header-secret", "old-secret"}; !strings.HasPrefix(first.ID, "mcp:pay/charge@") || !slices.Equal(first.Secrets, want) {
		t.Errorf("info = %+v", first)
	}
	if rotated := info(mcp.Config{URL: "https://pay.example/mcp?api_key=new-secret", Headers: map[string]string{"X-Region": "europe-west"}}); rotated.ID != first.ID {
		t.Errorf("a new key changed %s to %s", first.ID, rotated.ID)
	}
	ids := map[string]bool{first.ID: true}
	for _, config := range []mcp.Config{
		{URL: "https://pay.example/mcp?tenant=2"}, {URL: "https://other.example/mcp"},
		{Command: "pay", Args: []string{"a b"}}, {Command: "pay", Args: []string{"a", "b"}},
	} {
		ids[info(config).ID] = true
	}
	if len(ids) != 5 {
		t.Errorf("five servers have the IDs %v", ids)
	}
}
