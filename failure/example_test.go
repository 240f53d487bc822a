package failure_test

import (
	"fmt"

	"github.com/belay/belay/failure"
)

func ExampleClassify() {
	e := failure.Classify(failure.Response{
		From:   failure.Tool,
		Status: 200,
		Body:   []byte(`{"ok": false, "error": "Rate limit exceeded. Try again in 1m30s."}`),
	})
	fmt.Println(e.Class, e.Rule, e.RetryAfter, e.NotRun)
	// Output: rate_limited throttled 1m30s true
}

func ExampleEquals() {
	refused := failure.Equals("resultCode", "Refused", failure.Permanent)
	response := failure.Response{From: failure.Tool, Status: 200, Body: []byte(`{"reference": "88", "resultCode": "Refused"}`)}
	fmt.Println(failure.Classify(response) == nil)
	fmt.Println(failure.Classify(response, refused).Class)
	// Output:
	// true
	// permanent
}
