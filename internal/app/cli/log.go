package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
)

// workers are the commands that make steps. Those that are true serve many runs, so
// they log by default and belong to no caller's trace.
var workers = map[string]bool{"run": false, "chat": false, "resume": false, "undo": false, "rewind": false, "exec": false, "serve": true, "worker": true}

var logLevels = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

// logs is the log on stderr.
type logs struct {
	format, level string
	// logger is nil if nothing is logged.
	logger *slog.Logger
	// remarks is set if all of stderr is JSON. It takes what is not the runtime's to log.
	remarks *slog.Logger
	queue   *logQueue
}

func (l *logs) register(cmd *cobra.Command) {
	serves, works := workers[cmd.Name()]
	if !works {
		return
	}
	fallback := "off"
	if serves {
		fallback = "text"
	}
	cmd.Flags().StringVar(&l.format, "log", "", "log to stderr in `FORMAT`: text, json or off (default $BELAY_LOG, or "+fallback+")")
	cmd.Flags().StringVar(&l.level, "log-level", "", "log from `LEVEL` up: debug, info, warn or error (default $BELAY_LOG_LEVEL, or info)")
}

// startLogs does what the flags and variables say for a command that is about to run.
func (a *app) startLogs(cmd *cobra.Command) error {
	serves, works := workers[cmd.Name()]
	if !works {
		return nil
	}
	// A private gateway's stderr is its program's, which must look as it does without Belay.
	if private, _ := cmd.Flags().GetBool("private"); private {
		serves = false
	}
	l := &a.logs
	format := strings.ToLower(cmp.Or(l.format, a.getenv("BELAY_LOG")))
	levelName := strings.ToLower(cmp.Or(l.level, a.getenv("BELAY_LOG_LEVEL")))
	level, known := logLevels[cmp.Or(levelName, "info")]
	switch {
	case !known:
		return fmt.Errorf("--log-level or BELAY_LOG_LEVEL is %.40q; it must be debug, info, warn or error", levelName)
	case format == "off", format == "" && levelName == "" && !serves:
		return nil
	case format != "" && format != "text" && format != "json":
		return fmt.Errorf("--log or BELAY_LOG is %.40q; it must be text, json or off", format)
	}

	handler := func(w io.Writer, level slog.Level) slog.Handler {
		if format == "json" {
			return slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level})
		}
		return slog.NewTextHandler(w, &slog.HandlerOptions{Level: level})
	}
	l.queue = newLogQueue(a.err, slog.New(handler(a.err, slog.LevelWarn)))
	l.logger = slog.New(handler(l.queue, level))
	if format == "json" {
		l.remarks = slog.New(handler(l.queue, slog.LevelInfo))
		a.err = &screen{w: remarkWriter{l.remarks}, columns: a.err.columns}
	}
	if cmd.Flags().Lookup("quiet") != nil { // The log tells the progress.
		return cmd.Flags().Set("quiet", "true")
	}
	return nil
}

// remarkWriter makes a record of each thing that a command prints for a person.
type remarkWriter struct{ logger *slog.Logger }

func (w remarkWriter) Write(p []byte) (int, error) {
	level, text := slog.LevelInfo, string(p)
	for _, lead := range []string{"belay: ", "warning: "} {
		if rest, ok := strings.CutPrefix(text, lead); ok {
			level, text = slog.LevelWarn, rest
		}
	}
	if text = strings.TrimSpace(text); text != "" {
		w.logger.Log(context.Background(), level, "remark", "text", text)
	}
	return len(p), nil
}

// maxQueuedLines is how far the log may get ahead of its reader.
const maxQueuedLines = 4096

// logQueue writes lines in the background, so that a stderr that nobody reads holds
// up no run. It drops those for which it has no room, and says so later.
type logQueue struct {
	lines           chan string
	closing, closed chan struct{}
	dropped         atomic.Int64
}

func newLogQueue(w io.Writer, direct *slog.Logger) *logQueue {
	q := &logQueue{lines: make(chan string, maxQueuedLines), closing: make(chan struct{}), closed: make(chan struct{})}
	write := func(line string) {
		_, _ = io.WriteString(w, harmless(line)) // JSON lets some controls through.
		if len(q.lines) == 0 && q.dropped.Load() > 0 {
			direct.Warn("log lines dropped", "count", q.dropped.Swap(0))
		}
	}
	go func() {
		defer close(q.closed)
		for {
			select {
			case line := <-q.lines:
				write(line)
			case <-q.closing:
				for len(q.lines) > 0 {
					write(<-q.lines)
				}
				return
			}
		}
	}()
	return q
}

func (q *logQueue) Write(line []byte) (int, error) {
	select {
	case q.lines <- string(line):
	default:
		q.dropped.Add(1)
	}
	return len(line), nil
}

// close waits a moment for the lines so far to be written.
func (q *logQueue) close() {
	if q == nil {
		return
	}
	close(q.closing)
	within(lastWords, func() { <-q.closed })
}
