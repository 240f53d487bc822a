//go:build unix

package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
)

func TestServeLogsByDefault(t *testing.T) {
	t.Parallel()
	s := configured(t, newModel(t, reply{status: 503}, done), "").serve()
	wantInOrder(t, fetch(t, s.url+"/api/runs", startRun), "20")
	s.err.await(t, "run succeeded")
	_ = s.Process.Signal(syscall.SIGTERM)
	wantInOrder(t, s.exits(0).err, `level=INFO msg="run started" run_id=r`, `level=WARN msg="attempt failed"`, "class=transient", "decision=retry")
	wantAbsent(t, s.err, "step started")
}

func TestALogReplacesTheProgressOfARun(t *testing.T) {
	t.Parallel()
	f := configured(t, newModel(t, done), "")
	plain := f.belay(0, "run", "Hello.").err
	wantInOrder(t, plain, "asking")
	wantAbsent(t, plain, "level=")

	f.env = []string{"BELAY_LOG_LEVEL=debug"}
	logged := f.belay(0, "run", "Hello.").err
	wantInOrder(t, logged, `level=DEBUG msg="step started"`, "run succeeded")
	wantAbsent(t, logged, "asking")
	wantAbsent(t, f.belay(0, "run", "--log-level", "warn", "Hello.").err, "level=")
	wantInOrder(t, f.belay(0, "run", "--log", "off", "Hello.").err, "asking")
	wantInOrder(t, f.belay(2, "run", "--log", "xml", "Hello.").err, "text, json or off")
	wantInOrder(t, f.belay(2, "serve", "--log-level", "loud").err, "debug, info, warn or error")
}

func TestAJSONLogIsAllThatStderrHolds(t *testing.T) {
	t.Parallel()
	pay := service{url: listen(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "\x1b[2J\u009b\n{\"msg\":\"forged\"} hunter2-hunter2", http.StatusBadGateway)
	})}
	f := configured(t, newModel(t, charge), "secrets: [PASSWORD]\n"+pay.tool(""))
	f.env = []string{"BELAY_LOG=json", "PASSWORD=hunter2-hunter2"}
	stderr := f.belay(3, "run", "--run-id", "r", "Charge it.").err.String() + f.belay(2, "run", "--run-id", "r", "Another prompt.").err.String()

	var story strings.Builder
	for line := range strings.Lines(stderr) {
		var record struct{ Level, Msg, Text string }
		if err := json.Unmarshal([]byte(line), &record); err != nil || record.Level == "" {
			t.Errorf("%q is no record: %v", line, err)
		}
		fmt.Fprintln(&story, record.Level, record.Msg, record.Text)
	}
	wantInOrder(t, &story, "INFO run started", "WARN attempt failed", "WARN run paused", "INFO remark", "belay resolve r 1.0", "ERROR command failed")
	for _, unwanted := range []string{"\x1b", "\u009b", "hunter2"} {
		wantAbsent(t, stderr, unwanted)
	}
}

func TestALogThatNobodyReadsHoldsUpNothing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		queue := newLogQueue(writer, slog.New(slog.NewTextHandler(writer, nil)))
		fmt.Fprintln(queue, "line")
		synctest.Wait()
		for range maxQueuedLines + 7 {
			fmt.Fprintln(queue, "line")
		}
		go func() {
			queue.close()
			writer.Close()
		}()
		text, _ := io.ReadAll(reader)
		wantExactly(t, strings.Count(string(text), "line\n"), fmt.Sprint(maxQueuedLines+1))
		wantInOrder(t, string(text), `msg="log lines dropped" count=7`)
	})
}
