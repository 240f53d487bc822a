package belay

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

// Input says which run to make.
type Input struct {
	// RunID is up to 200 bytes of printable text, and is generated if empty.
	// Derive it from the job, such as "invoice-17", so that starting the job
	// again continues the run.
	RunID string
	// Prompt is up to 4 MiB. It may be left out to continue a run, and must
	// otherwise be the one that the run began with.
	Prompt string
	// Media goes with the prompt, up to 16 MiB in all.
	Media []model.Media
	// Session makes the run one of a series that share history and state. Its
	// runs go one at a time, and one that is unfinished blocks the next.
	Session string
	// State is the first value of the [State], if the session has none yet.
	State any
	// Force grants a run that has used up [Limits.Tries] another try. A run of the
	// gateway is given the try for its own program to use, and [ErrUsage] says so.
	Force bool
	// IfDue is for schedulers: the run is continued only if it can go on by itself.
	// No try is started and no owner is waited for. A run that has ended or is still
	// paused returns its stored result, and one with a live owner [ErrBusy].
	IfDue bool
}

// Run starts a run, continues it, or returns its stored result. If the run has a
// live owner, Run waits and returns that owner's outcome.
//
// The error is nil only if the run has succeeded. With a [*PausedError], a
// [*FailedError] or [ErrCancelled] there is a result too. When ctx ends, Run lets
// writes in flight finish and returns ctx's error; the run can be continued.
func (rt *Runtime) Run(ctx context.Context, agent *Agent, in Input) (*Result, error) {
	return rt.runAgent(ctx, agent, in, nil)
}

// Submit records a new run, or a new try of a failed one, as due, and does no work
// on it: that is for whoever runs it with [Input.IfDue]. It returns the run as it
// stands, with an error only if nothing could be recorded or read.
func (rt *Runtime) Submit(ctx context.Context, agent *Agent, in Input) (*Result, error) {
	result, err := rt.executeAgent(ctx, &job{agent: agent, door: event.Agent, in: in})
	if result != nil {
		return result, nil
	}
	return nil, err
}

func (rt *Runtime) runAgent(ctx context.Context, agent *Agent, in Input, emit func(Event)) (*Result, error) {
	return rt.executeAgent(ctx, &job{agent: agent, door: event.Agent, in: in, emit: emit, work: converse})
}

func (rt *Runtime) executeAgent(ctx context.Context, j *job) (*Result, error) {
	if err := j.agent.Validate(); err != nil {
		return nil, err
	}
	if j.in.RunID == "" && !j.in.hasPrompt() {
		return nil, usagef("the prompt is empty; give one, or the id of a run to continue")
	}
	return rt.execute(ctx, j)
}

func (in Input) hasPrompt() bool { return strings.TrimSpace(in.Prompt) != "" || len(in.Media) > 0 }

// job is a request to work on a run.
type job struct {
	agent *Agent
	in    Input
	door  event.Door
	emit  func(Event) // nil if nobody listens
	// work is nil if the run is only to be submitted.
	work func(context.Context, *owner) (output string, err error)
	// seen is the length of the run's log when the job arrived.
	seen int
}

// execute takes a job through the life of a run: whatever the door, this is the
// way in.
func (rt *Runtime) execute(ctx context.Context, j *job) (*Result, error) {
	if j.in.RunID == "" {
		j.in.RunID = strings.ToLower(rand.Text()[:16])
	}
	if err := j.in.validate(); err != nil {
		return nil, err
	}
	rt.learnSecrets(j.agent)
	if result, err := rt.peek(ctx, j); result != nil || err != nil {
		return result, err
	}
	for {
		result, err := rt.acquire(ctx, j)
		// An owner that has been replaced is just another starter.
		if !errors.Is(err, journal.ErrFenced) {
			return result, err
		}
	}
}

func (in Input) validate() error {
	size := 0
	for _, media := range in.Media {
		size += len(media.Data)
	}
	switch {
	case len(in.Prompt) > maxPrompt:
		return usagef("the prompt has %d bytes; the limit is %d MiB", len(in.Prompt), maxPrompt>>20)
	case size > step.MaxValue:
		return usagef("the prompt's media has %d bytes; the limit is %d MiB", size, step.MaxValue>>20)
	case in.Session != "":
		return firstError(checkID("run id", in.RunID), checkID("session id", in.Session))
	}
	return checkID("run id", in.RunID)
}

func (rt *Runtime) learnSecrets(outermost *Agent) {
	for _, agent := range outermost.reachable() {
		for _, m := range slices.Concat(agent.Models, agent.ReflectModels, []model.Model{agent.Interpreter}) {
			if m != nil {
				rt.masker.AddInferred(m.Info().Secrets...)
			}
		}
		for _, tool := range agent.Tools {
			rt.learnToolSecrets(tool)
		}
	}
}

func (rt *Runtime) learnToolSecrets(tool *Tool) {
	for _, r := range append(slices.Clip(tool.Routes), tool.Check) {
		if r != nil {
			rt.masker.AddInferred(r.Info().Secrets...)
		}
	}
}

