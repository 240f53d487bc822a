package demo

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

const maxTurns = 10

// runPlain is the usual agent loop. It retries a model request and shows the
// model a tool's error, but keeps its history in memory alone.
func (a *agentProcess) runPlain(ctx context.Context) error {
	request := &model.Request{
		Tools:    []model.Tool{chargeTool},
		Messages: []model.Message{{Role: model.User, Parts: []model.Part{{Text: a.Bill.prompt()}}}},
	}
	if a.Ships {
		request.Tools = append(request.Tools, shipTool)
	}
	for range maxTurns {
		answer, err := a.ask(ctx, request)
		for attempt := 1; err != nil && attempt < Attempts; attempt++ {
			a.tell(ctx, "retries the request")
			answer, err = a.ask(ctx, request)
		}
		if err != nil {
			a.tell(ctx, "gives up on this try")
			return err
		}
		results := lists.Map(model.Calls(answer.Parts), func(call model.Call) model.Part { return model.Part{Result: a.call(ctx, call)} })
		if len(results) == 0 {
			return nil
		}
		request.Messages = append(request.Messages,
			model.Message{Role: model.Assistant, Parts: answer.Parts},
			model.Message{Role: model.ToolResults, Parts: results})
	}
	return errors.New("too many turns")
}

func (a *agentProcess) ask(ctx context.Context, request *model.Request) (*model.Answer, error) {
	for chunk, err := range a.model.Stream(ctx, request) {
		if err != nil || chunk.Answer != nil {
			return chunk.Answer, err
		}
	}
	return nil, errors.New("the model gave no answer")
}

func (a *agentProcess) call(ctx context.Context, call model.Call) *model.Result {
	tool := a.charge
	if call.Name == shipTool.Name {
		tool = a.ship
	}
	result, err := tool.Call(ctx, route.Call{Arguments: json.RawMessage(call.Arguments)})
	if err != nil {
		a.tell(ctx, "shows the model the error")
		result.Text = err.Error()
	}
	return &model.Result{CallID: call.ID, Name: call.Name, Text: result.Text, IsError: err != nil}
}

// tell adds a line to the story. One that is lost must not change the outcome.
func (a *agentProcess) tell(ctx context.Context, text string) {
	beat, _ := json.Marshal(Beat{Who: "loop", Text: text})
	_, _ = a.story.Call(ctx, route.Call{Arguments: beat})
}
