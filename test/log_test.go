package test

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
)

// logged returns a function that reads the rig's log so far.
func (r *rig) logged(level slog.Level) func() []args {
	var text strings.Builder
	r.config.Logger = slog.New(slog.NewJSONHandler(&text, &slog.HandlerOptions{Level: level}))
	r.restart()
	return func() (lines []args) {
		for line := range strings.Lines(text.String()) {
			var fields args
			r.ok(json.Unmarshal([]byte(line), &fields))
			delete(fields, "time")
			lines = append(lines, fields)
		}
		return lines
	}
}

func TestTheLogTellsAnOperatorWhatWasDecided(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Breaker.Failures = 1
		log := r.logged(slog.LevelInfo)
		agent := agentOf(turns(call("made_up", args{}), charge, done), new(service).tool("charge", belay.Write, belaytest.LostReply))
		r.ok(r.ResolveDone(belay.WithSource(r.Context(), "ops"), "r1", r.pending(agent, belay.PendingKind("unknown")).Step, "rcpt-1"))
		r.run(agent, belay.StatusSucceeded)

		lines := log()
		var story []any
		for _, line := range lines {
			story = append(story, line["level"].(string)+" "+line["msg"].(string))
		}
		r.equal("the log", story, []any{"INFO run started", "INFO step ended", "WARN breaker opened", "WARN attempt failed", "WARN run paused",
			"INFO step resolved", "INFO run resumed", "INFO run succeeded"})
		steps := r.show().Steps
		r.equal("the correction", lines[1]["error"], strings.ReplaceAll(steps[1].Text, "\n", " "))
		lost := steps[3].Attempts[0]
		r.equal("the attempt", lines[3], args{"level": "WARN", "msg": "attempt failed", "run_id": "r1", "agent": "billing", "step": "2.0", "kind": "tool",
			"tool": "charge", "route": lost.Route, "class": "transient", "rule": lost.Rule, "delivery": "unknown", "decision": "pause", "duration_ms": 0.0, "error": lost.Message})
		r.equal("the decision", lines[5], args{"level": "INFO", "msg": "step resolved", "run_id": "r1", "agent": "billing", "step": "2.0", "reason": "done", "source": "ops"})
	})
}

func TestTheLogHoldsNoContentSecretOrControl(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.Secrets, r.in.Prompt = []string{"hunter2-hunter2"}, "private"
		log := r.logged(slog.LevelDebug)
		hostile := &failure.Error{Class: failure.Transient, NotRun: true, Message: "a\nb\x1b[2J\u009b\u202e hunter2-hunter2"}
		r.run(agentOf(turns(call("charge", args{"note": "private"}), say("private")), replying(hostile, "private").tool("charge", belay.Write)), belay.StatusSucceeded)

		var text strings.Builder
		for _, line := range log() {
			for _, value := range line {
				if value, ok := value.(string); ok {
					text.WriteString(value)
				}
			}
		}
		r.contains(text.String(), "step started", "a b\ufffd[2J")
		r.lacks(text.String(), "private", "hunter2", "\n", "\x1b", "\u009b", "\u202e")
	})
}

func TestLogLinesNameTheirSpans(t *testing.T) {
	scenario(t, func(r *rig) {
		spans, log := r.traced(false), r.logged(slog.LevelInfo)
		r.run(agentOf(script(down, done)), belay.StatusSucceeded)
		lines := log()
		r.equal("lines", len(lines), 3)
		for i, n := range []int{0, 1, 0} { // The run starts, an attempt fails, and the run ends.
			span := spans.Started()[n].SpanContext()
			r.equal("ids", []any{lines[i]["trace_id"], lines[i]["span_id"]}, []any{span.TraceID().String(), span.SpanID().String()})
		}
	})
}
