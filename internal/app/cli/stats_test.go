//go:build unix

package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
)

// newMeteredModel is [newModel] for one whose nth reply, counted from 1, uses 100n tokens.
func newMeteredModel(t *testing.T, script ...reply) *scriptedModel {
	var requests atomic.Int32
	return &scriptedModel{url: listen(t, func(w http.ResponseWriter, _ *http.Request) {
		n := int(requests.Add(1))
		next := script[min(n, len(script))-1]
		if next.status == 0 {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(w, `data: {"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`+"\n\n", 90*n, 10*n)
		}
		next.send(w, n-1)
	})}
}

func (f *folder) stats(flags ...string) (stats belay.Stats) {
	f.Helper()
	if err := json.Unmarshal([]byte(f.belay(0, append([]string{"stats", "--json"}, flags...)...).out.String()), &stats); err != nil {
		f.Fatal(err)
	}
	return stats
}

func TestStatsOfARunThatWasKilled(t *testing.T) {
	t.Parallel()
	pay := newSlowService(t)
	f := configured(t, newMeteredModel(t, reply{status: http.StatusBadGateway}, reply{tool: "charge", arguments: "{"},
		reply{tool: "charge", arguments: "{}"}, reply{tool: "charge", arguments: "{}"}, done), pay.tool(""))
	wantInOrder(t, f.belay(0, "stats").err, "No runs", "belay run")
	wantInOrder(t, f.belay(0, "stats", "--json").out, `"runs":0`, `"tools":[]`, `"recovery_rate":null`)

	run := f.prepare("run", "--run-id", "r", "Charge it.").start()
	pay.awaitCharge(t)
	_ = run.Process.Kill()
	run.exits(-1)
	f.belay(3, "resume", "r")
	wantInOrder(t, f.belay(0, "stats").out, "1 paused", "2 still recovering")
	f.belay(0, "resolve", "r", "2.0", "--done", "rcpt-1")
	f.belay(0, "resume", "r")
	pay.wantCharges(t, 1)

	table := f.belay(0, "stats", "--since", "1d").out.String()
	t.Log("\n" + table)
	for line := range strings.Lines(table) {
		if widthOf(strings.TrimSuffix(line, "\n")) > 100 {
			t.Errorf("over 100 columns: %s", line)
		}
	}
	words := regexp.MustCompile(`\b[\d.m]+s\b`).ReplaceAllString(strings.Join(strings.Fields(table), " "), "T")
	wantInOrder(t, words, "1 run since", "1 succeeded; crashes or takeovers: 1",
		"SPENT PREVENTED charge 3 1 1 100% T T 300 2 1 transient; 1 corrected", "SPENT SAVED", "scripted", " 4 5 1 100% T T 300 500 1 transient",
		"3 of 3 calls with a failure", "1400 used, of which 300 spent on recovery; 500 saved by replay", "2 prevented: 1 confirmed, 1 skipped")

	f.belay(0, "run", "Again.")
	wantInOrder(t, f.belay(0, "stats", "--limit", "1").err, "warning:", "--limit")
	wantInOrder(t, f.belay(0, "stats", "--agent", "nobody").err, "No runs", "match")
	for _, flag := range []string{"--since=yesterday", "--since=", "--since=-1h", "--limit=0"} {
		name, _, _ := strings.Cut(flag, "=")
		wantInOrder(t, f.belay(2, "stats", flag).err, name)
	}
}

func TestStatsOfAProgramBehindTheGateway(t *testing.T) {
	t.Parallel()
	f := configured(t, newMeteredModel(t, charge, reply{status: http.StatusUnauthorized}, charge, done), "")
	url := f.serve().url + "/runs/r/v1/chat/completions"
	reported := strings.Replace(askCharge, `it."}]`, `it."}, {"role": "assistant", "tool_calls": [{"id": "c0", "type": "function",
		"function": {"name": "charge", "arguments": "{\"invoice\":\"17\"}"}}]}, {"role": "tool", "tool_call_id": "c0", "content": "rcpt-1"}]`, 1)

	// The program charges, fails, and starts again. The model then asks for the same charge.
	replies := fetch(t, url, askCharge) + fetch(t, url, reported) + fetch(t, url, askCharge)
	wantInOrder(t, replies, "200 ", "401 ", "200 ", "done")
	if n := strings.Count(replies, `"name":"charge"`); n != 1 {
		t.Errorf("the program was handed %d charges:\n%s", n, replies)
	}
	stats := f.stats()
	tool, total := stats.Tools[0], stats.Total
	wantExactly(t, fmt.Sprintln(len(stats.Tools), tool.Name, tool.Calls, tool.Attempts, tool.Corrections, tool.PreventedBy, tool.RecoveryTokens),
		"1 charge 2 1 0 map[replayed:1 skipped:1] 400\n")
	wantExactly(t, fmt.Sprintln(total.Classes, total.Recovered, total.RecoveryTokens, total.SavedTokens), "map[auth:1] 1 400 100\n")
}
