package a2a

import (
	"fmt"
	"slices"
	"strings"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/internal/content"
)

// failedStates are the states in which a task stays without having succeeded. None
// is transient, for asking again would change nothing.
var failedStates = map[sdk.TaskState]struct {
	class       failure.Class
	rule, words string
}{
	sdk.TaskStateRejected:      {failure.Refused, "a2a-rejected", "was rejected"},
	sdk.TaskStateFailed:        {failure.Permanent, "a2a-failed", "failed"},
	sdk.TaskStateCanceled:      {failure.Permanent, "a2a-cancelled", "was cancelled"},
	sdk.TaskStateInputRequired: {failure.InvalidRequest, "a2a-input-required", "needs more input"},
	sdk.TaskStateAuthRequired:  {failure.Auth, "a2a-auth-required", "needs authorization"},
}

// answer is a task or else a message, and the JSON that it came from.
type answer struct {
	task    *sdk.Task
	message *sdk.Message
	raw     gjson.Result
}

// final reports whether there is nothing more to wait for.
func (a answer) final() bool {
	if a.task == nil {
		return true
	}
	_, failed := failedStates[a.task.Status.State]
	return failed || a.task.Status.State == sdk.TaskStateCompleted
}

func (a answer) outcome(rules []failure.Rule) (route.Result, error) {
	if a.task != nil && a.task.Status.State != sdk.TaskStateCompleted {
		return route.Result{}, a.failure()
	}
	result := a.result()
	if failed := failure.Match(content.Response([]byte(result.Text)), rules...); failed != nil {
		if a.task != nil && (failed.Class == failure.Transient || failed.Class == failure.RateLimited) {
			failed.Class = failure.Permanent // the task would give the same answer for ever
		}
		return route.Result{}, failed
	}
	return result, nil
}

func (a answer) failure() *failure.Error {
	state := a.task.Status.State
	verdict := failedStates[state]
	message := fmt.Sprintf("the agent's task %s %s", a.task.ID, verdict.words)
	if why := a.statusMessage().Text; why != "" {
		message += ": " + why
	}
	return &failure.Error{Class: verdict.class, Rule: verdict.rule, Message: message,
		NotRun: state == sdk.TaskStateRejected && len(a.task.Artifacts) == 0}
}

// result is a message's content, or a task's artifacts, or if it has none the
// agent's last message.
func (a answer) result() route.Result {
	var out rendering
	switch {
	case a.task == nil:
		out.add(a.message.Parts, a.raw)
	case len(a.task.Artifacts) > 0:
		raw := a.raw.Get("artifacts").Array()
		for i, artifact := range a.task.Artifacts {
			if artifact != nil && i < len(raw) {
				out.add(artifact.Parts, raw[i])
			}
		}
	case a.task.Status.Message != nil:
		return a.statusMessage()
	default:
		for i, message := range slices.Backward(a.task.History) {
			if message != nil && message.Role == sdk.MessageRoleAgent {
				out.add(message.Parts, a.raw.Get(fmt.Sprint("history.", i)))
				break
			}
		}
	}
	return out.result()
}

func (a answer) statusMessage() route.Result {
	var out rendering
	if message := a.task.Status.Message; message != nil {
		out.add(message.Parts, a.raw.Get("status.message"))
	}
	return out.result()
}

// rendering collects the text and media of a result.
type rendering struct {
	lines []string
	route.Result
}

// add appends the parts of one message or artifact, whose JSON is holder.
func (r *rendering) add(parts sdk.ContentParts, holder gjson.Result) {
	raw := holder.Get("parts").Array()
	// Text parts in a row are chunks of one text, cut wherever a stream cut them.
	var text strings.Builder
	for i, part := range parts {
		if part == nil || i >= len(raw) {
			continue
		}
		if chunk, ok := part.Content.(sdk.Text); ok {
			text.WriteString(string(chunk))
			continue
		}
		r.lines = append(r.lines, text.String())
		text.Reset()
		switch value := part.Content.(type) {
		case sdk.Raw:
			file := content.Result(value, part.MediaType)
			r.lines, r.Media = append(r.lines, file.Text), append(r.Media, file.Media...)
		case sdk.URL:
			r.lines = append(r.lines, string(value))
		default:
			r.lines = append(r.lines, raw[i].Get("data").Raw)
		}
	}
	r.lines = append(r.lines, text.String())
}

func (r *rendering) result() route.Result {
	r.Text = strings.Join(slices.DeleteFunc(r.lines, func(line string) bool { return line == "" }), "\n")
	return r.Result
}
