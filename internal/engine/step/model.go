package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/repair"
	"github.com/belay/belay/internal/engine/spans"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
)

const (
	defaultModelTimeout = 10 * time.Minute
	// defaultIdleTimeout is long, because a model that reasons may send nothing for minutes. The
	// transport's own probes notice a dead connection much sooner. It is below the attempt's
	// timeout so that the failure tells of the silence.
	defaultIdleTimeout = 9 * time.Minute
	// maxCalls is the most calls in one answer.
	maxCalls = 256
	// maxName bounds what is kept of a tool name that the model made up.
	maxName = 128
	// repeating is the rule of an answer that was cut short because it only repeated itself.
	repeating = "repetition"
)

// Prompt is what all models of one step are sent.
type Prompt struct {
	// Request is built for each attempt, since the history may have been halved.
	Request func(state.Step) *model.Request
	// Typed is set if the answer must satisfy a schema.
	Typed bool
	// Patient is set if even a stream that only repeats itself is read to its end.
	Patient bool
	// OnText and OnReset follow the answer's text as it arrives. They may be nil.
	OnText  func(string)
	OnReset func()
	// Annotate may add to the result of an answer before it is committed.
	Annotate func(*event.Result)
	// HostedWrite reports whether a tool that the provider runs can write. It is nil for a
	// request that allows no calls.
	HostedWrite func(tool string) bool
}

// ModelTargets prepares models.
func (x *Executor) ModelTargets(models []model.Model, prompt Prompt) []*Target {
	targets := make([]*Target, len(models))
	for i, m := range models {
		info := m.Info()
		send := func(ctx context.Context, r request) (*event.Result, error) {
			m, req := prompt.edited(m, r.step, x.editsFor(r.record.Route, r.step.RepairsFor(r.record.Route)))
			spans.From(ctx).Asking(info, req)
			answer, usage, err := x.listen(ctx, m, req, x.drafting(prompt, r.step.ID), cmp.Or(info.Limits.IdleTimeout, defaultIdleTimeout))
			if err != nil {
				if usage != (model.Usage{}) {
					r.record.Usage = new(usage)
				}
				return nil, err
			}
			result := x.answerResult(answer, req, info.ID)
			if prompt.Annotate != nil {
				prompt.Annotate(result)
			}
			return result, nil
		}
		targets[i] = &Target{id: info.ID, timeout: cmp.Or(info.Limits.Timeout, defaultModelTimeout), send: send, secrets: info.Secrets,
			limits: route.Limits{Rate: info.Limits.Rate, Concurrency: info.Limits.Concurrency},
			walk:   func(step *state.Step, visit repair.Visitor) { prompt.edited(m, step, visit) },
			hosted: prompt.HostedWrite != nil && slices.ContainsFunc(info.HostedTools, prompt.HostedWrite)}
		if targets[i].relay, _ = m.(Relay); info.Price != nil {
			targets[i].meter = x.meterOf(m, info.Price, prompt, &targets[i].id)
		}
	}
	return targets
}

var errSilent = errors.New("the model's stream was silent for too long")

// listen reads a stream to its answer, and withdraws its text if there is none. It also
// returns the tokens that the provider has reported, which a failure has cost all the same.
func (x *Executor) listen(ctx context.Context, m model.Model, req *model.Request, prompt Prompt, idle time.Duration) (answer *model.Answer, usage model.Usage, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(idle, func() { cancel(errSilent) })
	defer timer.Stop()

	masked, shown := mask.Stream{Masker: x.Masker}, false
	show := func(text string) {
		if text != "" {
			shown = true
			prompt.OnText(text)
		}
	}
	defer func() {
		if answer == nil && shown {
			prompt.OnReset()
		}
	}()

	streamed, repetition := false, turn.Repetition{}
	for chunk, err := range m.Stream(ctx, req) {
		usage = cmp.Or(chunk.Usage, usage)
		if OrNil(err) != nil {
			if errors.Is(context.Cause(ctx), errSilent) {
				err = &failure.Error{Class: failure.Transient, Rule: "idle",
					Message: fmt.Sprintf("the stream was silent for %v; if the model needs longer to think, raise its idle_timeout", idle)}
			}
			return nil, usage, err
		}
		timer.Stop() // A slow reader of the text is not a silent model.
		if streamed = streamed || chunk.Text != ""; prompt.OnText != nil {
			show(masked.Next(chunk.Text))
		}
		if chunk.Answer == nil {
			if !prompt.Patient && repetition.Add(chunk.Text+chunk.Draft) {
				return nil, usage, &failure.Error{Class: failure.InvalidRequest, BadOutput: true, Rule: repeating,
					Message: "it only repeated one passage over and over, so it was cut short"}
			}
			timer.Reset(idle)
			continue
		}
		if n := len(model.Calls(chunk.Answer.Parts)); n > maxCalls {
			return nil, chunk.Answer.Usage, &failure.Error{Class: failure.InvalidRequest, BadOutput: true, Rule: "too-many-calls",
				Message: fmt.Sprintf("the answer had %d calls, and at most %d are allowed; none was run", n, maxCalls)}
		}
		if prompt.OnText != nil {
			if !streamed {
				show(masked.Next(model.Text(chunk.Answer.Parts)))
			}
			show(masked.Rest())
		}
		return chunk.Answer, usage, nil
	}
	return nil, usage, &failure.Error{Class: failure.Transient, Rule: "cut-stream", Message: "the stream ended before the answer did"}
}

// answerResult masks an answer, and gives each call an id of its own.
func (x *Executor) answerResult(answer *model.Answer, req *model.Request, origin string) *event.Result {
	result := &event.Result{Outcome: event.Succeeded, Origin: x.Masker.Known(origin),
		Answer: &model.Answer{Finish: answer.Finish, Usage: answer.Usage}}
	ids := map[string]bool{}
	for _, part := range answer.Parts {
		if part.Call != nil && req.NoCalls {
			continue
		}
		part.Text = x.Masker.Known(part.Text)
		if opaque := string(part.Opaque); x.Masker.Known(opaque) != opaque {
			part.Opaque = nil // Masked, it would no longer match its signature.
		}
		if part.Call != nil {
			index, arguments := len(ids), x.Masker.Seal(part.Call.Arguments, x.Nonce)
			part.Call = &model.Call{ID: part.Call.ID, Name: x.toolName(part.Call.Name, req.Tools), Arguments: arguments.Text}
			for n := index; part.Call.ID == "" || ids[part.Call.ID]; n++ {
				part.Call.ID = fmt.Sprintf("call_%d_%d", len(req.Messages), n)
			}
			ids[part.Call.ID] = true
			if arguments.Spots != nil {
				if result.CallSpots == nil {
					result.CallSpots = map[int][]mask.Spot{}
				}
				result.CallSpots[index] = arguments.Spots
			}
		}
		if part.Text != "" || part.Call != nil || part.Media != nil || part.Opaque != nil {
			result.Answer.Parts = append(result.Answer.Parts, part)
		}
	}
	return result
}

// toolName keeps a name that was offered. Any other is masked and cut, and never
// empty, so that the call still is one.
func (x *Executor) toolName(name string, offered []model.Tool) string {
	if slices.ContainsFunc(offered, func(t model.Tool) bool { return t.Name == name }) {
		return name
	}
	return cmp.Or(mask.Cut(x.Masker.Known(name), maxName), "(unnamed)")
}
