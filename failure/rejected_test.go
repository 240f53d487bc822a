package failure_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/belay/belay/failure"
)

func rejection(from failure.Source, status int, message, param string) *failure.Error {
	body, _ := json.Marshal(map[string]any{"error": map[string]string{"type": "invalid_request_error", "message": message, "param": param}})
	return failure.Classify(failure.Response{From: from, Status: status, Body: body})
}

func TestRejectedPartKeepsItsPlace(t *testing.T) {
	t.Parallel()
	got := rejection(failure.Model, 400, "Invalid value: string too long.", "input[12].arguments")
	if got.Rejected != failure.PartArguments || got.Class != failure.InvalidRequest || !strings.Contains(got.Message, "input[12].arguments") {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyAModelRejectsAPart(t *testing.T) {
	t.Parallel()
	if got := rejection(failure.Tool, 400, "the image is too large", ""); got.Rejected != "" {
		t.Errorf("got %+v", got)
	}
}

func TestNotFound(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		"ENOENT: no such file or directory, stat 'a'",
		"ENOENT: no such file or directory, open '/src/module/tool.py'",
		"cat: exit status 1: cat: notes.txt: No such file or directory",
		"FileNotFoundError: [Errno 2] No such file or directory: 'command'",
		"File src/command not found",
		"Error: File does not exist.",
		"The system cannot find the path specified.",
		"NOT_FOUND: order 17",
		"No results found for 'belay'",
		"No files matched the pattern",
		"sql: no rows in result set",
		"Could not find page with ID 17",
		"NoSuchKey: The specified key does not exist.",
		"Request failed with status code 404",
		`{"ok":false,"error":"channel_not_found"}`,
		"error: pathspec 'x' did not match any file(s) known to git",
	} {
		if !failure.NotFound(0, text) {
			t.Errorf("%q should be a thing not found", text)
		}
	}
	for _, text := range []string{
		"bash: jq: command not found",
		"sh: 1: jq: not found",
		`exec: "jq": executable file not found in $PATH`,
		"spawn rg ENOENT",
		"Method not found",
		"Tool 'stat' not found",
		"Tool read_file not found",
		"ModuleNotFoundError: No module named 'yaml'",
		"Error: Cannot find module 'zod'",
		"dial tcp: lookup db: no such host",
		"getaddrinfo ENOTFOUND db",
		"Host not found",
		"API key not found",
		`column "price" does not exist`,
		"path is required",
		"the file already exists",
		"",
	} {
		if failure.NotFound(0, text) {
			t.Errorf("%q should not be a thing not found", text)
		}
	}
	for status, want := range map[int]bool{404: true, 410: true, 400: true, 401: false, 429: false, 503: false} {
		if failure.NotFound(status, "user not found") != want {
			t.Errorf("with status %d, want %v", status, want)
		}
	}
}

func TestFailingTestsAreNoRejectionOfTheArguments(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]failure.Class{
		"test_sum: expected 3, got 4\n1 failed, 12 passed in 0.2s": failure.Permanent,
		"--- FAIL: TestSum\n    sum_test.go:9: expected 3":         failure.Permanent,
		"a.ts(3,1): error TS1005: ';' expected.":                   failure.Permanent,
		"error: expected one of `,`\nerror: could not compile":     failure.Permanent,
		"validation failed: limit must be a number":                failure.InvalidRequest,
		"item 2 failed validation: expected a string":              failure.InvalidRequest,
	} {
		if got := failure.FromText(text); got.Class != want {
			t.Errorf("%q is %s by rule %s, want %s", text, got.Class, got.Rule, want)
		}
	}
}
