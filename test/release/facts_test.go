package release_test

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/belay/belay"
	root   = "../.."
)

var freeze = flag.Bool("freeze", false, "add the present facts to the files in testdata")

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// frozen returns the release's facts from one file in testdata.
func frozen(t *testing.T, file string) []string {
	t.Helper()
	return lines(read(t, filepath.Join("testdata", file)))
}

// keeps fails for each fact of the release that is not among the present ones.
// A fact is a subject, a colon and a space, and what is true of the subject.
func keeps(t *testing.T, file string, present []string) {
	t.Helper()
	released := frozen(t, file)
	for _, fact := range released {
		if slices.Contains(present, fact) {
			continue
		}
		subject, _, _ := strings.Cut(fact, ": ")
		report := []string{"the release had " + fact}
		for _, now := range present {
			if strings.HasPrefix(now, subject+": ") && !slices.Contains(released, now) {
				report = append(report, "now there is "+now)
			}
		}
		t.Error(strings.Join(report, "\n"))
	}
	if *freeze && !t.Failed() {
		all := slices.Compact(slices.Sorted(slices.Values(present)))
		if err := os.WriteFile(filepath.Join("testdata", file), []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// goTool runs the go command in the module's root, and returns what it prints.
func goTool(t *testing.T, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Stderr = root, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args[0], err, &stderr)
	}
	return string(out)
}

// dependOn lists the directories that these packages are built from. The go command does not see what a child process
// reads, so it would otherwise reuse a cached pass after the source has changed.
func dependOn(t *testing.T, packages ...string) {
	t.Helper()
	list := []string{"list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}"}
	for _, dir := range lines(goTool(t, append(list, packages...)...)) {
		if _, err := os.ReadDir(dir); err != nil {
			t.Fatal(err)
		}
	}
}
