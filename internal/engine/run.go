package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

// Run implements the method of belay.Runtime that has this name.
func (eng *Engine) Run(ctx context.Context, agent *belaytype.Agent, in belaytype.Input) (*belaytype.Result, error) {
	return eng.runAgent(ctx, &job{agent: agent, in: in, work: converse})
}

// Submit implements the method of belay.Runtime that has this name.
func (eng *Engine) Submit(ctx context.Context, agent *belaytype.Agent, in belaytype.Input) (*belaytype.Result, error) {
	result, err := eng.runAgent(ctx, &job{agent: agent, in: in})
	if result != nil {
		eng.nudge()
		return result, nil
	}
	return nil, err
}

// runAgent takes a job through the door of Belay's own loop, or through that of flows if its agent is one.
func (eng *Engine) runAgent(ctx context.Context, j *job) (*belaytype.Result, error) {
	j.door = event.Agent
	if err := j.agent.Validate(); err != nil {
		return nil, err
	}
	if j.agent.Flow != nil {
		if j.door = event.Flow; j.work != nil {
			j.work = runRegistered
		}
	}
	if j.in.RunID == "" && !hasPrompt(j.in) {
		return nil, refuse.Usagef("the prompt is empty; give one, or the id of a run to continue")
	}
	return eng.runJob(ctx, j)
}

func hasPrompt(in belaytype.Input) bool {
	return strings.TrimSpace(in.Prompt) != "" || len(in.Media) > 0
}

const (
	// MaxPrompt is the most bytes of a prompt's text.
	MaxPrompt = 4 << 20
	// A run's metadata has at most maxMetadata entries, and maxMetadataBytes in all.
	maxMetadata, maxMetadataBytes = 64, 16 << 10
)

func newRunID() string { return strings.ToLower(rand.Text()[:16]) }

// errAgain means that the run has changed under its owner, who has left, and that there is more to do at once.
var errAgain = errors.New("the run must be taken up again")

// job is a request to work on a run.
type job struct {
	agent *belaytype.Agent
	in    belaytype.Input
	door  event.Door
	emit  func(belaytype.Event) // nil if nobody listens
	// work is nil if the run is only to be submitted.
	work func(context.Context, *owner) (output string, err error)
	// promptless is set if a new run needs no prompt.
	promptless bool
	// listed is set if the store has just listed the run as due, so that a look at it before its lease is taken would be wasted.
	listed bool
	// freshID is set if the run's id has just been made up, so that the store cannot know it.
	freshID bool
	// holder is as in [event.Start].
	holder string
	// seen is the length of the run's log when the job arrived.
	seen int
}

// runJob takes a job through the life of a run: whatever the door, this is the
// way in.
func (eng *Engine) runJob(ctx context.Context, j *job) (*belaytype.Result, error) {
	if j.in.RunID == "" {
		j.in.RunID, j.freshID = newRunID(), true
	}
	if err := validateInput(&j.in); err != nil {
		return nil, err
	}
	eng.learnSecrets(j.agent)
	if j.listed {
		j.seen = math.MaxInt // It waits for no owner, and so shares no outcome.
		if result, err := eng.acquire(ctx, j); !errors.Is(err, journal.ErrFenced) && !errors.Is(err, errAgain) {
			return result, err
		}
		j.listed = false
	}
	if result, err := eng.peek(ctx, j); result != nil {
		return result, err
	} else if err != nil {
		cancelled, err := eng.showDamaged(ctx, j.in.RunID, err)
		if err != nil {
			return nil, err
		}
		return &cancelled.Result, ErrorOf(&cancelled.Result)
	}
	for {
		result, err := eng.acquire(ctx, j)
		// An owner that has been replaced is just another starter.
		if !errors.Is(err, journal.ErrFenced) && !errors.Is(err, errAgain) {
			return result, err
		}
		j.freshID = false
	}
}

