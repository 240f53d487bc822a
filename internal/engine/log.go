package engine

import (
	"context"
	"log/slog"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/spans"
	"github.com/belay/belay/internal/mask"
)

// eventLog logs events. It leaves out prompts, answers, arguments and results.
type eventLog struct {
	logger *slog.Logger
	tracer *spans.Tracer
}

func (l eventLog) write(e belaytype.Event) {
	ctx := context.Background()
	level, message := headline(e)
	if !l.logger.Enabled(ctx, level) {
		return
	}
	attrs, stepID := attrsOf(e), ""
	if e.Step != nil {
		stepID = e.Step.ID
	}
	if span := l.tracer.Current(e.RunID, stepID); span.IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, span) // A handler may look there.
		attrs = append(attrs, slog.String("trace_id", span.TraceID().String()), slog.String("span_id", span.SpanID().String()))
	}
	l.logger.LogAttrs(ctx, level, message, attrs...)
}

// MarksFailure reports whether a mark says that a try has failed. A run that then undoes itself never
// ends as failed: its failure is the reason of the request to undo it, which a person's request lacks.
func MarksFailure(mark *belaytype.Mark) bool {
	return mark.Kind == belaytype.MarkFailed || mark.Kind == belaytype.MarkUndoing && mark.Reason != ""
}

func headline(e belaytype.Event) (slog.Level, string) {
	switch {
	case e.Kind == belaytype.EventBreaker && e.Route.Open:
		return slog.LevelWarn, "breaker opened"
	case e.Kind == belaytype.EventBreaker:
		return slog.LevelInfo, "breaker closed"
	case e.Kind == belaytype.EventMark && e.Mark.Kind == belaytype.MarkFailed:
		return slog.LevelError, "run failed"
	case e.Kind == belaytype.EventMark && MarksFailure(e.Mark):
		return slog.LevelError, "run failed, and is being undone"
	case e.Kind == belaytype.EventMark && e.Mark.Takeover:
		return slog.LevelWarn, "run taken over"
	case e.Kind == belaytype.EventMark && slices.Contains([]belaytype.MarkKind{belaytype.MarkCrashed, belaytype.MarkPaused, belaytype.MarkWarned}, e.Mark.Kind):
		return slog.LevelWarn, "run " + string(e.Mark.Kind)
	case e.Kind == belaytype.EventMark && e.Mark.Step != "":
		return slog.LevelInfo, "step " + string(e.Mark.Kind)
	case e.Kind == belaytype.EventMark:
		return slog.LevelInfo, "run " + string(e.Mark.Kind)
	case e.Kind == belaytype.EventAttempt && e.Attempt.Class == failure.OK:
		return slog.LevelInfo, "check found nothing"
	case e.Kind == belaytype.EventAttempt:
		return slog.LevelWarn, "attempt failed"
	case e.Kind == belaytype.EventStepStarted:
		return slog.LevelDebug, "step started"
	case e.Kind != belaytype.EventStepEnded:
		return slog.LevelDebug, string(e.Kind)
	case e.Step.Kind == belaytype.KindUndo && e.Step.Status == belaytype.StepSucceeded:
		return slog.LevelInfo, "write undone"
	case e.Step.Status == belaytype.StepSucceeded && (e.Attempt == nil || !e.Attempt.Check):
		return slog.LevelDebug, "step ended"
	}
	return slog.LevelInfo, "step ended"
}

func attrsOf(e belaytype.Event) (attrs []slog.Attr) {
	add := func(key, value string) {
		if value != "" {
			attrs = append(attrs, slog.String(key, mask.OneLine(value)))
		}
	}
	add("run_id", e.RunID)
	add("agent", e.Agent)
	if s := e.Step; s != nil {
		add("step", s.ID)
		add("kind", string(s.Kind))
		add("tool", s.Tool)
		if e.Kind == belaytype.EventStepEnded {
			add("status", string(s.Status))
		}
		if e.Attempt == nil && (s.Status == belaytype.StepFailed || s.Status == belaytype.StepCorrection) {
			add("error", s.Text)
		}
	}
	if a := e.Attempt; a != nil {
		add("route", a.Route)
		if a.Check {
			attrs = append(attrs, slog.Bool("check", true))
		}
		add("class", string(a.Class))
		add("rule", a.Rule)
		add("delivery", string(a.Delivery))
		add("decision", string(a.Decision))
		if a.WaitMS > 0 {
			attrs = append(attrs, slog.Int64("wait_ms", a.WaitMS))
		}
		attrs = append(attrs, slog.Int64("duration_ms", a.Ended.Sub(a.Started).Milliseconds()))
		if a.Class != failure.OK {
			add("error", a.Message)
		}
	}
	if m := e.Mark; m != nil {
		add("step", m.Step)
		if m.Kind != belaytype.MarkAnswered { // An answer is a step's result.
			add("reason", m.Reason)
		}
		add("source", m.Source)
		if m.Takeover {
			attrs = append(attrs, slog.Bool("takeover", true))
		}
	}
	if e.Route != nil {
		add("route", e.Route.Route)
	}
	return attrs
}
