package release_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

type invoice struct {
	ID string `json:"id"`
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func newRuntime() *belay.Runtime { return must(belay.New(belay.Config{Store: journal.NewMemory()})) }

// billing returns an agent that calls its tool once and then answers.
func billing(tool *belay.Tool) *belay.Agent {
	return &belay.Agent{
		Name:   "billing",
		Models: []model.Model{belaytest.Turns(belaytest.Call(tool.Name, invoice{"17"}), belaytest.Say("Done."))},
		Tools:  []*belay.Tool{tool},
		Retry:  belay.Retry{Base: time.Millisecond},
	}
}

func charge(_ context.Context, in invoice) (string, error) {
	fmt.Println("charging", in.ID)
	return "receipt 1", nil
}

// A write loses its reply, the run pauses, and a person says that the write ran.
func Example_pauseAndResolve() {
	ctx, rt := context.Background(), newRuntime()
	agent := billing(belaytest.Inject(belay.NewTool("charge", "Charge.", belay.Write, charge), belaytest.LostReply))
	job := belay.Input{RunID: "invoice-17", Prompt: "Charge invoice 17."}

	_, err := rt.Run(ctx, agent, job)
	var paused *belay.PausedError
	if !errors.As(err, &paused) {
		log.Fatal(err)
	}
	pending := paused.Pending[0]
	fmt.Println(paused.RunID, pending.Step, pending.Tool, pending.Kind, pending.Arguments)
	for run, err := range rt.Runs(ctx, belay.RunFilter{Status: belay.StatusPaused}) {
		fmt.Println(run.RunID, run.Status, err)
	}
	fmt.Println(rt.ResolveDone(ctx, job.RunID, pending.Step, "receipt 1"))
	for event, err := range rt.Stream(ctx, agent, job) {
		if err != nil || event.Kind == belay.EventResult {
			fmt.Println(event.Result.Status, event.Result.Output, err)
		}
	}
	for _, step := range must(rt.Show(ctx, job.RunID)).Steps {
		fmt.Println(step.ID, step.Kind, step.Status)
	}
	// Output:
	// charging 17
	// invoice-17 1.0 charge unknown {"id":"17"}
	// invoice-17 paused <nil>
	// <nil>
	// succeeded Done. <nil>
	// 1 model succeeded
	// 1.0 tool succeeded
	// 2 model succeeded
}

// A flow fails after its charge, and its next try takes the charge from the journal.
func Example_flow() {
	jammed := true
	settle := func(ctx context.Context, flow *belay.Flow) (string, error) {
		receipt, err := belay.Do(ctx, flow, belay.Task{Name: "charge", Effect: belay.Write}, invoice{"17"}, charge)
		if err != nil {
			return "", err
		}
		if jammed {
			return "", errors.New("the printer is jammed")
		}
		_, err = belay.Do(ctx, flow.Fork(), belay.Task{Name: "mail", Effect: belay.Write}, receipt,
			func(context.Context, string) (bool, error) { return false, belay.Fail(errors.New("no address")) })
		if step, ok := errors.AsType[*belay.StepError](err); ok {
			return fmt.Sprintf("%s; %s: %s", receipt, step.Name, step.Message), nil
		}
		return receipt, err
	}
	ctx, rt := context.Background(), newRuntime()
	agent, job := &belay.Agent{Name: "billing"}, belay.Input{RunID: "invoice-17"}

	_, err := rt.RunFlow(ctx, agent, job, settle)
	if failed, ok := errors.AsType[*belay.FailedError](err); ok {
		fmt.Println(failed.RunID, failed.Reason)
	}
	jammed = false
	result := must(rt.RunFlow(ctx, agent, job, settle))
	fmt.Println(result.Door, result.Try, result.Output)
	// Output:
	// charging 17
	// invoice-17 the printer is jammed
	// flow 2 receipt 1; mail: no address
}

// The error that a tool returns steers the runtime, even when it is wrapped, and it keeps its cause.
func Example_steering() {
	cause := errors.New("declined")
	for _, steer := range []func(error) error{belay.NotRun, belay.Correct, belay.Fail, belay.Stop} {
		ctx, rt := context.Background(), newRuntime()
		tool := belay.NewTool("charge", "Charge.", belay.Write, func(ctx context.Context, _ invoice) (string, error) {
			if belay.AttemptNumber(ctx) == 1 {
				return "", fmt.Errorf("charging: %w", steer(cause))
			}
			return "receipt 1", nil
		})
		_, err := rt.Run(ctx, billing(tool), belay.Input{RunID: "invoice-17", Prompt: "Charge invoice 17."})
		run := must(rt.Show(ctx, "invoice-17"))
		fmt.Println(run.Steps[1].Attempts[0].Decision, run.Steps[1].Status, run.Status, err != nil, errors.Is(steer(cause), cause))
	}
	// Output:
	// retry succeeded succeeded false true
	// correct correction succeeded false true
	// tell failed succeeded false true
	// tell failed failed true true
}

func Example_errors() {
	ctx, rt := context.Background(), newRuntime()
	job := belay.Input{RunID: "invoice-17", Prompt: "Charge invoice 17."}
	which := func(err error) {
		fmt.Println(errors.Is(err, belay.ErrUsage), errors.Is(err, belay.ErrNotFound), errors.Is(err, belay.ErrBusy), errors.Is(err, belay.ErrCancelled))
	}
	_, err := rt.Run(ctx, &belay.Agent{Name: "no models"}, job)
	which(err)
	_, err = rt.Show(ctx, "missing")
	which(err)

	// The tool asks for its own run, which has a live owner.
	var agent *belay.Agent
	agent = billing(belay.NewTool("look", "Look.", belay.Read, func(context.Context, invoice) (string, error) {
		_, err := rt.Run(ctx, agent, belay.Input{RunID: "busy", IfDue: true})
		which(err)
		return "found", nil
	}))
	must(rt.Run(ctx, agent, belay.Input{RunID: "busy", Prompt: "Look."}))

	must(rt.Submit(ctx, agent, job))
	if err := rt.Cancel(ctx, job.RunID); err != nil {
		log.Fatal(err)
	}
	_, err = rt.Run(ctx, agent, job)
	which(err)
	// Output:
	// true false false false
	// true true false false
	// false false true false
	// false false false true
}
