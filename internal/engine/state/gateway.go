package state

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/mask"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/model"
)

// GatewayIndex is what the fold keeps of a gateway run, so that a request can find its place in it.
type GatewayIndex struct {
	// Turns is the highest number that a turn has.
	Turns int
	// Exchanges holds each exchange by the id of its first turn.
	Exchanges map[string]Exchange
	// Unanswered holds the exchanges whose last request has not been served an answer.
	Unanswered map[string]bool
	// Current holds the turn whose calls an exchange served last, until it serves a final answer.
	Current map[string]string
	// Next holds the turn after each.
	Next map[string]string
	// ByHistory holds turns by their [event.Place.History], oldest first. ByPrompts does the same
	// for the first turns of format 1, by their Prompts.
	ByHistory, ByPrompts map[string][]string
	// Reached holds turns by the [event.Request.History] of requests that have come to them.
	Reached map[string]string
	// Amended holds, by their Prompt, the exchanges whose opening Belay has added to: with a note,
	// or with a first turn that the client may lack. AnyAmended is set once it has added anywhere.
	Amended    map[string][]string
	AnyAmended bool
	// Marks holds turns by the other names that a request may have for their answers.
	Marks map[string]string
	calls map[string]string

	// Writes lists the calls that have been sent or exposed as writes, oldest first, and EqualWrites
	// lists the same by their [Step.Signature].
	Writes      []string
	EqualWrites map[string][]string
	// Behind holds the write in doubt that a served call is to settle, by that call. See [event.Serving].
	Behind map[string]string
	// Told holds, by signature, the exchanges that were given such a write's result in its place.
	Told map[string][]string
	// Approved holds the signatures of the calls that a person has approved despite earlier writes,
	// until such a call is served. Trusted then holds the start that it was served to.
	Approved, Trusted map[string]bool
	// These hold tools by the names that the model calls: those that may have written, that have
	// been claimed or are said to be wrapped, and that have run without a claim.
	Wrote, Claimed, Unclaimed map[string]bool
	// Wrapped holds the latest claim of each tool that a client has wrapped.
	Wrapped map[string]*event.Claim
	// Scopes holds the length that the log had when a start entered its scope, by that start.
	Scopes     map[string]int
	standalone standalone

	// Output is the latest final answer.
	Output string
	// FailedStarts counts the starts of the run's program that have ended in failure. Scopes do not
	// count, since the program around them has a budget of its own for entering them again.
	FailedStarts int
	// LastExit is the position of the latest event that records the end of a start, and LastSuccess
	// that of the run's latest success.
	LastExit, LastSuccess int
	// UndoOnFailure is as the latest scope has asked. See [event.Request].
	UndoOnFailure bool
	// Keys holds the prints of the latest API keys that the program has sent.
	Keys []mask.Print
}

// Exchange is what is known of an opening request and the turns that follow from it.
type Exchange struct {
	// Start is the start that last sent it a request. Requested is false for an exchange of format 1
	// that no request has come to since.
	Start     string
	Requested bool
	// Inherited is set once a start has taken it up from another.
	Inherited bool
	// Final is set once it has served a final answer, and Retried once its prompt has been sent again.
	Final, Retried bool
	// NewWork is set once it has been handed a declared write, unless that then proves to be a repeat.
	NewWork bool
}

// maxKeyPrints bounds the cost of masking for a program whose key changes all the time.
const maxKeyPrints = 32

func newGatewayIndex() *GatewayIndex {
	text, set := func() map[string]string { return map[string]string{} }, func() map[string]bool { return map[string]bool{} }
	lists := func() map[string][]string { return map[string][]string{} }
	return &GatewayIndex{Exchanges: map[string]Exchange{}, Unanswered: set(), Current: text(), Next: text(),
		ByHistory: lists(), ByPrompts: lists(), Amended: lists(), Reached: text(), Behind: text(), Marks: text(), calls: text(), EqualWrites: lists(), Told: lists(),
		Approved: set(), Trusted: set(), Wrote: set(), Claimed: set(), Unclaimed: set(), Wrapped: map[string]*event.Claim{}, Scopes: map[string]int{}}
}

// BareID returns a call's id without its punctuation, which some clients strip.
func BareID(id string) string {
	return cmp.Or(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return -1
	}, id), id)
}

// Call returns the step of the call that a client knows by an id, or "". The client may have stripped
// the id's punctuation, or put a prefix before it.
func (g *GatewayIndex) Call(id string) string {
	// The shorter an id is, the more likely it ends another by chance, so a prefix must then be set
	// off by punctuation. No client's prefix is longer than maxPrefix.
	const short, long, maxPrefix = 5, 9, 200
	bare := BareID(id)
	if call := g.calls[bare]; call != "" {
		return call
	}
	afterPunctuation := false
	for _, r := range id[:min(len(id), maxPrefix)] {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			afterPunctuation = true
			continue
		}
		if call := g.calls[bare]; call != "" && (len(bare) >= long || len(bare) >= short && afterPunctuation) {
			return call
		}
		bare, afterPunctuation = bare[utf8.RuneLen(r):], false
	}
	return ""
}

