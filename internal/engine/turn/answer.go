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
	// Missing is set if some tools that must be called are not among them.
	Missing *MissingTools
	// Asked holds the instructions and the prompt.
	Asked []string
	// CutOff is set if the answer has reached the model's output limit, and Inner if it is for another agent.
	CutOff, Inner bool
}

// MissingTools is a toolset's error for the tools with MustCall that it cannot offer, as when their server is down.
type MissingTools struct{ Names []string }

func (m *MissingTools) Error() string {
	return "no final answer is accepted without a call of " + strings.Join(m.Names, " and ")
}

// VetAnswer returns the rejection of a final answer, or nil if the run may end with it.
func (p *Progress) VetAnswer(ctx context.Context, agent *belaytype.Agent, answer Answer, rules Rules) (*event.Result, error) {
	if call, failed := p.failedRequirement(rules); failed {
		return fatal(fmt.Sprintf("the tool %s is required, and its last call (step %s) did not succeed: %s",
			call.Tool, call.ID, call.Result.Text)), nil
	}
	if answer.Missing != nil {
		for _, name := range answer.Missing.Names {
			if !p.called[name] { // No correction could help the model.
				return fatal(fmt.Sprintf("the tool %s must be called, but no server that answered has it; start the run again once its server is up", name)), nil
			}
		}
	}
	if strings.TrimSpace(answer.Text) == "" {
		return Correction("it was empty"), nil
	}
	// Typed output that satisfies its schema is an answer, whatever it looks like.
	misfit := misfitOf(agent, answer.Text)
	if rules.NonAnswers && (len(agent.Output) == 0 || misfit != nil) {
		if rejection := answer.vetSubstance(rules); rejection != nil {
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

var (
	// thought is reasoning that a server has left in the text. It may lack its end, or else its
	// start, which some servers put into the prompt.
	thought = regexp.MustCompile(`(?s)^\s*<think(?:ing)?>.*?(?:</think(?:ing)?>|$)|^[^<]*</think>\s*$`)
	// wordless is text that holds only a model's control tokens and characters that cannot be seen.
	wordless = regexp.MustCompile(`^(?:[\s\p{Z}\p{Cf}\p{Cc}]|<[|｜][\w▁]+[|｜]>|</?(?:tool_call|function_calls|end_of_turn|eos)>|</s>)*$`)
)

func lengthOfThought(text string) int {
	if !strings.Contains(text, "<think") && !strings.Contains(text, "</think>") {
		return 0 // The pattern would take far longer to say so.
	}
	return len(thought.FindString(text))
}

// vetSubstance rejects text that does not answer.
func (a Answer) vetSubstance(rules Rules) *event.Result {
	if wordless.MatchString(a.Text) && !a.asksFor(strings.TrimSpace(a.Text)) {
		return Correction("it was empty")
	}
	if n := lengthOfThought(a.Text); n > 0 {
		if a.Text = a.Text[n:]; wordless.MatchString(a.Text) && !a.asksFor("think>") && !a.asksFor("<think") {
			return Correction("it held only your reasoning")
		}
	}
	switch name := a.writtenCall(rules); {
	case name != "":
		return Correction("it holds a call of %s that is written as text, so the tool has not run. Make a real tool call", name)
	case a.CutOff && (endsInRepeats(a.Text, shortRepetition) || endsInRefrain(a.Text, shortRefrain)):
		return Correction("it repeated itself until it was cut off at the output limit")
	case a.CutOff && a.Inner: // The outer model would take it for the whole.
		return Correction("it was cut off at the output limit. Give a shorter answer")
	}
	return nil
}
