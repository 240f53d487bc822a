package gateway

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/state"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Some clients give calls ids of their own when they echo them. agno does so for every id that does not
// look like OpenAI's. Such an answer is known by its calls, and by the history that it follows.

// restoreIDs gives the answer that the items begin with, and its results, the journal's ids, if its own are
// unknown and it has come from a turn of this run. No byte of the request changes.
func (r *historyReader) restoreIDs(rest []wire.Item) {
	var made []model.Call
	end, answered := 0, false
	for ; end < len(rest) && (!answered || rest[end].Role != wire.Assistant); end++ {
		item := rest[end]
		if answered = answered || item.Role == wire.Result || item.Role == wire.User; answered || len(item.Calls) == 0 {
			continue
		}
		calls := callsIn(item)
		if len(calls) != len(item.Calls) || r.turnOf(item) != "" {
			return
		}
		made = append(made, calls...)
	}
	if len(made) == 0 {
		return
	}
	var ids map[string]string
	var highest []int
	for _, id := range r.sources(rest[:end], end == len(rest)) {
		if found, rank := r.pair(made, rest[:end], r.Turn(id)); found != nil && slices.Compare(rank, highest) > 0 {
			ids, highest = found, rank
		}
	}
	for _, item := range rest[:end] {
		for i, id := range item.Calls {
			item.Calls[i] = cmp.Or(ids[id], id)
		}
	}
}

// callsIn reads the calls of an assistant's item, in any of the formats whose calls have ids.
func callsIn(item wire.Item) (calls []model.Call) {
	raw := gjson.Parse(item.Raw)
	for _, call := range slices.Concat(raw.Get("tool_calls.#.function").Array(), raw.Get(`content.#(type=="tool_use")#`).Array(), []gjson.Result{raw}) {
		if arguments := cmp.Or(call.Get("arguments").String(), call.Get("input").Raw); arguments != "" && len(calls) < len(item.Calls) {
			calls = append(calls, model.Call{ID: item.Calls[len(calls)], Name: call.Get("name").Str, Arguments: arguments})
		}
	}
	return calls
}

// sources returns the turns that the next answer of the history may have come from, likeliest first. Its
// reasoning may tell. Otherwise they are those that could follow the history so far. If the client has rewritten
// that history, at least the last answer is one whose results are awaited.
func (r *historyReader) sources(answer []wire.Item, isLast bool) []string {
	for _, item := range answer {
		if turn := r.turnOf(wire.Item{Marks: item.Marks}); turn != "" {
			return []string{turn}
		}
	}
	turns := r.followers()
	if r.echo != "" {
		turns = append(turns, r.echo) // A call that has failed may have been served again.
	}
	for i := range turns {
		for r.Step(turns[i]).Hidden {
			turns[i] = r.NextTurn(turns[i])
		}
	}
	if isLast && len(r.turnsAt(r.digest, true)) == 0 {
		current := engine.View(r.HostedRun, func(run *state.Run) []string { return slices.Collect(maps.Values(run.Gateway.Current)) })
		slices.SortFunc(current, compareTurns)
		turns = append(turns, current...)
	}
	return turns
}

// pair returns the journal's id for each of the calls, or nil if the turn has not served them all. Equal jobs
// have equal turns, so it also ranks the turn: by the results, and by whether its exchange waits for this client.
func (r *historyReader) pair(made []model.Call, items []wire.Item, turn state.Turn) (ids map[string]string, rank []int) {
	ids = map[string]string{}
	differs, unfinished := false, false
	for _, echoed := range made {
		key, pick := callKey(echoed), -1
		for i, call := range turn.Calls {
			// If only some calls were served, they were the unfinished ones.
			better := pick < 0 || len(made) < len(turn.Calls) && turn.Calls[pick].Served < call.Served
			if call.Served > 0 && better && callKey(model.Call{Name: call.Tool, Arguments: cmp.Or(r.restored(call.Arguments), "{}")}) == key {
				pick = i
			}
		}
		if pick < 0 {
			return nil, nil
		}
		call := turn.Calls[pick]
		ids[echoed.ID], turn.Calls[pick].Served = r.servedID(call), 0
		unfinished = unfinished || call.Result == nil
		differs = differs || call.Result != nil && !r.isResultOf(call, (&echo{items: items}).result(echoed.ID))
	}
	return ids, engine.View(r.HostedRun, func(run *state.Run) []int {
		g, exchange := run.Gateway, turn.Answer.Exchange
		return scores(!differs, g.Current[exchange] != "", g.Exchanges[exchange].Start == r.Start, unfinished)
	})
}