// RanUnclaimed reports whether the program made the call on its own.
func (s Step) RanUnclaimed() bool {
	return s.Intent != nil && s.Intent.Route == event.InClient && !s.Claimed()
}

// Wrote reports whether a call is a write that has had its effect, or may have had.
func (s Step) Wrote() bool {
	if s.Result == nil {
		return s.MayHaveRun()
	}
	return s.Signature != "" && s.Result.Changed && s.Result.Outcome != event.Skipped && (s.Intent == nil || !s.Intent.Repeatable)
}

// SignatureOf returns a hash that is equal for calls with the same tool and arguments.
func SignatureOf(call Step) string {
	return schema.DigestText(call.Tool, cmp.Or(strings.TrimSpace(call.Arguments.Text), "{}"))
}

func (g *GatewayIndex) edit(id string, change func(*Exchange)) {
	exchange := g.Exchanges[id]
	change(&exchange)
	g.Exchanges[id] = exchange
}

// place records where a turn stands. An unanswered turn is placed again if a different request comes to it.
func (r *Run) place(turn *Step, place *event.Place) {
	g := r.Gateway
	switch {
	case turn.Place != nil:
	case place.After != "":
		turn.Exchange, g.Next[place.After] = r.Step(place.After).Exchange, turn.ID
	default:
		turn.Exchange, g.Exchanges[turn.ID] = turn.ID, Exchange{}
	}
	switch {
	case place.Prompts != "" && turn.Place == nil:
		g.ByPrompts[place.Prompts] = append(g.ByPrompts[place.Prompts], turn.ID)
	case place.History != "" && (turn.Place == nil || turn.Place.History != place.History):
		g.ByHistory[place.History] = append(g.ByHistory[place.History], turn.ID)
	}
	n, _ := strconv.Atoi(turn.ID)
	if turn.Place, g.Turns = place, max(g.Turns, n); place.Note != "" {
		g.amend(turn)
	}
}

func (g *GatewayIndex) amend(turn *Step) {
	g.AnyAmended = true
	if place := turn.Place; place != nil && place.After == "" && !slices.Contains(g.Amended[place.Prompt], turn.ID) {
		g.Amended[place.Prompt] = append(g.Amended[place.Prompt], turn.ID)
	}
}

// addToIndex notes what an event of a step adds.
func (r *Run) addToIndex(step *Step, e *event.Event) {
	g := r.Gateway
	if step.IsLeftOver() {
		r.indexLeftOver(step, e)
		return
	}
	if step.Standalone() {
		r.noteStandalone(step, e)
		return
	}
	if e.Place != nil { // Format 1 has the place on the first attempt.
		r.place(step, e.Place)
	}
	exchange := r.Step(TurnOf(step.ID)).Exchange
	if intent := e.Intent; intent != nil && step.Tool != "" {
		if intent.Signature != "" {
			r.noteWrite(step)
		}
		if intent.Claim != "" {
			step.Claim = cmp.Or(step.Claim, claimOf(step))
			g.Wrapped[step.Tool] = step.Claim
			g.edit(exchange, func(x *Exchange) { x.NewWork = x.NewWork || !intent.Repeatable })
		}
	}
	if e.Type == event.Approved && step.Diverged {
		g.Approved[SignatureOf(*step)] = true
	}
	switch {
	case step.RanUnclaimed():
		g.Unclaimed[step.Tool] = g.Unclaimed[step.Tool] || step.Result != nil
	case step.Tool != "" && (e.Intent != nil || e.Attempt != nil):
		g.Claimed[step.Tool] = true
	}
	switch result := e.Result; {
	case result == nil:
	case result.Earlier != "":
		signature := SignatureOf(*step)
		g.Told[signature] = append(g.Told[signature], exchange)
		g.edit(exchange, func(x *Exchange) { x.NewWork = x.NewWork && step.Served == 0 })
	case result.Relayed != nil:
		for _, mark := range result.Relayed.Marks {
			g.Marks[mark] = step.ID
		}
		calls := model.Calls(result.Answer.Parts)
		for i, call := range calls {
			g.calls[BareID(call.ID)] = CallID(step.ID, i)
		}
		if len(calls) == 0 {
			g.Output = model.Text(result.Answer.Parts)
			// Format 1 did not record the serving of a final answer.
			g.edit(exchange, func(x *Exchange) { x.Final = x.Final || !x.Requested })
		}
	case step.Place != nil: // The turn has no answer, so the model is told why in its place.
		step.Hidden = true
		g.amend(step)
	}
}

