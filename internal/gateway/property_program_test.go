package gateway_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// This file draws the programs of the property tests. Each comment that begins with "Limit" marks a
// case that the generator avoids, because the manual lists it among the gateway's limits.

// program describes an agent program: what it asks of the model, and how it deals with failures.
type program struct {
	Format string
	Stream bool
	Tools  toolHome
	// KnownStart is set if its requests name the start that they come from.
	KnownStart bool
	Parts      []part

	// Resends is how often its SDK repeats a request that got no reply. With Impatient, the SDK also
	// gives up on a slow one. With Fallback, it then tries another model.
	Resends             int
	Impatient, Fallback bool
	// Retry says how it tries a failed job again within one start.
	Retry retryStyle
	// Checkpoints is set if a new start skips finished jobs and resumes the others from their saved history.
	Checkpoints bool
	// Drifts is set if its prompts differ in each start, as they do if they hold the git status.
	Drifts bool
	// Renumbers is set if it echoes calls under ids of its own.
	Renumbers bool
}

// hidesRetries reports whether the program may add its prompt again in a way that Belay cannot tell
// from a user who says it again: in an unknown start, or after what may be its rendering of an answer.
//
// Limit: a write that the history shows is made again if a user's message follows it, and the model
// asks for it. So the model of such a program does not ask.
func (p *program) hidesRetries() bool {
	return p.Retry == retriesStored && p.Checkpoints && !p.KnownStart || p.Retry == retriesNoted && p.Checkpoints
}

// toolHome says where a program's tools run, and whether they are declared.
type toolHome string

const (
	plainTools         toolHome = "plain"
	declaredPlainTools toolHome = "plain, declared"
	wrappedTools       toolHome = "wrapped"
	mcpTools           toolHome = "MCP"
	declaredMCPTools   toolHome = "MCP, declared"
)

func (h toolHome) declared() bool { return h != plainTools && h != mcpTools }

type retryStyle string

const (
	neverRetries retryStyle = ""
	// retriesAfresh forgets the failed attempt.
	retriesAfresh retryStyle = "afresh"
	// retriesStored keeps the failed attempt in its history, and adds the prompt again.
	retriesStored retryStyle = "stored"
	// retriesNoted also writes the error into that history, as if it were the model's answer.
	retriesNoted retryStyle = "noted"
)

// part is a stage of a program. The stages run one after the other.
type part struct {
	Shape shape
	Jobs  []job
}

type shape string

const (
	batch shape = "batch"
	// systemBatch has each job in the system text, and one prompt for all.
	systemBatch shape = "system batch"
	workers     shape = "workers"
	// panel puts one question to several reviewers at once. In a resultPanel they all read one tool result.
	panel       shape = "panel"
	resultPanel shape = "result panel"
	// polling sends one prompt several times in a row, and sampling several times at once.
	polling  shape = "polling"
	sampling shape = "sampling"
	// In a repetitiveChat the user says the same each time.
	repetitiveChat shape = "repetitive chat"
	wholeChat      shape = "chat"
	windowedChat   shape = "windowed chat"
	summarisedChat shape = "summarised chat"
)

// job is what one prompt asks for. Its plan lists the model's turns, with a plus between the calls of
// one turn: "charge look+mail". The tool "delegate" runs a sub-agent.
type job struct{ Name, Plan string }

func (j job) String() string { return fmt.Sprintf("Task %s: %s.", j.Name, j.Plan) }

// subJob is the job of the sub-agent that a call starts.
func subJob(call toolInput) job { return job{call.Job + "x" + call.Step, "charge look"} }

// toolInput holds the arguments of every tool.
//
// Limit: equal writes of different jobs need on_repeat: run. So each call names its job.
// Limit: an undeclared write is repeated if the model changes its arguments. So they never change.
type toolInput struct {
	Job  string `json:"job"`
	Step string `json:"step"`
}

func (in toolInput) key() string { return in.Job + "/" + in.Step }

// plannedCall is a call that a job's plan asks for.
type plannedCall struct {
	tool string
	toolInput
}

func (c plannedCall) writes() bool { return c.tool == "charge" || c.tool == "mail" }

func (j job) turns() (turns [][]plannedCall) {
	for i, turn := range strings.Fields(j.Plan) {
		turns = append(turns, nil)
		for k, tool := range strings.Split(turn, "+") {
			turns[i] = append(turns[i], plannedCall{tool, toolInput{j.Name, fmt.Sprintf("%d%c", i, 'a'+k)}})
		}
	}
	return turns
}

// writes lists the writes that a job is to make, its sub-agents' included.
func (j job) writes() (keys []string) {
	for _, call := range slices.Concat(j.turns()...) {
		if call.writes() {
			keys = append(keys, call.key())
		} else if call.tool == "delegate" {
			keys = append(keys, subJob(call.toolInput).writes()...)
		}
	}
	return keys
}

func oneOf[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func drawProgram(rng *rand.Rand) *program {
	p := &program{
		Format: oneOf(rng, formats...).name, Stream: rng.IntN(2) == 0, KnownStart: rng.IntN(4) > 0,
		Tools:   oneOf(rng, plainTools, declaredPlainTools, wrappedTools, mcpTools, declaredMCPTools),
		Resends: rng.IntN(3), Impatient: rng.IntN(2) == 0, Fallback: rng.IntN(3) == 0,
		Retry:       oneOf(rng, neverRetries, retriesAfresh, retriesStored, retriesNoted),
		Checkpoints: rng.IntN(3) == 0, Drifts: rng.IntN(4) == 0, Renumbers: rng.IntN(4) == 0,
	}
	for i := range 1 + rng.IntN(3) {
		p.Parts = append(p.Parts, drawPart(rng, p, fmt.Sprintf("%c", 'a'+i)))
	}
	return p
}

func drawPart(rng *rand.Rand, p *program, name string) part {
	shapes := []shape{batch, systemBatch, workers, panel, resultPanel, wholeChat, windowedChat, summarisedChat}
	// Limit: with an unknown start, equal requests get one answer.
	if p.KnownStart {
		shapes = append(shapes, polling, sampling, repetitiveChat)
	}
	drawn := part{Shape: oneOf(rng, shapes...)}
	switch drawn.Shape {
	case panel:
		drawn.Jobs = []job{{name, ""}}
	case resultPanel:
		drawn.Jobs = []job{{name, oneOf(rng, "charge", "look", "charge+mail")}}
	case sampling:
		// Limit: a call that is still running pauses an equal request.
		drawn.Jobs = slices.Repeat([]job{{name, ""}}, 3)
	case polling, repetitiveChat:
		// Limit: a job whose first declared write equals another job's needs on_repeat: run.
		drawn.Jobs = slices.Repeat([]job{{name, oneOf(rng, "", "look", "look look")}}, 3)
	default:
		for i := range 2 + rng.IntN(3) {
			var turns []string
			for range rng.IntN(4) {
				turns = append(turns, oneOf(rng, "charge", "charge", "mail", "look", "look", "charge+mail", "look+charge", "delegate"))
			}
			drawn.Jobs = append(drawn.Jobs, job{fmt.Sprint(name, i), strings.Join(turns, " ")})
		}
	}
	return drawn
}
