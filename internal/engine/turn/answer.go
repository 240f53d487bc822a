package turn

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/belay/belay/belaytype"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/schema"
)

// Answer is a final answer, with what vetting must know about its request.
type Answer struct {
	Text string
	// Tools names the tools that the model could have called instead.
	Tools []string
	// Asked holds the instructions and the prompt.
	Asked []string
	// CutOff is set if the answer has reached the model's output limit, and Inner if it is for another agent.
	CutOff, Inner bool
}

// VetAnswer returns the rejection of a final answer, or nil if the run may end with it.
func (p *Progress) VetAnswer(ctx context.Context, agent *belaytype.Agent, answer Answer, rules Rules) (*event.Result, error) {
	if call, failed := p.failedRequirement(rules); failed {
		return fatal(fmt.Sprintf("the tool %s is required, and its last call (step %s) did not succeed: %s",
			call.Tool, call.ID, call.Result.Text)), nil
	}
	if strings.TrimSpace(answer.Text) == "" {
		return Correction("it was empty"), nil
	}
	// Typed output that satisfies its schema is an answer, whatever it looks like.
	misfit := misfitOf(agent, answer.Text)
	if rules.NonAnswers && (len(agent.Output) == 0 || misfit != nil) {
		if rejection := answer.vetSubstance(); rejection != nil {
			return rejection, nil
		}
	}
	for _, name := range answer.Tools {
		if rules.Tool(name).MustCall && !p.called[name] {
			return Correction("you have not called the tool %s, so nothing has been done. Call it before you answer", name), nil
		}
	}
	if misfit != nil {
		return misfit, nil
	}
	return Guard(ctx, agent.OutputGuardrails, answer.Text)
}

// misfitOf rejects an answer that does not satisfy the agent's output schema.
func misfitOf(agent *belaytype.Agent, output string) *event.Result {
	if len(agent.Output) == 0 {
		return nil
	}
	value, err := schema.Parse(output)
	if err != nil {
		return Correction("it must be JSON and nothing else: %v", err)
	}
	compiled, _ := schema.Compile(agent.Output)
	if err := compiled.Validate(value); err != nil {
		return Correction("it does not satisfy the schema: %v", err)
	}
	return nil
}

// thought is reasoning that a server has left in the text.
var thought = regexp.MustCompile(`(?s)^\s*<think(?:ing)?>.*?</think(?:ing)?>`)

// vetSubstance rejects text that does not answer.
func (a Answer) vetSubstance() *event.Result {
	if at := thought.FindStringIndex(a.Text); at != nil {
		if a.Text = a.Text[at[1]:]; strings.TrimSpace(a.Text) == "" && !a.asksFor("<think") {
			return Correction("it held only your reasoning")
		}
	}
	switch name := a.writtenCall(); {
	case name != "":
		return Correction("it holds a call of %s that is written as text, so the tool has not run. Make a real tool call", name)
	case a.CutOff && endsInRepeats(a.Text, shortRepetition):
		return Correction("it repeated itself until it was cut off at the output limit")
	case a.CutOff && a.Inner: // The outer model would take it for the whole.
		return Correction("it was cut off at the output limit. Give a shorter answer")
	}
	return nil
}