func validateInput(in *belaytype.Input) error {
	size := 0
	for _, media := range in.Media {
		size += len(media.Data)
	}
	switch {
	case len(in.Prompt) > MaxPrompt:
		return refuse.Usagef("the prompt has %d bytes; the limit is %d MiB", len(in.Prompt), MaxPrompt>>20)
	case size > step.MaxValue:
		return refuse.Usagef("the prompt's media has %d bytes; the limit is %d MiB", size, step.MaxValue>>20)
	}
	return cmp.Or(refuse.BadID("run id", in.RunID), refuse.BadOptionalID("session id", in.Session), ValidateScope(in.Scope, in.Metadata))
}

// ValidateScope checks the scope and the metadata of a run.
func ValidateScope(scope string, metadata map[string]string) error {
	size := 0
	for key, value := range metadata {
		if err := refuse.BadID("key of an entry of the metadata", key); err != nil {
			return err
		}
		if size += len(key) + len(value); !utf8.ValidString(value) {
			return refuse.Usagef("the metadata %q is not UTF-8", key)
		}
	}
	if len(metadata) > maxMetadata || size > maxMetadataBytes {
		return refuse.Usagef("the metadata has %d entries and %d bytes; the limits are %d and %d KiB", len(metadata), size, maxMetadata, maxMetadataBytes>>10)
	}
	return refuse.BadOptionalID("scope", scope)
}

func (eng *Engine) learnSecrets(outermost *belaytype.Agent) {
	for _, agent := range belaytype.Reachable(outermost) {
		for _, m := range slices.Concat(agent.Models, agent.ReflectModels, []model.Model{agent.Interpreter}) {
			if m != nil {
				eng.masker.AddInferred(m.Info().Secrets...)
			}
		}
		for _, tool := range agent.Tools {
			eng.learnToolSecrets(tool)
		}
	}
}

func (eng *Engine) learnToolSecrets(tool *belaytype.Tool) {
	undo := cmp.Or(tool.Undo, new(belaytype.Undo))
	for _, r := range append(slices.Clip(tool.Routes), tool.Check, undo.Route, undo.Check) {
		if r != nil {
			eng.masker.AddInferred(r.Info().Secrets...)
		}
	}
}

