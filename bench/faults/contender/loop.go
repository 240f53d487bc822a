package contender

import (
	"fmt"
	"strings"

	"github.com/belay/belay/bench/faults/task"
	"github.com/belay/belay/model"
)

// loop is the usual agent loop.
type loop struct {
	ask  func(*model.Request) (*model.Answer, error)
	call func(model.Call) (string, error)
	// refund makes the call that takes the charge back, if the model says that the order is not shipped.
	// It may be nil.
	refund func(model.Call) (string, error)
	// tell gives a tool's error to the model. Otherwise it ends the run, unless it is the carrier's refusal.
	tell bool
}

func (l loop) converse(run int) (string, error) {
	request := &model.Request{Instructions: task.Instructions,
		Messages: []model.Message{{Role: model.User, Parts: []model.Part{{Text: task.Prompt(run)}}}}}
	for _, t := range task.Tools {
		request.Tools = append(request.Tools, model.Tool{Name: t.Name, Description: t.Description, Parameters: task.Parameters})
	}
	for {
		answer, err := l.ask(request)
		if err != nil {
			return "", fmt.Errorf("the model failed: %w", err)
		}
		var results []model.Part
		for _, call := range model.Calls(answer.Parts) {
			text, err := l.call(call)
			if err != nil && !l.tell && !declined(err) {
				return "", fmt.Errorf("a tool failed: %w", err)
			} else if err != nil {
				text = "Error: " + err.Error()
			}
			results = append(results, model.Part{Result: &model.Result{CallID: call.ID, Name: call.Name, Text: text, IsError: err != nil}})
		}
		if results == nil {
			return l.conclude(run, model.Text(answer.Parts))
		}
		request.Messages = append(request.Messages,
			model.Message{Role: model.Assistant, Parts: answer.Parts}, model.Message{Role: model.ToolResults, Parts: results})
	}
}

func (l loop) conclude(run int, answer string) (string, error) {
	if l.refund == nil || !strings.HasPrefix(answer, task.Unshipped) {
		return answer, nil
	}
	if _, err := l.refund(model.Call{Name: task.Calls[task.Refund].Name, Arguments: fmt.Sprintf(`{"order":%q}`, task.Order(run))}); err != nil {
		return "", fmt.Errorf("the refund failed: %w", err)
	}
	return answer, nil
}