// peek answers what can be answered without waiting for the run's owner: a job
// that does not fit the run, and a run that is over.
func (rt *Runtime) peek(ctx context.Context, j *job) (*Result, error) {
	head, err := rt.store.Head(ctx, step.LogOf(j.in.RunID))
	switch {
	case errors.Is(err, journal.ErrNotFound) && (j.in.IfDue || j.door != event.Flow && !j.in.hasPrompt()):
		return nil, rt.noSuchRun(ctx, j.in.RunID)
	case errors.Is(err, journal.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	}
	start, err := step.ReadStart(ctx, rt.store, j.in.RunID)
	if err != nil {
		return nil, err
	}
	if start.Door == event.Gateway && j.in.Force {
		return nil, rt.grantTry(ctx, j.in.RunID)
	}
	if err := j.fits(start); err != nil {
		return nil, err
	}
	j.seen, j.in.Session = head.Length, start.Session
	phase := state.Phase{Status: event.Status(head.Status)}
	if submitted := j.work == nil && phase.Status != event.StatusFailed; !phase.Final() && !submitted {
		return nil, nil
	}
	run, err := rt.load(ctx, j.in.RunID, nil)
	if err != nil {
		return nil, err
	}
	result := resultOf(run)
	return result, result.err()
}

// fits refuses an id that belongs to other work.
func (j *job) fits(start event.Start) error {
	const fix = "use another run id"
	switch id := j.in.RunID; {
	case start.Door == event.Gateway && j.door != event.Gateway:
		return usagef("run %q was made through the gateway; to continue it, start its agent again with the same run id", id)
	case j.door == event.Gateway && start.Door != event.Gateway:
		return usagef("run %q was not made through the gateway; %s", id, fix)
	case start.Door != j.door:
		return usagef("run %q cannot be continued here: of Run and RunFlow, the other one started it; %s", id, fix)
	case start.Agent != j.agent.Name:
		return usagef("run %q belongs to agent %q, not %q; %s", id, start.Agent, j.agent.Name, fix)
	case j.in.hasPrompt() && start.Digest != j.in.digest(start.Nonce):
		return usagef("run %q was started with another prompt; %s, or resume it without a prompt", id, fix)
	case j.in.Session != "" && start.Session != j.in.Session:
		return usagef("run %q is not part of session %q; %s", id, j.in.Session, fix)
	}
	return nil
}

func (in Input) digest(nonce string) string {
	values := []any{nonce, in.Prompt}
	for _, media := range in.Media {
		values = append(values, media.Type, string(media.Data))
	}
	return schema.Digest(values...)
}

// acquire waits to own the run, and works on it.
func (rt *Runtime) acquire(ctx context.Context, j *job) (*Result, error) {
	var session *session
	if j.in.Session != "" {
		var err error
		if session, err = rt.enterSession(ctx, j); err != nil {
			return nil, err
		}
		defer session.held.Release()
	}
	held, err := j.await(ctx, rt.store, step.LogOf(j.in.RunID))
	if err != nil {
		return nil, err
	}
	defer held.Release()

	ctx, halt := context.WithCancelCause(ctx)
	defer halt(nil)
	log, err := rt.shared.Own(ctx, held, halt)
	if err != nil {
		return nil, err
	}
	o := &owner{Runtime: rt, job: j, log: log, session: session, limits: j.agent.Limits.withDefaults()}
	return o.serve(ctx)
}

// await acquires a lease, and says so if that means waiting.
func (j *job) await(ctx context.Context, store journal.Store, log journal.Log) (*lease.Held, error) {
	held, err := lease.Try(ctx, store, log)
	if !errors.Is(err, journal.ErrHeld) {
		return held, err
	}
	if j.in.IfDue {
		return nil, busyf("%s %q has a live owner", log.Kind, log.Name)
	}
	j.tell(Event{Kind: EventNotice, Text: fmt.Sprintf("waiting for the process that is working on %s %q", log.Kind, log.Name)})
	return lease.Wait(ctx, store, log)
}

func (j *job) tell(e Event) {
	if j.emit != nil {
		e.RunID, e.Agent = j.in.RunID, j.agent.Name
		j.emit(e)
	}
}

// newStart returns the first record of the job's run.
func (o *owner) newStart() (*event.Start, error) {
	start := &event.Start{Agent: o.agent.Name, Door: o.door, Nonce: rand.Text(), Session: o.in.Session}
	start.Digest = o.in.digest(start.Nonce)
	if o.in.Prompt != "" {
		start.Prompt = []model.Part{{Text: o.masker.Known(o.in.Prompt)}}
	}
	for _, media := range o.in.Media {
		start.Prompt = append(start.Prompt, model.Part{Media: &media})
	}

	text, inherited := o.session.state(o.masker)
	if !inherited && o.in.State != nil {
		encoded, err := json.Marshal(o.in.State)
		if err == nil && len(encoded) > step.MaxValue {
			err = fmt.Errorf("it is larger than the limit of %d MiB", step.MaxValue>>20)
		}
		if err != nil {
			return nil, usagef("the initial state cannot be stored: %w", err)
		}
		text = string(encoded)
	}
	if text != "" {
		start.State = new(o.masker.Seal(text, start.Nonce))
	}
	return start, nil
}
