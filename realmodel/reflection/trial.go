package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

const (
	instructions = "Do what the user asks by calling a function."
	// chances is how many calls the model may make after the scripted one.
	chances = 2
)

// outcome is how a trial ended.
type outcome string

const (
	recovered outcome = "recovered"
	// wrongValue is a call that the service accepted, but not the one asked for.
	wrongValue outcome = "wrong value"
	// stopped is a final answer with no call accepted.
	stopped outcome = "stopped calling"
	// exhausted is a run that Belay ended at one of its limits.
	exhausted outcome = "hit a limit"
)

// trial is one case in one mode.
type trial struct {
	Kind    string        `json:"kind"`
	Tool    string        `json:"tool"`
	Mode    belay.Reflect `json:"mode"`
	Outcome outcome       `json:"outcome"`
	// Requests and Usage count the model under test, and nothing scripted.
	Requests int          `json:"requests"`
	Usage    model.Usage  `json:"usage"`
	Steps    []belay.Step `json:"steps"`
}

// service is a case's tool. It remembers the first call that it accepts.
type service struct {
	rules []rule

	mu       sync.Mutex
	accepted map[string]any
}

func (s *service) call(_ context.Context, text json.RawMessage) (string, error) {
	// Numbers become floats, so that 40 and 40.0 are the same answer.
	var arguments map[string]any
	if err := json.Unmarshal(text, &arguments); err != nil {
		return "", belay.Correct(err)
	}
	for _, rule := range s.rules {
		if err := rule.check(arguments); err != nil {
			return "", belay.Correct(err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accepted == nil {
		s.accepted = arguments
	}
	return "ok", nil
}

func (s *service) first() map[string]any {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accepted
}

// staged scripts the wrong call that opens a run, and the closing words once the
// service has accepted one. All between goes to the model under test.
type staged struct {
	model.Model
	opening belaytest.Reply
	service *service

	opened   bool
	requests int
	usage    model.Usage
	// err is that of the last request, if it failed.
	err error
}

func (s *staged) Stream(ctx context.Context, req *model.Request) iter.Seq2[model.Chunk, error] {
	switch {
	case !s.opened:
		s.opened = true
		return belaytest.Script(s.opening).Stream(ctx, req)
	case s.service.first() != nil:
		return belaytest.Script(belaytest.Say("Done.")).Stream(ctx, req)
	}
	return func(yield func(model.Chunk, error) bool) {
		for chunk, err := range s.Model.Stream(ctx, req) {
			s.err = err
			if answer := chunk.Answer; answer != nil {
				s.requests++
				s.usage = sum(s.usage, answer.Usage)
			}
			if !yield(chunk, err) {
				return
			}
		}
	}
}

// try runs one case in one mode. An error means that the trial can't be counted.
func try(ctx context.Context, subject model.Model, m mistake, mode belay.Reflect) (trial, error) {
	service := &service{rules: m.Rules}
	stage := &staged{Model: subject, opening: belaytest.Call(cmp.Or(m.WrongTool, m.Tool), m.Wrong), service: service}
	timeline, err := run(ctx, m, mode, stage)
	if err != nil {
		return trial{}, err
	}
	if !slices.ContainsFunc(timeline.Steps, func(s belay.Step) bool { return s.ID == "1.0" && s.Status == belay.StepCorrection }) {
		return trial{}, errors.New("the opening call was not rejected")
	}
	// An outage says nothing about a mode. Belay goes on without a diagnosis that it can't get.
	lostDiagnosis := func(s belay.Step) bool { return s.Kind == belay.KindReflection && s.Status != belay.StepSucceeded }
	if stage.err != nil || slices.ContainsFunc(timeline.Steps, lostDiagnosis) {
		return trial{}, fmt.Errorf("the model did not answer: %w", cmp.Or(stage.err, errors.New("a diagnosis is missing")))
	}

	t := trial{Kind: m.Kind, Tool: m.Tool, Mode: mode, Requests: stage.requests, Usage: stage.usage, Steps: timeline.Steps}
	switch accepted := service.first(); {
	case m.isRight(accepted):
		t.Outcome = recovered
	case accepted != nil:
		t.Outcome = wrongValue
	case timeline.Status == belay.StatusSucceeded:
		t.Outcome = stopped
	default:
		t.Outcome = exhausted
	}
	return t, nil
}

func run(ctx context.Context, m mistake, mode belay.Reflect, stage *staged) (*belay.Timeline, error) {
	tool := belay.NewTool(m.Tool, m.Description, belay.Write, stage.service.call)
	var err error
	if tool.Parameters, err = m.schema(); err != nil {
		return nil, err
	}
	store := journal.NewMemory()
	defer store.Close()
	rt, err := belay.New(belay.Config{Store: store})
	if err != nil {
		return nil, err
	}
	agent := &belay.Agent{
		Name: "trial", Instructions: instructions, Models: []model.Model{stage}, Tools: []*belay.Tool{tool},
		Reflect: mode, Limits: belay.Limits{Corrections: chances, TotalCorrections: chances},
	}
	_, err = rt.Run(ctx, agent, belay.Input{RunID: m.Tool, Prompt: m.Prompt})
	if _, failed := errors.AsType[*belay.FailedError](err); err != nil && !failed {
		return nil, err
	}
	return rt.Show(ctx, m.Tool)
}

func sum(a, b model.Usage) model.Usage {
	return model.Usage{InputTokens: a.InputTokens + b.InputTokens, OutputTokens: a.OutputTokens + b.OutputTokens}
}
