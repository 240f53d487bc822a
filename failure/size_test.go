package failure_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay/failure"
)

func TestLargeBodiesAreReadByExcerpt(t *testing.T) {
	t.Parallel()
	long, rows := strings.Repeat("word ", 100_000), strings.Repeat(`{"n":1},`, 50_000)
	chunks := strings.Repeat("data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n", 10_000)
	for name, test := range map[string]struct {
		from failure.Source
		body string
		want failure.Class
	}{
		"a long result":        {failure.Tool, `{"error":"one was skipped","rows":[` + rows + `{}]}`, failure.OK},
		"a cut result":         {failure.Tool, "{\n\"rows\":[" + rows, failure.Transient},
		"many lines":           {failure.Tool, strings.Repeat("{\"n\":1}\n", 50_000), failure.OK},
		"many lines, cut":      {failure.Tool, strings.Repeat("{\"n\":1}\n", 50_000) + `{"n`, failure.Transient},
		"a long error":         {failure.Tool, `{"ok":false,"error":"` + long + `rate limit exceeded"}`, failure.RateLimited},
		"a long answer":        {failure.Model, `{"choices":[{"message":{"content":"` + long + `"},"finish_reason":"stop"}]}`, failure.OK},
		"a long filtered one":  {failure.Model, `{"choices":[{"message":{"content":"` + long + `"},"finish_reason":"content_filter"}]}`, failure.Refused},
		"a long stream":        {failure.Model, chunks + "data: [DONE]\n\n", failure.OK},
		"a long stream, cut":   {failure.Model, chunks, failure.Transient},
		"a long closing event": {failure.Model, chunks + `data: {"text":"` + long + `","type":"response.completed"}` + "\n\n", failure.OK},
	} {
		got := failure.OK
		if e := failure.Classify(failure.Response{From: test.from, Status: 200, Body: []byte(test.body)}); e != nil {
			got = e.Class
			if e.NotRun {
				t.Errorf("%s: an excerpt was taken for proof", name)
			}
		}
		if got != test.want {
			t.Errorf("%s: %s, want %s", name, got, test.want)
		}
	}
	if e := mustFail(t, reply(400, `{"error":"`+long+`"}`)); !strings.Contains(e.Message, long) {
		t.Error("a long message was shortened before its secrets could be masked")
	}
}

// costlyShapes each repeat the smallest unit that makes one of the readers work.
var costlyShapes = []struct{ name, contentType, head, unit, tail string }{
	{"values", "application/json", "[]", "1 ", ""},
	{"lines", "application/json", "", "{}\n", ""},
	{"elements", "application/json", "[", "{},", "{}]"},
	{"members", "application/json", "{", `"A":1,`, `"error":"x"}`},
	{"messages", "application/json", "{", `"msg":"ok",`, `"error":"x"}`},
	{"error-members", "application/json", "{", `"error":{"a":1},`, `"b":1}`},
	{"long-name", "application/json", `{"error":{"`, "É_", `":"x"}}`},
	{"long-message", "application/json", `{"ok":false,"error":"`, `limit \u00e9 a `, `"}`},
	{"long-state", "application/json", `{"error":"x","status":"over`, `a_`, `"}`},
	{"long-number", "application/json", `{"error":{"retry_after":`, "9", `}}`},
	{"nested", "application/json", strings.Repeat(`{"error":`, 5000) + "[", "1,", `"x"]` + strings.Repeat("}", 5000)},
	{"open-brackets", "application/json", "", "[", ""},
	{"cut", "application/json", `{"a":[`, "1,", ""},
	{"graphql-errors", "application/json", `{"data":null,"errors":[{"message":"x"},`, "{},", "{}]}"},
	{"graphql-payloads", "application/json", `{"data":{`, `"a":{"userErrors":[1]},`, `"b":1}}`},
	{"graphql-payload", "application/json", `{"data":{"a":{`, `"b":null,`, `"userErrors":[1]}}}`},
	{"mcp-parts", "application/json", `{"jsonrpc":"2.0","result":{"isError":true,"content":[`, `{"text":""},`, "{}]}}"},
	{"answer-parts", "application/json", `{"output":[`, `{"content":[{}]},`, "{}]}"},
	{"events", "text/event-stream", "", "data:{}\n\n", ""},
	{"large-events", "text/event-stream", "", `data:{"choices":[{` + strings.Repeat(`"a":1,`, 10_000) + "\"b\":1}]}\n\n", ""},
	{"data-lines", "text/event-stream", "", "data:\n", ""},
	{"blank-lines", "text/event-stream", ":", "\n", ":"},
	{"tags", "text/html", "<html>", "<a>", ""},
	{"inputs", "text/html", "<html>", "<input a>", ""},
	{"attributes", "text/html", "<html><input ", "a ", ">"},
	{"title", "text/html", "<title>", "a &amp; ", "</title>"},
	{"xml", "application/xml", "<Error>", "<a>b", ""},
	{"text", "text/plain", "", "limit a ", ""},
}

// BenchmarkLargestBody shows that no body holds up a run.
func BenchmarkLargestBody(b *testing.B) {
	for _, shape := range costlyShapes {
		body := shape.head + strings.Repeat(shape.unit, 16<<20/len(shape.unit)) + shape.tail
		for _, r := range []failure.Response{{From: failure.Tool, Status: 200}, {From: failure.Model, Status: 200}, {From: failure.Tool, Status: 400}} {
			response := reply(r.Status, body, "Content-Type", shape.contentType)
			response.From = r.From
			b.Run(fmt.Sprintf("%s/%s-%d", shape.name, r.From, r.Status), func(b *testing.B) {
				for b.Loop() {
					_ = failure.Classify(response)
				}
			})
		}
	}
}
