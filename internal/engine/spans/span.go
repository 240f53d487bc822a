package spans

import (
	"cmp"
	"context"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/money"
	"github.com/belay/belay/model"
)

// maxName bounds a name or an id that a model or a client has chosen.
const maxName = 200

// Span covers one owner's work on a run, an inner agent, or a step with its retries.
type Span struct {
	tracer *Tracer
	place
	operation, agent, session, arguments string
	// masker is nil for a run, whose text all comes from the journal.
	masker *mask.Masker
	// relayed is set for a step behind the gateway.
	relayed bool
	// reference is set if later parts of the run are to link to this span.
	reference string

	mu sync.Mutex
	// span is nil until startAt has been called, for a call that is made [Elsewhere].
	span    trace.Span
	startAt func(time.Time)

	try, attempts int
	usage         model.Usage
	cost          money.Sum
	// asked describes the last model that was asked.
	asked []attribute.KeyValue
	hold  event.HoldKind
	// ended is the status, once an event has given one. The cause is the class of
	// the last failure, and why is its text.
	ended, cause, why string
	// undone is set if the run is cancelled because this owner has finished undoing it, which is no error.
	undone bool
}

func (s *Span) start(ctx context.Context, subject string, attrs []attribute.KeyValue, options ...trace.SpanStartOption) context.Context {
	attrs = append(attrs, runID.String(s.run))
	if s.operation != vetAnswer {
		attrs = append(attrs, operation.String(s.operation))
	}
	attrs = withText(withText(attrs, agentName, s.agent), conversationID, s.session)
	ctx, s.span = s.tracer.tracer.Start(ctx, strings.TrimSpace(s.operation+" "+subject), append(options, trace.WithAttributes(attrs...))...)
	if s.operation == executeTool && s.wantsContent() {
		s.span.SetAttributes(attribute.KeyValue{Key: toolArguments, Value: s.writer().json(s.arguments)})
	}
	s.tracer.opened(s)
	return context.WithValue(ctx, spanKey{}, s)
}

func withText(attrs []attribute.KeyValue, key attribute.Key, text string) []attribute.KeyValue {
	if text == "" {
		return attrs
	}
	return append(attrs, key.String(text))
}

func (s *Span) wantsContent() bool { return s.tracer.content && s.span.IsRecording() }

// Recording reports whether anyone will see a model request's span.
func (s *Span) Recording() bool { return s != nil && s.span.IsRecording() }

// Reference returns the traceparent to journal with the step's events, or "".
func (s *Span) Reference() string {
	if s == nil {
		return ""
	}
	return s.reference
}

// Asking notes the model that an attempt is about to ask, and the request.
func (s *Span) Asking(info model.Info, req *model.Request) {
	if s == nil || s.operation != chat || !s.span.IsRecording() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	name := mask.Cut(mask.OneLine(s.masker.Known(cmp.Or(info.Model, info.ID))), maxName)
	s.span.SetName(chat + " " + name)
	host, port, _ := net.SplitHostPort(info.Address)
	s.asked = withText([]attribute.KeyValue{providerName.String(providerOf(info.Provider, host)), requestModel.String(name)},
		serverAddress, s.masker.Known(host))
	if number, err := strconv.Atoi(port); err == nil {
		s.asked = append(s.asked, serverPort.Int(number))
	}
	if !s.relayed {
		s.Sending(true, func() *model.Request { return req })
	}
}

// Sending notes what a model is sent. The gateway calls it, since its request is not
// the executor's.
func (s *Span) Sending(stream bool, request func() *model.Request) {
	if s == nil || s.operation != chat {
		return
	}
	if stream {
		s.span.SetAttributes(requestStream.Bool(true))
	}
	if s.wantsContent() {
		s.span.SetAttributes(s.request(request())...)
	}
}

// Record notes an event that has been committed.
func (s *Span) Record(e *event.Event) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.span != nil:
	case e.Attempt != nil:
		s.startAt(time.Now().Add(-e.At.Sub(e.Attempt.Started))) // Events are by the store's clock.
	case e.Result != nil || e.Hold != nil:
		s.startAt(time.Now())
	default:
		return
	}
	if !s.span.IsRecording() {
		return
	}
	if e.Attempt != nil {
		s.attempted(e.Attempt, e.At)
	}
	switch s.hold = ""; {
	case e.Hold != nil:
		s.hold = e.Hold.Kind
	case e.Result != nil:
		s.finished(e.Result)
	case e.Type == event.Started:
		s.span.SetAttributes(withText(nil, runScope, e.Start.Scope)...)
		s.prompted(e.Start.Prompt)
	case e.Type == event.Retried:
		s.span.SetAttributes(runTry.Int(s.try + 1))
	case e.Type == event.Ended:
		s.concluded(e.Status, e.Output, e.Reason)
		s.undone = e.Status == event.StatusCancelled
	case e.Type == event.UndoAsked: // An owner asks for that only when the run has failed for good.
		s.concluded(event.StatusFailed, "", e.Reason)
	case e.Type == event.Paused:
		s.ended = string(event.StatusPaused)
	}
}