// peek answers what can be answered without waiting for the run's owner: a job
// that does not fit the run, and a run that is over.
func (eng *Engine) peek(ctx context.Context, j *job) (*belaytype.Result, error) {
	if j.freshID && !j.in.IfDue {
		return nil, nil
	}
	head, err := eng.store.Head(ctx, step.LogOf(j.in.RunID))
	switch {
	case errors.Is(err, journal.ErrNotFound) && (j.in.IfDue || !j.promptless && !hasPrompt(j.in)):
		return nil, eng.noSuchRun(ctx, j.in.RunID)
	case errors.Is(err, journal.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	}
	start, err := step.ReadStart(ctx, eng.store, j.in.RunID)
	if err != nil {
		return nil, err
	}
	if start.Door == event.Gateway && j.in.IfDue && !head.Wake.IsZero() {
		return nil, refuse.Busyf("run %q was made through the gateway, which is left to undo it", j.in.RunID)
	}
	if start.Door == event.Gateway && j.in.Force {
		return nil, cmp.Or(eng.GrantTry(ctx, j.in.RunID),
			refuse.Usagef("run %q was made through the gateway, and may now go on; start its agent again with the same run id", j.in.RunID))
	}
	if err := j.fits(start); err != nil {
		return nil, err
	}
	j.seen, j.in.Session, j.in.Scope = head.Length, start.Session, start.Scope
	phase := state.Phase{Status: event.Status(head.Status)}
	if submitted := j.work == nil && phase.Status != event.StatusFailed; !phase.Final() && !submitted {
		return nil, nil
	}
	run, err := eng.Load(ctx, j.in.RunID, nil)
	if err != nil {
		return nil, err
	}
	if !run.Final() && j.work != nil {
		return nil, nil // Somebody has just asked for it to be undone.
	}
	result := resultOf(run)
	return result, ErrorOf(result)
}

// fits refuses an id that belongs to other work.
func (j *job) fits(start event.Start) error {
	const fix = "use another run id"
	switch id := j.in.RunID; {
	case start.Scope != j.in.Scope && (j.in.Scope != "" || hasPrompt(j.in)): // Whoever only continues a run need not know its scope.
		return refuse.Usagef("run %q belongs to another scope; %s", id, fix)
	case start.Door == event.Gateway && j.door != event.Gateway:
		return refuse.Usagef("run %q was made through the gateway; to continue it, start its agent again with the same run id", id)
	case j.door == event.Gateway && start.Door != event.Gateway:
		return refuse.Usagef("run %q was not made through the gateway; %s", id, fix)
	case start.Door != j.door:
		return refuse.Usagef("run %q cannot be continued here: of Run and RunFlow, the other one started it; %s", id, fix)
	case start.Agent != j.agent.Name:
		return refuse.Usagef("run %q belongs to agent %q, not %q; %s", id, start.Agent, j.agent.Name, fix)
	case hasPrompt(j.in) && start.Digest != promptDigest(j.in, start.Nonce):
		return refuse.Usagef("run %q was started with another prompt; %s, or resume it without a prompt", id, fix)
	case j.in.Session != "" && start.Session != j.in.Session:
		return refuse.Usagef("run %q is not part of session %q; %s", id, j.in.Session, fix)
	}
	return nil
}

func promptDigest(in belaytype.Input, nonce string) string {
	values := []any{nonce, in.Prompt}
	for _, media := range in.Media {
		values = append(values, media.Type, string(media.Data))
	}
	return schema.Digest(values...)
}

// acquire waits to own the run, and works on it.
func (eng *Engine) acquire(ctx context.Context, j *job) (*belaytype.Result, error) {
	var session *session
	if j.in.Session != "" {
		var err error
		if session, err = eng.enterSession(ctx, j); err != nil {
			return nil, err
		}
		defer session.held.Release()
	}
	held, err := j.await(ctx, eng.store, step.LogOf(j.in.RunID))
	if err != nil {
		return nil, err
	}
	defer held.Release()

	ctx, halt := context.WithCancelCause(ctx)
	defer halt(nil)
	log, err := eng.shared.Own(ctx, held, halt)
	if err != nil {
		return nil, err
	}
	return (&owner{Engine: eng, job: j, log: log, session: session}).serve(ctx)
}

// await acquires a lease, and says so if that means waiting.
func (j *job) await(ctx context.Context, store journal.Store, log journal.Log) (*lease.Held, error) {
	held, err := lease.Try(ctx, store, log)
	if !errors.Is(err, journal.ErrHeld) {
		return held, err
	}
	if j.in.IfDue {
		return nil, refuse.Busyf("%s %q has a live owner", log.Kind, log.Name)
	}
	j.tell(belaytype.Event{Kind: belaytype.EventNotice, Text: fmt.Sprintf("waiting for the process that is working on %s %q", log.Kind, log.Name)})
	return lease.Wait(ctx, store, log)
}

func (j *job) tell(e belaytype.Event) {
	if j.emit != nil {
		e.RunID, e.Agent = j.in.RunID, j.agent.Name
		j.emit(e)
	}
}

// newStart returns the first record of the job's run.
func (o *owner) newStart() (*event.Start, error) {
	start := &event.Start{Agent: o.agent.Name, Door: o.door, Nonce: rand.Text(), Session: o.in.Session, Scope: o.in.Scope, Holder: o.holder}
	for key, value := range o.in.Metadata {
		if start.Metadata == nil {
			start.Metadata = map[string]string{}
		}
		if start.Metadata[key] = value; o.masker.Known(key+value) != key+value {
			return nil, refuse.Usagef("the metadata holds a secret, which cannot be journaled; pass a name by which a tool can look it up")
		}
	}
	start.Digest = promptDigest(o.in, start.Nonce)
	if o.in.Prompt != "" {
		prompt := o.masker.Seal(o.in.Prompt, start.Nonce)
		if o.door == event.Flow {
			start.Spots = prompt.Spots
		}
		start.Prompt, start.Masked = []model.Part{{Text: prompt.Text}}, prompt.Hides() && o.door != event.Flow
	}
	start.Masked = start.Masked || o.session.masked() && o.door != event.Flow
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
			return nil, refuse.Usagef("the initial state cannot be stored: %w", err)
		}
		text = string(encoded)
	}
	if text != "" {
		start.State = new(o.masker.Seal(text, start.Nonce))
	}
	return start, nil
}
