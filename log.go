package belay

import (
	"context"
	"log/slog"
	"slices"
)

// logTo returns an observer that logs events. It leaves out arguments and results.
func logTo(logger *slog.Logger) func(Event) {
	return func(e Event) {
		level, message := headline(e)
		if ctx := context.Background(); logger.Enabled(ctx, level) {
			logger.LogAttrs(ctx, level, message, attrsOf(e)...)
		}
	}
}

func headline(e Event) (slog.Level, string) {
	switch {
	case e.Kind == EventBreaker && e.Route.Open:
		return slog.LevelWarn, "breaker opened"
	case e.Kind == EventBreaker:
		return slog.LevelInfo, "breaker closed"
	case e.Kind == EventMark && e.Mark.Kind == MarkFailed:
		return slog.LevelError, "run failed"
	case e.Kind == EventMark && slices.Contains([]MarkKind{MarkCrashed, MarkPaused, MarkWarned}, e.Mark.Kind):
		return slog.LevelWarn, "run " + string(e.Mark.Kind)
	case e.Kind == EventMark && e.Mark.Step != "":
		return slog.LevelInfo, "step " + string(e.Mark.Kind)
	case e.Kind == EventMark:
		return slog.LevelInfo, "run " + string(e.Mark.Kind)
	case e.Kind == EventAttempt:
		return slog.LevelWarn, "attempt failed"
	case e.Kind == EventStepStarted:
		return slog.LevelDebug, "step started"
	case e.Step.Status == StepSucceeded:
		return slog.LevelDebug, "step ended"
	}
	return slog.LevelInfo, "step ended"
}

func attrsOf(e Event) (attrs []slog.Attr) {
	add := func(key, value string) {
		if value != "" {
			attrs = append(attrs, slog.String(key, value))
		}
	}
	add("run_id", e.RunID)
	add("agent", e.Agent)
	if s := e.Step; s != nil {
		add("step", s.ID)
		add("kind", string(s.Kind))
		add("tool", s.Tool)
		add("status", string(s.Status))
	}
	if a := e.Attempt; a != nil {
		add("route", a.Route)
		add("class", string(a.Class))
		add("rule", a.Rule)
		add("delivery", string(a.Delivery))
		add("decision", string(a.Decision))
		add("error", a.Message)
		if a.WaitMS > 0 {
			attrs = append(attrs, slog.Int64("wait_ms", a.WaitMS))
		}
	}
	if m := e.Mark; m != nil {
		add("step", m.Step)
		add("reason", m.Text)
		add("source", m.Source)
	}
	if e.Route != nil {
		add("route", e.Route.Route)
	}
	return attrs
}