func (s *Span) attempted(a *event.Attempt, ended time.Time) {
	attrs := []attribute.KeyValue{route.String(a.Route), durationMS.Int64(ended.Sub(a.Started).Milliseconds())}
	switch {
	case a.Absent:
		attrs = append(attrs, check.String("not_found"))
	case a.Check && a.Failure != nil:
		attrs = append(attrs, check.String("failed"))
	case a.Check:
		attrs = append(attrs, check.String("found"))
	default:
		s.attempts++
		attrs = append(attrs, attemptNumber.Int(s.attempts))
		s.span.SetAttributes(route.String(a.Route))
	}
	if f := a.Failure; f == nil {
		attrs = append(attrs, class.String(string(failure.OK)))
	} else {
		s.cause, s.why = string(f.Class), f.Message
		sent := "unknown"
		if f.NotRun {
			sent = "not_run"
		}
		attrs = withText(append(attrs, class.String(s.cause), delivery.String(sent)), rule, f.Rule)
		if s.tracer.content {
			attrs = append(attrs, errorText.String(f.Message))
		}
	}
	if a.Usage != nil {
		s.spend(*a.Usage)
	}
	if s.operation == chat {
		s.charge(a)
	}
	if a.Wait > 0 {
		attrs = append(attrs, waitMS.Int64(a.Wait.Duration().Milliseconds()))
	}
	if a.Decision == event.Shrink {
		s.span.SetAttributes(compacted.Bool(true))
	}
	s.span.AddEvent(attemptEvent, trace.WithAttributes(withText(attrs, decision, string(a.Decision))...))
}

func (s *Span) finished(result *event.Result) {
	s.ended = string(result.Outcome)
	s.span.SetAttributes(withText(nil, handoff, result.Handoff)...)
	switch answer := result.Answer; {
	case !result.Outcome.OK():
		if s.why = result.Text; result.Outcome == event.Denied {
			s.cause = ""
		}
		if result.Invented { // Names that a model makes up are not few.
			s.span.SetName(s.operation)
		}
	case answer != nil:
		s.span.SetAttributes(finishReasons.StringSlice([]string{finishOf(answer)}))
		s.spend(answer.Usage)
		s.answered(answer)
	case s.wantsContent():
		s.span.SetAttributes(attribute.KeyValue{Key: toolResult, Value: s.writer().json(result.Text)})
	}
}

func finishOf(answer *model.Answer) string {
	switch {
	case answer.Finish == model.Truncated:
		return "length"
	case answer.Finish != model.Complete:
		return string(answer.Finish)
	case len(model.Calls(answer.Parts)) > 0:
		return "tool_call"
	}
	return "stop"
}

func (s *Span) concluded(status event.Status, output, reason string) {
	if s.ended, s.why = string(status), reason; status == event.StatusSucceeded {
		s.answered(&model.Answer{Parts: []model.Part{{Text: output}}})
	}
}

// Leave ends the span of an inner agent.
func (s *Span) Leave(output string, err error) {
	if s != nil && err == nil {
		s.concluded(event.StatusSucceeded, output, "")
	}
	s.End(err)
}

// End ends the span. The error is what stopped the work, such as a pause.
func (s *Span) End(err error) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.span == nil {
		return
	}
	if s.ended == "" {
		s.ended = string(s.tracer.statusOf(err))
	}
	switch s.ended {
	case string(event.StatusPaused):
		s.ended = cmp.Or(string(s.hold), s.ended)
	case string(event.StatusRunning):
		s.ended = "interrupted"
		s.fail(s.ended)
	case string(event.StatusCancelled):
		if !s.undone {
			s.fail(s.ended)
		}
	case string(event.Failed), string(event.Correction), string(event.Denied):
		s.fail(cmp.Or(s.cause, s.ended))
	}
	if s.operation == chat && s.asked == nil { // No model could be asked.
		s.span.SetAttributes(providerName.String(providerOf("", "")))
	}
	if s.noteCost(); s.attempts > 0 {
		s.span.SetAttributes(attempts.Int(s.attempts))
	}
	s.span.SetAttributes(append(s.asked, status.String(s.ended))...)
	s.tracer.closed(s)
	s.span.End()
}

func (s *Span) fail(kind string) {
	s.span.SetAttributes(errorType.String(kind))
	if s.asked != nil {
		reason := "error"
		if kind == string(failure.Refused) {
			reason = "content_filter"
		}
		s.span.SetAttributes(finishReasons.StringSlice([]string{reason}))
	}
	description := ""
	if s.wantsContent() {
		description = s.writer().text(s.why)
	}
	s.span.SetStatus(codes.Error, description)
}
