package failure

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/lists"
)

// inValue finds a failure in one JSON value of a 2xx.
func inValue(from Source, value gjson.Result) *report {
	switch {
	case from == Model:
		return inAnswer(value)
	case !value.IsObject():
		return nil
	case isRPC(value):
		return inRPC(value)
	}
	return cmp.Or(inToolResult(value), inTask(value), inGraphQL(value), inEnvelope(value))
}

func isRPC(message gjson.Result) bool {
	if message.Get("jsonrpc").Exists() {
		return true
	}
	// Version 1 has exactly these members.
	return message.Get("error").Exists() && message.Get("id").Exists() && message.Get("result").Raw == "null" && len(message.Map()) == 3
}

func inRPC(message gjson.Result) *report {
	if detail := message.Get("error"); !isEmpty(detail) && (isError(detail) || isEmpty(message.Get("result"))) {
		found := describeJSON(detail)
		found.started = true // Servers answer so for a handler that throws.
		return found
	}
	result := message.Get("result")
	return cmp.Or(inToolResult(result), inTask(result))
}

// inToolResult reads an MCP tool's result.
func inToolResult(result gjson.Result) *report {
	if result.Get("isError").Type != gjson.True || !result.Get("content").IsArray() {
		return nil
	}
	return describe(texts(result.Get("content")))
}

func texts(parts gjson.Result) string {
	lines := lists.Map(parts.Get("#.text").Array(), func(text gjson.Result) string { return text.Str })
	return strings.Join(lines, "\n")
}

// inTask reads an A2A agent's answer to a message.
func inTask(result gjson.Result) *report {
	var status gjson.Result
	if task := result.Get("task.status"); strings.HasPrefix(task.Get("state").Str, "TASK_STATE_") {
		status = task
	}
	if update := result.Get("statusUpdate"); update.Exists() {
		status = update.Get("status")
	} else if kind := result.Get("kind").Str; kind == "task" || kind == "status-update" {
		status = result.Get("status")
	}
	state := strings.TrimPrefix(plain(status.Get("state").Str), "taskstate")
	if state == "" {
		return nil
	}
	message := strings.TrimSpace("the task's state is " + status.Get("state").Str + "\n" + texts(status.Get("message.parts")))
	switch state {
	case "rejected":
		return settle(verdict{name: "task-rejected", class: Permanent}, message)
	case "authrequired":
		return settle(verdict{name: "task-needs-auth", class: Auth, inDoubt: true}, message)
	case "failed", "canceled":
		found := describeText(message)
		found.inDoubt = true
		return found
	}
	return nil
}

// inGraphQL finds errors that left no data. Some data is a success, and the
// errors stay in the result for the model to see.
func inGraphQL(reply gjson.Result) *report {
	data := reply.Get("data")
	if !data.IsObject() && data.Raw != "null" {
		return nil
	}
	errs := reply.Get("errors")
	if !errs.Get("0.message").Exists() {
		return inUserErrors(data)
	}
	if hasData(data) {
		return nil
	}
	found := describeJSON(errs)
	// GraphQL sends data only once execution has begun, and an error below the top
	// field can null a mutation that ran.
	found.started, found.inDoubt = true, errs.Get("#(path.1)").Exists()
	return found
}

// inUserErrors finds mutations whose payloads hold nothing but userErrors.
func inUserErrors(data gjson.Result) *report {
	if !strings.Contains(data.Raw, `serErrors"`) {
		return nil
	}
	var detail gjson.Result
	for _, payload := range data.Get("@values").Array() {
		rejected := false
		for name, value := range payload.Map() {
			if strings.HasSuffix(plain(name), "usererrors") && !isEmpty(value) {
				detail, rejected = value, true
			} else if name != "__typename" && !isEmpty(value) && hasData(value) {
				return nil
			}
		}
		if !rejected {
			return nil
		}
	}
	found := describeJSON(detail)
	found.inner = http.StatusUnprocessableEntity
	return found
}

// hasData reports whether a value is neither null nor an object whose members are all null.
func hasData(value gjson.Result) bool {
	for _, member := range value.ForEach {
		if member.Type != gjson.Null {
			return true
		}
	}
	return value.IsArray()
}
