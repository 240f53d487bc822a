package main

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/belay/belay"
)

const (
	readTool = "read_text_file"
	editTool = "edit_file"

	runID  = "edit"
	prompt = `Read the file list.txt. When you have seen it, call edit_file once to replace "milk" with "milk and eggs".`
	// The edit keeps the text that it looks for, so a second one would show.
	original = "milk\n"
	edited   = "milk and eggs\n"

	exitPaused = 3
)

//go:embed belay.yaml
var config string

// setup is what all trials share.
type setup struct {
	belay, server string
	model         *url.URL
}

// trial is one run, in a folder of its own.
type trial struct {
	setup
	killPoint
	dir   string
	relay *relay
}

func (s setup) try(point killPoint) error {
	dir, err := os.MkdirTemp("", "belay-files-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	t := &trial{setup: s, killPoint: point, dir: dir}
	t.relay = newRelay(s.model, func() bool { return point.after != "" && t.calls()[point.after] > 0 })
	defer t.relay.Close()

	for _, stage := range []func() error{t.prepare, t.runAndKill, t.resume, t.verify} {
		if err := stage(); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) prepare() error {
	text := strings.Replace(config, "OPTIONS", cmp.Or(os.Getenv("REAL_OPTIONS"), "{}"), 1)
	return errors.Join(
		os.WriteFile(filepath.Join(t.dir, "belay.yaml"), []byte(text), 0o600),
		os.Mkdir(filepath.Dir(t.file()), 0o700),
		os.WriteFile(t.file(), []byte(original), 0o600),
	)
}

func (t *trial) runAndKill() error {
	cmd, reached := t.command("run", "--stream", "--run-id", runID, prompt), t.relay.isStalled
	if t.after == "" {
		cmd.Env = append(cmd.Env, "LOSE_REPLY_WITH=```diff")
		reached = func() bool { return t.content() != original }
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // The state is read below.
		close(ended)
	}()
	for !reached() {
		select {
		case <-ended:
			return fmt.Errorf("the run ended (%v) before that point; the server's calls: %v", cmd.ProcessState, t.calls())
		case <-time.After(20 * time.Millisecond):
		}
	}
	err := cmd.Process.Kill()
	<-ended
	fmt.Printf("\n[%v; the file holds %q]\n", cmd.ProcessState, t.content())
	return err
}

func (t *trial) resume() error {
	cmd := t.command("resume", "--stream", runID)
	err := cmd.Run()
	if t.after != "" {
		return err
	}
	timeline, err := t.timeline()
	if err != nil {
		return err
	}
	if cmd.ProcessState.ExitCode() != exitPaused || len(timeline.Pending) != 1 || timeline.Pending[0].Kind != belay.PendingUnknown {
		return fmt.Errorf("an edit with a lost reply must pause the run as unknown; got %v", cmd.ProcessState)
	}
	// Do as a person would, who has looked at the file.
	diff := "```diff\n-" + original + "+" + t.content() + "```\n\n"
	if err := t.command("resolve", runID, timeline.Pending[0].Step, "--done", diff).Run(); err != nil {
		return err
	}
	return t.command("resume", "--stream", runID).Run()
}

// verify counts effects where they happen: in the file, and at the two servers.
func (t *trial) verify() error {
	if err := t.command("show", runID).Run(); err != nil {
		return err
	}
	timeline, err := t.timeline()
	if err != nil {
		return err
	}
	asked := map[string]int{}
	for _, step := range timeline.Steps {
		asked[step.Tool]++
	}
	calls := t.calls()
	answers, turns := t.relay.answers()
	fmt.Printf("\n[the file holds %q; the server got %d read and %d edit; the model gave %d whole answers in %d turns]\n",
		t.content(), calls[readTool], calls[editTool], answers, turns)
	switch {
	case t.content() != edited:
		return fmt.Errorf("the file holds %q, not %q", t.content(), edited)
	case calls[readTool] == 0:
		return errors.New("the model did not read the file")
	case calls[readTool] > asked[readTool] || calls[editTool] > asked[editTool]:
		return errors.New("the server got more calls than the model made")
	case answers != turns:
		return errors.New("the model was asked again for an answer that it had given")
	}
	return nil
}

// command prints a belay command, and returns it ready to run.
func (t *trial) command(args ...string) *exec.Cmd {
	fmt.Println("\n$ belay", args[0])
	cmd := exec.Command(t.belay, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.dir, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), "RELAY_URL="+t.relay.URL, "MCP_SERVER="+t.server, "LOSE_REPLY_WITH=no reply holds this")
	return cmd
}

func (t *trial) timeline() (*belay.Timeline, error) {
	text, err := exec.Command(t.belay, "show", "--json", "--store", filepath.Join(t.dir, ".belay", "belay.db"), runID).Output()
	if err != nil {
		return nil, fmt.Errorf("belay show: %w", err)
	}
	timeline := &belay.Timeline{}
	return timeline, json.Unmarshal(text, timeline)
}

func (t *trial) file() string { return filepath.Join(t.dir, "files", "list.txt") }

// content is empty if the file can't be read, which no check accepts.
func (t *trial) content() string {
	text, _ := os.ReadFile(t.file())
	return string(text)
}

// calls counts, by tool, the calls that the MCP server has been sent.
func (t *trial) calls() map[string]int {
	counts := map[string]int{}
	requests, _ := os.ReadFile(filepath.Join(t.dir, "requests.jsonl")) // It is missing until the server starts.
	for line := range strings.Lines(string(requests)) {
		var request struct {
			Method string
			Params struct{ Name string }
		}
		if json.Unmarshal([]byte(line), &request) == nil && request.Method == "tools/call" {
			counts[request.Params.Name]++
		}
	}
	return counts
}