// indexLeftOver lists a write from before a rewind with the run's own. It belongs to no exchange.
func (r *Run) indexLeftOver(call *Step, e *event.Event) {
	g, id := r.Gateway, Original(call.ID)
	if call.Claim = e.Claim; e.Claim != nil && TurnOf(id) != id { // A model has called it, and its policy is needed before it is served again.
		g.Wrapped[call.Tool] = e.Claim
	}
	if call.Intent != nil {
		g.addWrite(call)
	}
}

func (r *Run) noteWrite(call *Step) {
	if r.Gateway.Wrote[call.Tool] = true; call.Signature == "" && Parent(call.ID) == "" {
		r.Gateway.addWrite(call)
	}
}

func (g *GatewayIndex) addWrite(call *Step) {
	call.Signature = SignatureOf(*call)
	g.Writes, g.EqualWrites[call.Signature] = append(g.Writes, call.ID), append(g.EqualWrites[call.Signature], call.ID)
}

func (r *Run) applyToTurn(e *event.Event) {
	g, turn := r.Gateway, r.steps[e.Step]
	if r.Start.Door != event.Gateway || turn == nil && e.Place == nil {
		return
	}
	if turn == nil {
		turn = r.add(e.Step)
	}
	if e.Place != nil {
		r.place(turn, e.Place)
	}
	switch {
	case e.Request != nil:
		g.edit(turn.Exchange, func(x *Exchange) {
			x.Inherited = x.Inherited || x.Start != e.Request.Start && (x.Requested || e.Place == nil)
			x.Start, x.Requested, x.Retried = e.Request.Start, true, x.Retried || e.Request.Retry
		})
		g.Unanswered[turn.Exchange], g.Keys = true, slices.Concat(g.Keys, e.Request.Keys)
		g.Keys = g.Keys[max(0, len(g.Keys)-maxKeyPrints):]
		if e.Request.History != "" {
			g.Reached[e.Request.History] = turn.ID
		}
		for _, tool := range e.Request.Wrapped {
			g.Claimed[tool] = true
		}
	case e.Serving != nil:
		r.serve(turn, e.Serving)
	default:
		turn.Hidden, turn.Withheld = true, turn.Withheld || e.Type == event.Withheld
		g.amend(turn)
	}
}

// noteExit records what the end of a gateway run's work, for now or for good, tells about its program.
func (r *Run) noteExit(e *event.Event) {
	switch {
	case r.Start.Door != event.Gateway:
		return
	case e.Exited:
		r.programExited(e)
	case e.Type == event.Interrupted:
		r.Gateway.LastExit = r.Length
	}
	if e.Status == event.StatusSucceeded {
		r.Gateway.LastSuccess = r.Length
	}
}

// programExited folds in the end of a start of the run's program.
func (r *Run) programExited(e *event.Event) {
	if e.Status == event.StatusFailed && e.Scope == "" {
		r.Gateway.FailedStarts++
	}
	for _, call := range r.open {
		call.Parked = call.Parked || e.Type == event.Paused && call.Served > r.Gateway.LastExit
	}
	r.Gateway.LastExit = r.Length
}

func (r *Run) serve(turn *Step, serving *event.Serving) {
	g := r.Gateway
	delete(g.Unanswered, turn.Exchange)
	if turn.Served, g.Current[turn.Exchange] = r.Length, turn.ID; len(serving.Calls) == 0 {
		delete(g.Current, turn.Exchange)
	}
	turn.Partial = turn.Partial || r.steps[CallID(turn.ID, len(serving.Calls))] != nil
	g.edit(turn.Exchange, func(x *Exchange) {
		x.NewWork, x.Final = x.NewWork || serving.Declared, x.Final || len(serving.Calls) == 0
	})
	for _, i := range serving.Calls {
		call := r.steps[CallID(turn.ID, i)]
		if call == nil {
			continue
		}
		call.Served, call.Reported = r.Length, false
		call.Expected, call.Forced = slices.Contains(serving.Expected, i), slices.Contains(serving.Forced, i)
		if delete(g.Behind, call.ID); serving.Behind[i] != "" {
			g.Behind[call.ID] = serving.Behind[i]
		}
		call.Steering = call.Steering || slices.Contains(serving.Steering, i)
		if call.Result == nil && (call.Diverged && call.Approved || len(g.Approved) > 0 && g.Approved[SignatureOf(*call)]) {
			delete(g.Approved, SignatureOf(*call))
			if start := g.Exchanges[turn.Exchange].Start; start != "" {
				g.Trusted[start] = true
			}
		}
		if call.Result == nil && slices.Contains(serving.Exposed, i) {
			call.Exposed = true
			r.noteWrite(call)
		}
	}
}
