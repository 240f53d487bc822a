// Package turn holds the rules by which Belay judges what a model or a flow asks for: which
// calls may be sent (vet.go), what counts as an answer (answer.go), how many mistakes a model may
// make (progress.go), when it is going in circles (cycle.go, streak.go, repetition.go), and when a
// try is over or another may begin (tries.go).
//
// Belay's own loop, flows and the gateway all use these rules, and have none of their own.
// The rules only read the state of a run. The engine journals what they decide.
package turn

import (
	"cmp"
	"math"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/route"
)

// Rules are the limits under which turns are judged. They affect verdicts and wording but no
// count, so a user can edit them between two starts of a run.
type Rules struct {
	// Reflect is set if the text of a failure also asks the model to think about it.
	Reflect bool
	// NonAnswers is set if a final answer is rejected when its text does not answer.
	NonAnswers bool
	// Models is how many models there are to ask.
	Models                  int
	Turns, TotalCorrections int
	// Corrections is the number of corrected turns in the whole run, inner agents included,
	// and RunCorrections is the limit for that number.
	Corrections, RunCorrections int
	// Tool must answer for any name, including one that is no tool's.
	Tool func(name string) ToolRules

	// client is set if the loop belongs to a program behind the gateway. Belay then asks the
	// model again on its own after at most unserved answers in a row.
	client   bool
	unserved int
}

// ToolRules are the rules of one tool.
type ToolRules struct {
	Corrections int
	// Offered is set if the agent has a tool of this name.
	Offered, Poll, Required, MustCall bool
	// Outline sums up the tool's parameters. It may be nil.
	Outline func() string
	// Parameters is their schema, if Belay has it.
	Parameters []byte
}

// Limits returns an agent's limits with the defaults filled in.
func Limits(agent *belaytype.Agent) belaytype.Limits {
	l := agent.Limits
	l.Turns = cmp.Or(l.Turns, 25)
	l.Corrections = max(0, cmp.Or(l.Corrections, 3))
	l.TotalCorrections = max(0, cmp.Or(l.TotalCorrections, 10))
	l.Crashes = cmp.Or(l.Crashes, 3)
	l.Tries = cmp.Or(l.Tries, 5)
	return l
}

// AgentRules returns the rules for an agent in Belay's own loop. The caller fills in the
// corrections of the whole run.
func AgentRules(agent *belaytype.Agent, tools map[string]*belaytype.Tool) Rules {
	limits := Limits(agent)
	return Rules{
		Reflect:          cmp.Or(agent.Reflect, belaytype.ReflectInline) == belaytype.ReflectInline,
		NonAnswers:       true,
		Models:           len(agent.Models),
		Turns:            limits.Turns,
		TotalCorrections: limits.TotalCorrections,
		Tool: func(name string) ToolRules {
			tool := tools[name]
			if tool == nil {
				return ToolRules{Corrections: limits.Corrections}
			}
			_, waits := WaitOf(tool)
			return ToolRules{Corrections: max(0, cmp.Or(tool.Corrections, limits.Corrections)),
				Offered: true, Poll: waits || tool.Poll, Required: tool.Required, MustCall: tool.MustCall,
				Parameters: tool.Parameters, Outline: func() string { return schemaOf(tool).Outline() }}
		},
	}
}

// Unlimited is a limit that is never reached.
const Unlimited = math.MaxInt

// Extras are the rules of Belay's own loop that a program behind the gateway is held to only if
// its user asks, because each of them can change what a program does while nothing fails.
type Extras struct {
	Loops, Reflection, Lessons, Guardrails, Required, MustCall, Output, NonAnswers bool
}

// ClientRules returns the rules for one exchange of a program behind the gateway. That program
// has its own limits on turns and mistakes, so beside the extras only two are added: the corrections
// of a tool that sets them, and the agent's corrections for answers that the program is never served.
// The caller fills in the number of models.
func ClientRules(agent *belaytype.Agent, extras Extras, tool func(name string) *belaytype.Tool) Rules {
	return Rules{client: true, unserved: Limits(agent).Corrections, Reflect: extras.Reflection, NonAnswers: extras.NonAnswers,
		Turns: Unlimited, TotalCorrections: Unlimited,
		Tool: func(name string) ToolRules {
			tool := tool(name)
			_, waits := WaitOf(tool)
			return ToolRules{Corrections: max(0, cmp.Or(tool.Corrections, Unlimited)), Offered: true,
				Poll: waits || tool.Poll || !extras.Loops, Required: tool.Required && extras.Required, MustCall: tool.MustCall && extras.MustCall}
		}}
}

// WaitOf returns a tool's route if that is a wait.
func WaitOf(tool *belaytype.Tool) (wait route.Wait, ok bool) {
	if len(tool.Routes) > 0 {
		wait, ok = tool.Routes[0].(route.Wait)
	}
	return wait, ok
}
