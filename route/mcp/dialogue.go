package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/route"
)

const (
	// maxRounds is how often one attempt sends a call, if the server keeps handing back its state.
	maxRounds = 50
	// The pause before such a round doubles from the first of these to the second.
	firstRoundPause, longestRoundPause = 10 * time.Millisecond, 500 * time.Millisecond
	// maxRound is the most bytes in a result of the type input_required, which is journaled with its questions.
	maxRound = httpx.MaxBody / 16
)

var stateComplaint = regexp.MustCompile(`(?i)request[ _-]?state|(invalid|expired|unknown|stale) state`)

// dialogue is one attempt at a call, which takes several requests if the server needs more input.
type dialogue struct {
	*toolRoute
	call route.Call
	// round is what the next request responds to. It is nil at the start of the call.
	round  *round
	unused answers
	alone  bool
}

// newDialogue takes a call up where its latest answer has left it.
func newDialogue(r *toolRoute, call route.Call) *dialogue {
	d := &dialogue{toolRoute: r, call: call, unused: answersOf(call.Answers)}
	for _, answer := range call.Answers {
		at := bookmarkOf(answer)
		if d.round, d.alone = at.Round, d.alone || at.Alone; d.round != nil {
			d.round.respond(at.Key, accepted(answer))
		}
	}
	if d.round != nil {
		clear(d.unused) // The server has had the others.
	}
	return d
}

// repeatable reports whether it does no harm to send the call again from its start.
func (d *dialogue) repeatable() bool { return d.call.Repeatable || d.call.Keyed }

func (d *dialogue) run(ctx context.Context) (route.Result, error) {
	// underWay is set once the server has handed back a state that is in no journal. It may have
	// done a part of the work by then, which another attempt would begin again.
	underWay, pause := false, firstRoundPause
	for n := range maxRounds {
		if d.round != nil {
			if question := d.round.fill(d.unused); question != nil {
				return route.Result{}, question
			}
		}
		s := &sending{dialogue: d}
		raw, failed := s.send(ctx)
		switch {
		case n == 0 && d.stateRefused(failed):
			if !d.repeatable() {
				return route.Result{}, &route.Question{Text: restartQuestion, Schema: json.RawMessage(restartForm), State: bookmark{}.String()}
			}
			d.round, d.unused = nil, answersOf(d.call.Answers)
			continue
		case failed != nil || gjson.GetBytes(raw, "resultType").Str != "input_required":
			return d.conclude(s, raw, failed, underWay)
		}
		if d.round, failed = d.nextRound(raw); failed != nil {
			return d.conclude(s, nil, failed, underWay)
		}
		if underWay = underWay || d.round.State != ""; len(d.round.Requests) == 0 {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
			pause = min(2*pause, longestRoundPause)
		}
	}
	return route.Result{}, d.needsInput(false, "had not finished %s after %d rounds", d.tool, maxRounds)
}

// stateRefused reports whether the server has refused the state that was kept while a person thought.
// Many seal it with a key that expires, or that is lost when they restart.
func (d *dialogue) stateRefused(failed *failure.Error) bool {
	if failed == nil || d.round == nil || d.round.State == "" {
		return false
	}
	refusal, ok := errors.AsType[*jsonrpc.Error](failed)
	return (ok && refusal.Code == jsonrpc.CodeInvalidParams || failed.NotRun) && stateComplaint.MatchString(failed.Error())
}

func (d *dialogue) nextRound(raw json.RawMessage) (*round, *failure.Error) {
	next := new(round)
	if err := json.Unmarshal(raw, next); err != nil {
		return nil, lost(err)
	}
	next.Responses = nil // They are not the server's to give.
	// Without state to carry over, the server expects to start afresh, and so has done nothing yet.
	notRun := next.State == ""
	switch {
	case len(raw) > maxRound:
		return nil, d.needsInput(notRun, "needs more input to finish %s, and its request passes the limit of %d MiB", d.tool, maxRound>>20)
	case !next.onlyAsks(), len(next.Requests) == 0 && next.State == "", len(next.Requests) > 0 && !d.mayAsk():
		return nil, d.needsInput(notRun, "needs more input to finish %s, which Belay cannot give in mid-call", d.tool)
	}
	return next, nil
}

func (d *dialogue) mayAsk() bool { return !d.server.config.NoElicitation && !d.call.Unattended }

func (d *dialogue) needsInput(notRun bool, format string, args ...any) *failure.Error {
	return &failure.Error{Class: failure.Permanent, Rule: "mcp-input-required", NotRun: notRun, Message: d.server.say(format, args...)}
}

// conclude returns the outcome of a call whose last request has ended.
func (d *dialogue) conclude(s *sending, raw json.RawMessage, failed *failure.Error, underWay bool) (route.Result, error) {
	var result route.Result
	if failed == nil {
		result, failed = interpret(raw, d.call)
	}
	said := result.Text
	if failed != nil {
		said = failed.Error()
	}
	quoted := func(asked *interruption) bool { return strings.Contains(said, asked.refusal) }
	// Of several calls that were in flight, the one that asked is the one that says so.
	if i := slices.IndexFunc(s.refused, func(asked *interruption) bool { return !asked.ambiguous || quoted(asked) }); i >= 0 {
		asked := s.refused[i]
		stopped := failed != nil && (failed.NotRun || quoted(asked))
		return route.Result{}, d.askAndResend(asked, stopped && !s.answered && !underWay, said)
	}
	if failed == nil {
		return result, nil
	}
	failed.NotRun = failed.NotRun && !underWay
	return route.Result{}, failed
}

// askAndResend returns the question at which a call was given up. If the server has not plainly stopped
// at the call's first question, it may have made the write, which is then settled first. So it is
// whenever there is a check to do that.
func (d *dialogue) askAndResend(asked *interruption, stopped bool, said string) *route.Question {
	q := asked.question(bookmark{Alone: !asked.onOwnStream})
	if d.repeatable() {
		return q
	}
	if !stopped || d.call.HasCheck {
		q.Doubt = fmt.Sprintf("in the middle of the call the server asked %.200q, and got no answer. If the call has not run, "+
			"that question comes next. The call ended with: %s", asked.Message, said)
	}
	q.Text = resendWarning + q.Text
	return q
}
