package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// TestMain lets the test binary be the program, and so also its child processes.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_DEMO") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestItPlaysTheWholeDemo(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "BE_THE_DEMO=1")
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "$361.50  what was owed") || !strings.Contains(string(out), "$424.00 too much") {
		t.Errorf("got %v after:\n%s", err, out)
	}
}

// These are the libraries that take most of the time when the whole command is compiled.
func TestItLinksNoLargeLibraryThatTheDemoDoesNotUse(t *testing.T) {
	t.Parallel()
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, library := range []string{"go-redis", "go.temporal.io", "jackc/pgx", "google.golang.org", "otel/sdk", "kin-openapi", "modelcontextprotocol", "prometheus"} {
		if strings.Contains(string(packages), library) {
			t.Errorf("it links %s", library)
		}
	}
}
