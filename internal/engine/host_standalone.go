package engine

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/lease"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/engine/step"
	"github.com/belay/belay/internal/engine/turn"
	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/refuse"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/journal"
)

// A standalone step is a call of a client's own code, which no model has announced. It has no position
// that would be the same in the next start, so it is known by its name, its arguments, and how many
// equal calls its start has made.

const (
	// maxOccurrence is how many equal standalone steps a start may make.
	maxOccurrence = 1_000_000
	// maxListed is how many steps a warning names.
	maxListed = 20
	// replayPatience is how long a new write waits for the next replay of an earlier one. Concurrent
	// steps arrive in any order, so one that is missing may be just behind.
	replayPatience = time.Second
)

// ErrNotYet means that a claim waits for other requests of its run. Those may come to another host,
// so the caller must leave the run, and claim again a moment later with the same [Wait].
var ErrNotYet = errors.New("the claim has to wait")

// Wait is what a claim remembers while it waits. It starts as the zero value.
type Wait struct {
	unreplayed int
	since      time.Time
}

// ClaimStandalone is [HostedRun.Claim] for a standalone step, which it begins if it is new.
func (r *HostedRun) ClaimStandalone(claim *Claim, wait *Wait) (Grant, error) {
	arguments, err := schema.Parse(surrogate.ReplaceAllString(claim.Arguments, `\ufffd$1`))
	switch _, isObject := arguments.(map[string]any); {
	case err != nil:
		return Grant{}, refuse.Usagef("%s was not run: its arguments cannot be journaled: %w", claim.Name, err)
	case !isObject:
		return Grant{}, refuse.Usagef("%s was not run: its arguments must be a JSON object", claim.Name)
	case claim.Occurrence < 1 || claim.Occurrence > maxOccurrence:
		return Grant{}, refuse.Usagef("%s was not run: its occurrence must be from 1 to %d; use a run for each part of the job", claim.Name, maxOccurrence)
	}
	if err := cmp.Or(r.Forward(), validateClaim(&claim.Claim)); err != nil {
		return Grant{}, err
	}
	digest := schema.Digest(r.x.Nonce, claim.Name, arguments)
	diverges, err := r.awaitReplays(claim, digest, wait)
	if err != nil {
		return Grant{}, err
	}
	id, err := r.standaloneFor(claim, digest)
	if err != nil {
		return Grant{}, err
	}
	release, err := r.awaitEqualValue(id, claim)
	if err != nil {
		return Grant{}, err
	}
	defer release()
	return r.grant(id, claim, diverges)
}

// surrogate finds the escapes that parsing may turn into one and the same character. Two calls that differed
// only there would have one digest, and the second would get the result of the first without running.
var surrogate = regexp.MustCompile(`\\u([dD][89a-fA-F])`)

// awaitEqualValue returns [ErrNotYet] while a client is making another call with the step's once_by value.
// The executor would take that call for a write in doubt, and pause the run although nothing has failed.
// Until release is called, no other claim with this value gets past here.
func (r *HostedRun) awaitEqualValue(id string, claim *Claim) (release func(), err error) {
	call := r.Step(id)
	c := turn.NewCall(call, r.clientTool(call), r.x.Unseal)
	if call.Result != nil || call.MayHaveRun() || len(c.Definition.OnceBy) == 0 {
		return func() {}, nil
	}
	value := r.reservationLog(c)
	held, err := lease.Wait(r.ctx, r.store, journal.Log{Kind: "claim", Name: value.Name})
	if err != nil {
		return nil, err
	}
	// The executor meets the same errors, and knows what each of them means.
	if records, _ := step.ReadAll[Reservation](r.ctx, r.store, value); len(records) > 0 && r.isBeingMade(records[len(records)-1], claim.Start) {
		held.Release()
		return nil, ErrNotYet
	}
	return held.Release, nil
}

// isBeingMade reports whether the report of a reservation's step can still be expected.
func (r *HostedRun) isBeingMade(last Reservation, start string) bool {
	var other state.Step
	switch {
	case last.Result != nil || last.Run == "":
	case last.Run != r.ID:
		if run, err := r.Load(r.ctx, last.Run, nil); err == nil {
			other = run.Step(last.Step)
		}
	default:
		if other = r.Step(last.Step); other.Standalone() && other.Claim.Start != start {
			return false
		}
	}
	return other.InFlight && other.Claimed() && r.log.Now().Before(other.Intent.Deadline)
}

