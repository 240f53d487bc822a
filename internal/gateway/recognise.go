package gateway

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/event"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/gemini"
	"github.com/belay/belay/model"
)

// All of the gateway knows a call by its id. In Gemini's format a call often has none, and to add one
// would change what the client and the provider see. This file finds the turn that such an answer in
// a history came from, and gives its items the journal's ids. No byte of the request changes.
//
// A signature settles it. Without one, an answer is known by its calls and by where it stands.

// recogniser matches the echoes of one request, from the last to the first.
type recogniser struct {
	*turnRequest
	// byMark holds the turns that have each mark of an echo. It is filled when it is first needed.
	byMark map[string][]string
	// taken holds the calls that a later echo has, and next is the turn of the nearest such echo.
	taken map[string]bool
	next  string
}

// match is one way to read an echo.
type match struct {
	turn state.Step
	// calls holds the journal's call for each of the echo's, and ids their ids.
	calls []state.Step
	ids   []string
	// exact is set if the arguments are equal too, and fresh if no later echo has one of the calls.
	exact, fresh bool
	// whole is set unless the echo lacks calls that were served with its own.
	whole bool
	// agrees is set if the journal has each result as the echo does, and differs if it has one otherwise.
	agrees, differs bool
}

// recognise gives the calls and results of the request the ids that the journal has for them.
func (t *turnRequest) recognise() {
	if t.dialect.Format() != gemini.Format {
		return
	}
	t.echoes, t.opening = readEchoes(t.req.Items)
	r := &recogniser{turnRequest: t, taken: map[string]bool{}}
	for _, e := range slices.Backward(t.echoes) {
		m := r.byID(e)
		if m == nil {
			m = r.preceding(e)
		}
		if m == nil {
			m = r.best(e)
		}
		if m == nil {
			continue
		}
		e.turn, r.next = m.turn.ID, m.turn.ID
		ids := map[string]string{}
		for i, call := range e.items[0].Made {
			ids[call.ID], r.taken[m.calls[i].ID] = m.ids[i], true
		}
		for _, item := range e.items {
			for i, id := range item.Calls {
				item.Calls[i] = cmp.Or(ids[id], id)
			}
		}
	}
}

// byID matches an echo whose client has kept the provider's ids.
func (r *recogniser) byID(e *echo) *match {
	m := &match{ids: e.items[0].Calls}
	for _, id := range m.ids {
		call := r.CallByID(id)
		if call.ID == "" {
			return nil
		}
		m.calls, m.turn = append(m.calls, call), r.Step(state.TurnOf(call.ID))
	}
	return m
}

// preceding matches an echo with what the client was served just before the next one.
func (r *recogniser) preceding(e *echo) *match {
	for id := r.next; id != ""; {
		turn := r.Step(id)
		if id == r.next || !turn.Hidden {
			if m := r.fit(e, id); m != nil && m.fresh && (m.whole || id == r.next) && (m.exact || m.agrees) {
				return m
			} else if id != r.next {
				break
			}
		}
		if turn.Place == nil {
			break
		}
		id = turn.Place.After
	}
	return nil
}

// best matches an echo with the likeliest of the run's turns. Of equally likely exchanges it takes the
// first, so that a history is still read in the same way when the run has grown. Within one it takes
// the last turn, which leaves the earlier ones for the echoes before.
func (r *recogniser) best(e *echo) (best *match) {
	var highest []int
	for _, id := range r.candidates(e) {
		if m := r.fit(e, id); m != nil {
			rank := r.rank(e, m)
			if order := slices.Compare(rank, highest); order > 0 || order == 0 && best != nil && best.turn.Exchange == m.turn.Exchange {
				best, highest = m, rank
			}
		}
	}
	return best
}

// candidates returns the turns that share an echo's signature or first call, oldest first. The last
// echo may also be of a turn that awaits results, since a person may have edited its arguments.
func (r *recogniser) candidates(e *echo) []string {
	return engine.View(r.HostedRun, func(run *state.Run) []string {
		if r.byMark == nil {
			r.byMark = map[string][]string{}
			for _, e := range r.echoes {
				r.byMark[e.mark()] = []string{}
			}
			for n := range run.Gateway.Turns {
				id := strconv.Itoa(n + 1)
				for _, mark := range marksOf(run.Step(id)) {
					if turns, wanted := r.byMark[mark]; wanted && (len(turns) == 0 || turns[len(turns)-1] != id) {
						r.byMark[mark] = append(turns, id)
					}
				}
			}
		}
		turns := slices.Clone(r.byMark[e.mark()])
		if e.last {
			for _, id := range run.Gateway.Current {
				turns = append(turns, id)
			}
		}
		slices.SortFunc(turns, compareTurns)
		return slices.Compact(turns)
	})
}

func (e *echo) mark() string { return slices.Concat(e.items[0].Marks, e.keys)[0] }

