package grpc

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/route/internal/content"
)

// refusals are the codes by which a server declines a call, as HTTP does with a
// 4xx. After any other, the call may have run.
var refusals = map[codes.Code]failure.Class{
	codes.InvalidArgument:    failure.InvalidRequest,
	codes.OutOfRange:         failure.InvalidRequest,
	codes.NotFound:           failure.Permanent,
	codes.AlreadyExists:      failure.Permanent,
	codes.FailedPrecondition: failure.Permanent,
	codes.Unauthenticated:    failure.Auth,
	codes.PermissionDenied:   failure.Auth,
	codes.ResourceExhausted:  failure.RateLimited,
	codes.Unimplemented:      failure.Transient, // another route may serve
}

var (
	oversized     = regexp.MustCompile(`(?i)larger than max|exceeds (the )?max(imum)?[a-z ]* size|message (length )?too large`)
	inbound       = regexp.MustCompile(`(?i)received|exceeds`)
	longTermQuota = regexp.MustCompile(`(?i)per[ _-]?(day|month)|daily|monthly`)
	// clientError matches what grpc-go makes of a proxy's plain HTTP 4xx.
	clientError = regexp.MustCompile(`^unexpected HTTP status code received from server: (4\d\d)`)
)

// unusable describes a route that cannot take a call, so that another may.
func unusable(format string, args ...any) *failure.Error {
	return &failure.Error{Class: failure.Transient, Rule: "grpc-unusable", NotRun: true, Message: fmt.Sprintf(format, args...)}
}

// unreached describes a failure that came before the call was sent.
func unreached(s *status.Status) *failure.Error {
	failed := describe(s)
	failed.NotRun = true
	if failed.Class == failure.Permanent || failed.Class == failure.InvalidRequest {
		failed.Class = failure.Transient
	}
	if strings.Contains(s.Message(), "does not look like a TLS handshake") {
		failed.Message += "; if the server has no TLS, set plaintext"
	}
	return failed
}

// classify returns the failure of a call that ended with s.
func (t *trip) classify(s *status.Status, rules []failure.Rule) *failure.Error {
	if t.streams.Load() == 0 {
		return unreached(s)
	}
	failed := describe(s)
	_, refusal := refusals[s.Code()]
	failed.NotRun = refusal && t.ended.Load()
	switch proxy := clientError.FindStringSubmatch(s.Message()); {
	case proxy != nil && !t.ended.Load():
		if failed.NotRun = true; proxy[1] == "429" {
			failed.Class = failure.RateLimited
		}
	case s.Code() == codes.NotFound && failed.NotRun:
		failed.Status = http.StatusNotFound
	case s.Code() == codes.ResourceExhausted && oversized.MatchString(s.Message()):
		// Either the server refused the request, or the response of a call that
		// ran was too large for one of the two sides.
		failed.Rule, failed.Class = "too-large", failure.Permanent
		if failed.NotRun = failed.NotRun && !t.began.Load() && inbound.MatchString(s.Message()); failed.NotRun {
			failed.Class = failure.InvalidRequest
		}
	}
	pushBack(failed, t.trailer.Get("grpc-retry-pushback-ms"))
	if ruled := failure.Match(content.Response(asJSON(s)), rules...); ruled != nil && t.ended.Load() {
		failed.Class, failed.Rule = ruled.Class, ruled.Rule
	}
	return failed
}

// describe reads a status and its details, and says nothing of delivery.
func describe(s *status.Status) *failure.Error {
	name := codeName(s)
	failed := &failure.Error{
		Class:   failure.Transient,
		Rule:    "grpc-" + strings.ToLower(strings.ReplaceAll(name, "_", "-")),
		Message: name + ": " + s.Message(),
		Guessed: s.Code() == codes.Unknown,
		Err:     s.Err(),
	}
	if class, ok := refusals[s.Code()]; ok {
		failed.Class = class
	} else if s.Code() == codes.DataLoss {
		failed.Class = failure.Permanent
	}
	for _, detail := range s.Details() {
		switch detail := detail.(type) {
		case *errdetails.RetryInfo:
			failed.RetryAfter = max(0, detail.GetRetryDelay().AsDuration())
		case *errdetails.BadRequest:
			for _, violation := range detail.GetFieldViolations() {
				failed.Message += "\n" + violation.GetField() + ": " + violation.GetDescription()
			}
			if failed.Class == failure.Permanent {
				failed.Class = failure.InvalidRequest
			}
		case *errdetails.PreconditionFailure:
			for _, violation := range detail.GetViolations() {
				failed.Message += "\n" + violation.GetSubject() + ": " + violation.GetDescription()
			}
		case *errdetails.QuotaFailure:
			for _, violation := range detail.GetViolations() {
				failed.Message += "\n" + strings.TrimSpace(violation.GetQuotaId()+" "+violation.GetSubject()) + ": " + violation.GetDescription()
			}
		}
	}
	if failed.Class == failure.RateLimited && longTermQuota.MatchString(failed.Message) {
		failed.Class = failure.Quota
	}
	return failed
}

// pushBack applies the server's retry pushback: a wait in milliseconds, or
// anything else for "do not".
func pushBack(failed *failure.Error, values []string) {
	if len(values) == 0 {
		return
	}
	wait, err := strconv.ParseUint(values[0], 10, 32)
	switch {
	case err == nil && len(values) == 1:
		failed.RetryAfter = max(failed.RetryAfter, time.Duration(wait)*time.Millisecond)
	case failed.Class == failure.Transient || failed.Class == failure.RateLimited:
		// Quota is not retried, and still lets another route try.
		failed.Class, failed.Rule, failed.RetryAfter, failed.Guessed = failure.Quota, "grpc-pushback", 0, false
	}
}

// asJSON shows a status to rules as Google's JSON APIs would.
func asJSON(s *status.Status) []byte {
	details := []json.RawMessage{}
	for _, detail := range s.Proto().GetDetails() {
		if text, err := protojson.Marshal(detail); err == nil {
			details = append(details, text)
		}
	}
	body, _ := json.Marshal(map[string]any{"error": map[string]any{ // it holds only strings and valid JSON
		"status": codeName(s), "message": s.Message(), "details": details,
	}})
	return body
}

func codeName(s *status.Status) string { return code.Code(s.Proto().GetCode()).String() }
