package failure_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/belay/belay/failure"
)

func TestCode(t *testing.T) {
	t.Parallel()
	declined := failure.Rule{Class: failure.Permanent, When: func(failure.Response) bool { return true }}
	for body, want := range map[string]string{
		`{"error":{"type":"card_error","code":"card_declined","decline_code":"insufficient_funds"}}`:       "insufficient_funds",
		`{"error":{"type":"card_error","code":"card_declined"}}`:                                           "card_declined",
		`{"type":"error","error":{"type":"overloaded_error","code":null}}`:                                 "overloaded_error",
		`[{"error":{"code":400,"status":"INVALID_ARGUMENT","details":[{},{"reason":"API_KEY_INVALID"}]}}]`: "API_KEY_INVALID",
		`{"error":{"code":429,"status":"RESOURCE_EXHAUSTED"}}`:                                             "RESOURCE_EXHAUSTED",
		`{"ok":false,"error":"channel_not_found"}`:                                                         "channel_not_found",
		`{"errors":[{"message":"No.","extensions":{"code":"FORBIDDEN"}}]}`:                                 "FORBIDDEN",
		`{"code":21211,"message":"Not a number."}`:                                                         "21211",
		`{"type":"https://pay.example/problems/out-of-credit"}`:                                            "out-of-credit",
		`{"__type":"com.amazon.coral#ThrottlingException"}`:                                                "ThrottlingException",
		`<Error><Code>NoSuchKey</Code></Error>`:                                                            "NoSuchKey",
		`{"type":"payment","status":"declined"}`:                                                           "",
		`{"type":"error","code":402}`:                                                                      "",
		`{"error":"The card was declined."}`:                                                               "",
		`{"code":"a\u001b[2J"}`:                                                                            "",
		`{"code":"` + strings.Repeat("x", 65) + `"}`:                                                       "",
		`declined`: "",
	} {
		for name, got := range map[string]*failure.Error{
			"Classify": failure.Classify(failure.Response{Status: http.StatusPaymentRequired, Body: []byte(body)}),
			"Match":    failure.Match(failure.Response{Status: http.StatusOK, Body: []byte(body)}, declined),
			"FromText": failure.FromText(body),
		} {
			if got.Code != want {
				t.Errorf("%s(%s): got %q, want %q", name, body, got.Code, want)
			}
		}
	}
}
