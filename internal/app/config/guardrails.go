package config

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/schema"
)

// guardrail vets the text that subject names.
func (b *builder) guardrail(spec *guardrailSpec, subject string) belay.Guardrail {
	if !spec.has("must_match") && !spec.has("must_not_match") {
		b.problems.add(spec.place, "a guardrail needs a regular expression; add must_match or must_not_match")
	}
	return func(_ context.Context, text string) error {
		var why string
		switch {
		case spec.MustMatch.Regexp != nil && !spec.MustMatch.MatchString(text):
			why = fmt.Sprintf("%s must match %s", subject, spec.MustMatch)
		case spec.MustNotMatch.Regexp != nil && spec.MustNotMatch.MatchString(text):
			why = fmt.Sprintf("%s must not match %s", subject, spec.MustNotMatch)
		default:
			return nil
		}
		err := errors.New(cmp.Or(spec.Message, why))
		if spec.Tripwire {
			return belay.Stop(err)
		}
		return err
	}
}

// toolGuardrail vets one argument, or all of them as compact JSON. It decodes
// them first, or the model could get past a pattern by escaping a letter.
func (b *builder) toolGuardrail(spec *toolGuardSpec, parameters json.RawMessage) belay.Guardrail {
	subject := "the arguments"
	if spec.Argument != "" {
		subject = fmt.Sprintf("the argument %q", spec.Argument)
		b.problems.addAny(unknownArgument(spec.Argument, parameters, spec.at("argument")))
	}
	vet := b.guardrail(&spec.guardrailSpec, subject)
	return func(ctx context.Context, text string) error {
		var arguments map[string]any
		if err := schema.Unmarshal([]byte(text), &arguments); err != nil {
			return fmt.Errorf("the arguments are not a JSON object: %w", err)
		}
		if spec.Argument == "" {
			return vet(ctx, plainJSON(arguments))
		}
		value, given := arguments[spec.Argument]
		if text, isText := value.(string); isText || !given {
			return vet(ctx, text)
		}
		return vet(ctx, plainJSON(value))
	}
}
