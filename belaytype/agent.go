package belaytype

import (
	"context"
	"encoding/json"
	"time"

	"github.com/belay/belay/model"
)

// None sets a count or a duration to zero where 0 selects the default. The fields
// that take it say so.
const None = -1

// Agent is a model with instructions, tools and limits. It holds no state, and
// can serve many runs at once. It must not change once a run has used it.
type Agent struct {
	// Name is journaled: a run can be continued only by an agent of that name.
	// It is 1 to 64 letters, digits, underscores and hyphens.
	Name string
	// Description tells another agent's model what this one is for.
	Description  string
	Instructions string
	// Models answer, in order of preference.
	Models   []model.Model
	Tools    []*Tool
	Toolsets []Toolset
	// Handoffs are agents that can take the conversation over. The model is
	// offered a tool "transfer_to_NAME" for each.
	Handoffs []*Agent
	// HostedReads names tools that a model's provider runs, and that change nothing. A request
	// that offers any other of the model's [model.Info.HostedTools] is treated as a write.
	HostedReads []string

	// Output is a JSON Schema that the final answer must satisfy. See
	// belay.SchemaOf and [Result.Decode].
	Output json.RawMessage
	// InputGuardrails vet the prompt. One that fails ends the run.
	InputGuardrails []Guardrail
	// OutputGuardrails vet the final answer, which is not streamed until it has
	// passed them.
	OutputGuardrails []Guardrail

	Retry  Retry
	Limits Limits
	// OnFailure says whether a run that has failed for good is undone. The outermost agent's holds.
	OnFailure OnFailure

	Reflect Reflect
	// ReflectModels write the diagnoses of [ReflectStep]. The default is Models.
	ReflectModels []model.Model
	// Interpreter, if set, classifies tool failures that no rule recognises.
	Interpreter model.Model
	// Lessons keeps what fixed a rejected call, and offers it when the same
	// error comes in a later run of this agent.
	Lessons bool

	// Flow is set by belay.NewWorkflow, for an agent whose loop is Go code. Such an agent needs no model.
	// Programs neither set nor call it.
	Flow func(ctx context.Context, input string) (string, error)
}

// WorkOptions says which runs belay.Runtime.Work continues.
type WorkOptions struct {
	// Agents may include those of workflows. Each needs a name of its own.
	Agents []*Agent
	// Concurrency is the most runs that are worked on at once. The default is 100.
	Concurrency int
	// OnError is told when the store cannot be searched, or a run cannot be continued. Both are tried
	// again later. It may be nil, and is called from several goroutines.
	OnError func(error)
}

// Guardrail vets a prompt, a call's arguments or a final answer. An error is
// given to the model as a correction. One made by belay.Stop is a tripwire, and
// fails the run.
type Guardrail func(ctx context.Context, text string) error

// Reflect says how the model is asked to think about a failure.
type Reflect string

// The choices for [Agent.Reflect].
const (
	// ReflectInline asks for a diagnosis along with the next call. It is the
	// default.
	ReflectInline Reflect = "inline"
	// ReflectOff gives the model the error alone.
	ReflectOff Reflect = "off"
	// ReflectStep first makes a request that allows no call, and adds its
	// diagnosis to the history.
	ReflectStep Reflect = "step"
)

// Retry is the budget and the pace of a step's attempts.
type Retry struct {
	// Attempts is how many a step gets on each route. The default is 4.
	Attempts int
	// Base is the longest wait after the first failure. It doubles with each
	// further one, and the wait is drawn evenly below it. The default is 250 ms.
	Base time.Duration
	// Cap stops the doubling. The default is 30 seconds.
	Cap time.Duration
	// MaxWait is the longest wait that a service may ask for. Past it the step
	// takes another route, or the run pauses. The default is 60 seconds, and
	// [None] sits out no wait.
	MaxWait time.Duration
}

// Limits end a run that is getting nowhere. All of them span crashes. The
// outermost agent's TotalCorrections, Tokens, Cost, Time, Crashes and Tries cover
// the agents that it calls.
type Limits struct {
	// Turns is how many answers the model may give. The default is 25.
	Turns int
	// Corrections is how many turns in a row one tool may be called wrongly.
	// The default is 3, and [None] allows no mistake.
	Corrections int
	// TotalCorrections is how many turns in all may hold a wrong call. The
	// default is 10, and [None] allows no mistake.
	TotalCorrections int
	// Crashes is how many deaths of its owner, with no step finishing in
	// between, fail a run. The default is 3.
	Crashes int
	// Tries is how often a run may be started after failing, the first start
	// included. The default is 5.
	Tries int
	// Tokens bounds input and output tokens together. Zero means no limit.
	Tokens int
	// Cost bounds what the run's model requests cost, in the unit of their [model.Price], which
	// every model then needs. The run fails before a request that could pass it. Zero means no limit.
	Cost float64
	// Time bounds the time that the run has an owner; pauses do not count. Zero
	// means no limit.
	Time time.Duration
}