// standaloneFor returns the step that a claim is for, and gives the claim that step's occurrence. A call
// that has failed does not count, so the next equal one begins a new step. A wait that has timed out does.
func (r *HostedRun) standaloneFor(claim *Claim, digest string) (string, error) {
	var call state.Step
	var n int
	find := func(run *state.Run) bool {
		call, n = run.Occurrence(digest, &claim.Claim)
		return call.Begun() && (!call.Failed() || call.Waits() || run.FailureStands(call, claim.Start))
	}
	// Another process of this start may be making an equal call. Once that has finished, this is a new one.
	known := View(r, find)
	if call.InFlight && call.OfOtherProcess(&claim.Claim) && r.log.Now().Before(call.Intent.Deadline) {
		return "", ErrNotYet
	}
	if !known || call.Result == nil {
		// A paused run begins nothing new, but a step that it has begun is not left half done.
		if err := r.readyForWork(); err != nil && (!known || !errors.Is(err, step.ErrPaused)) {
			return "", err
		}
	}

	r.placing.Lock()
	defer r.placing.Unlock()
	known = View(r, find)
	if claim.Occurrence = n; known {
		return call.ID, nil
	}
	id, arguments := r.newTurnID(), r.Seal(claim.Arguments)
	return id, r.log.CommitSoon(&event.Event{Type: event.Claimed, Step: id, Claim: &claim.Claim,
		Call: &event.Call{Tool: claim.Name, Arguments: arguments.Text, Spots: arguments.Spots, Digest: digest}})
}

// readyForWork has the run go on if it had succeeded, or if it is paused and need no longer be.
func (r *HostedRun) readyForWork() error {
	if r.status() == event.StatusPaused {
		return r.reviewPause()
	}
	if err := r.heedTripwire(); err != nil {
		return err
	}
	return r.reopen(false, false)
}

// awaitReplays returns why a write with new arguments needs approval, or "" if it does not. It does while
// an earlier start has writes of this name that this one has not replayed. The program has then taken
// another path, and this may be one of those writes with an argument changed.
func (r *HostedRun) awaitReplays(claim *Claim, digest string, wait *Wait) (string, error) {
	tool := r.clientTool(state.Step{Tool: claim.Name, Claim: &claim.Claim})
	if claim.Start == "" || !guarded(tool) || len(tool.OnceBy) > 0 {
		return "", nil
	}
	left := View(r, func(run *state.Run) int {
		if !run.IsNewWrite(digest, &claim.Claim) || run.Gateway.Trusted[claim.Start] {
			return 0
		}
		return run.Unreplayed(claim.Name, claim.Start)
	})
	if left != wait.unreplayed {
		wait.unreplayed, wait.since = left, time.Now()
	}
	switch {
	case left == 0:
		return "", nil
	case time.Since(wait.since) < replayPatience:
		return "", ErrNotYet
	}
	for _, other := range r.unreplayed(func(start string) bool { return start != claim.Start }) {
		if other.Tool == claim.Name {
			return divergence(r.Seal(claim.Arguments).Text, other), nil
		}
	}
	return "", nil
}

func (r *HostedRun) unreplayed(isOther func(start string) bool) []state.Step {
	return View(r, func(run *state.Run) []state.Step { return run.UnreplayedWrites(isOther) })
}

// warnOfUnreplayed records that a run is about to succeed by a start that knows nothing of some of its writes.
func (r *HostedRun) warnOfUnreplayed(last Start) error {
	writes := r.unreplayed(func(start string) bool { return !strings.HasPrefix(start, last.Name) })
	steps := lists.Map(writes, func(write state.Step) string { return fmt.Sprintf("%s (%s)", write.ID, write.Tool) })
	if len(steps) == 0 {
		return nil
	}
	if more := len(steps) - maxListed; more > 0 {
		steps = append(steps[:maxListed], fmt.Sprintf("and %d more", more))
	}
	return r.warn("the program ended without replaying these writes of an earlier start: " + strings.Join(steps, ", "))
}