func compareTurns(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }

func marksOf(turn state.Step) []string {
	if turn.Result == nil || turn.Result.Relayed == nil {
		return nil
	}
	return turn.Result.Relayed.Marks
}

// fit pairs an echo's calls with those of a turn. It returns nil if the echo cannot have come from there.
func (r *recogniser) fit(e *echo, id string) *match {
	turn, answer := r.Turn(id), e.items[0]
	marks := marksOf(turn.Answer)
	if len(marks) < len(turn.Calls) || len(turn.Calls) == 0 || turn.Answer.Result.Relayed.Format != r.dialect.Name() ||
		slices.ContainsFunc(answer.Marks, func(signature string) bool { return !slices.Contains(marks, signature) }) ||
		r.cameBefore(e, marks) && !r.settled(e, id) {
		return nil
	}
	keys, served := marks[len(marks)-len(turn.Calls):], model.Calls(turn.Answer.Result.Answer.Parts)
	m, used := &match{turn: turn.Answer, exact: true, fresh: true, whole: len(answer.Made) == len(keys) || turn.Answer.Partial, agrees: true}, make([]bool, len(keys))
	for i, made := range answer.Made {
		pick, highest := -1, []int(nil)
		for k, call := range turn.Calls {
			// If only some calls were served, they were the unfinished ones.
			rank := scores(keys[k] == e.keys[i], !r.taken[call.ID], len(answer.Made) < len(keys) && call.Result == nil)
			if !used[k] && call.Served > 0 && call.Tool == made.Name && slices.Compare(rank, highest) > 0 {
				pick, highest = k, rank
			}
		}
		if pick < 0 {
			return nil
		}
		call := turn.Calls[pick]
		same := call.Result != nil && r.isResultOf(call, e.result(made.ID))
		m.calls, m.ids, used[pick] = append(m.calls, call), append(m.ids, served[pick].ID), true
		m.exact, m.fresh = m.exact && keys[pick] == e.keys[i], m.fresh && !r.taken[call.ID]
		m.agrees, m.differs = m.agrees && same, m.differs || call.Result != nil && !same
	}
	return m
}

// cameBefore reports whether an echo was already in the history when the turn with these marks was asked
// for. That proves nothing if a client has since been taken past the echo's own turn, and so lacks it.
func (r *recogniser) cameBefore(e *echo, marks []string) bool {
	return slices.ContainsFunc(marks, func(mark string) bool {
		n := len(e.name)
		return len(mark) > n && mark[:n] == e.name && mark[n] == '=' && !r.Step(mark[n+1:]).Hidden
	})
}

// settled reports whether an echo was taken for a turn when its results were new.
func (r *recogniser) settled(e *echo, turn string) bool { return r.marked(e.course+"="+turn) != "" }

// isResultOf reports whether an item holds the result that the journal has for a call.
func (t *turnRequest) isResultOf(call state.Step, item wire.Item) bool {
	if call.Result.Outcome == event.Succeeded && call.Result.Text == t.Masker().All(item.Text) {
		return true
	}
	return t.saysTheSame(call, item)
}

// rank says how likely a match is, with the weightiest evidence first. It returns nil if there is too little.
func (r *recogniser) rank(e *echo, m *match) []int {
	marks, signed, settled := marksOf(m.turn), len(e.items[0].Marks) > 0, r.settled(e, m.turn.ID)
	samePrompt, sameOpening := slices.Contains(marks, e.opening.prompt), slices.Contains(marks, e.opening.history)
	var awaited, sameStart, busy, leadsOn bool
	engine.View(r.HostedRun, func(run *state.Run) bool {
		g, exchange := run.Gateway, m.turn.Exchange
		awaited, sameStart, busy = e.last && g.Current[exchange] == m.turn.ID, g.Exchanges[exchange].Start == r.Start, g.Unanswered[exchange]
		leadsOn = r.next != "" && run.Step(r.next).Exchange == exchange && compareTurns(m.turn.ID, r.next) <= 0
		return true
	})
	switch {
	case signed, settled && m.fresh:
	case !m.fresh && (m.turn.ID != r.next || m.agrees): // A call stands twice only if it failed, and was handed out again at once.
		return nil
	case !m.exact && (!awaited || !samePrompt), !samePrompt && !awaited && !leadsOn && !m.agrees:
		return nil
	}
	return scores(m.exact, m.fresh, samePrompt, awaited, m.whole, leadsOn, settled && !awaited,
		// Several exchanges can await the results of equal calls.
		awaited && sameOpening, awaited && m.turn.Place.Setup == r.at.Setup, awaited && sameStart, !m.differs, awaited && !busy,
		m.agrees, sameOpening, !m.turn.Hidden)
}

func scores(facts ...bool) []int {
	scores := make([]int, len(facts))
	for i, holds := range facts {
		if holds {
			scores[i] = 1
		}
	}
	return scores
}
