package gateway

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/belay/belay/internal/lists"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// This file describes the answers of a history by their content, for recognise.go. What it computes
// is journaled among an answer's marks, so the method cannot change.

// maxLookalikes is how many earlier answers with one of its calls a turn is marked with.
const maxLookalikes = 16

// echo is an answer with calls, as a request's history has it.
type echo struct {
	// items holds the answer, and then all that comes before the next one.
	items []wire.Item
	// keys holds the [callKey] of each call.
	keys []string
	// name tells it from the other answers of this history, and is the same in a longer one.
	name string
	// course stands for all the calls and results from the user's last message up to its own.
	course string
	// opening is where it stands, and last is set if no answer follows.
	opening opening
	last    bool
	// turn is the turn that it came from, if that has been found.
	turn string
}

// opening holds marks for the user's last message, and for the history up to it.
type opening struct{ prompt, history string }

// callKey is equal for two calls if a client could have made one of the other by reading and writing it.
func callKey(call model.Call) string {
	var arguments any = call.Arguments
	_ = json.Unmarshal([]byte(call.Arguments), &arguments) // This rounds numbers as JavaScript does.
	return "call:" + schema.Digest(call.Name, wire.Encode(withoutNulls(arguments)))
}

func withoutNulls(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			if value[key] = withoutNulls(field); field == nil {
				delete(value, key)
			}
		}
	case []any:
		for _, element := range value {
			withoutNulls(element)
		}
	}
	return value
}

// readEchoes returns the answers whose calls may lack ids, and the opening at the history's end.
func readEchoes(items []wire.Item) (echoes []*echo, at opening) {
	seen, before, history, course := map[string]int{}, "", "", ""
	at = opening{"prompt:", "opening:"}
	for i, item := range items {
		// Results are left out, since some clients shorten the older ones.
		if item.Role != wire.Result {
			history = schema.Digest(history, cmp.Or(item.Digest, item.Text))
		}
		if item.Role == wire.User && !item.Aside {
			at = opening{"prompt:" + schema.Digest(item.Text), "opening:" + history}
			course = at.prompt
		}
		if len(item.Made) > 0 {
			end := i + 1
			for end < len(items) && items[end].Role != wire.Assistant {
				end++
			}
			e := &echo{items: items[i:end], opening: at, last: end == len(items)}
			content := []any{before, item.Digest}
			for _, call := range item.Made {
				e.keys, content = append(e.keys, callKey(call)), append(content, e.result(call.ID).Text)
			}
			for _, signature := range item.Marks {
				content = append(content, signature)
			}
			digest := schema.Digest(content...)
			course = "course:" + schema.Digest(course, content[1:])
			e.course = course
			seen[digest]++
			e.name, echoes = "after:"+digest+"#"+strconv.Itoa(seen[digest]), append(echoes, e)
		}
		before = item.Text
	}
	return echoes, at
}

// result returns the result of one of the answer's calls, or the zero item.
func (e *echo) result(id string) wire.Item {
	return lists.First(e.items, func(item wire.Item) bool { return item.Role == wire.Result && item.Calls[0] == id })
}

// echoMarks returns what the journal keeps of a new answer, so that it can be recognised. That includes
// the answers before it that could be taken for it. Otherwise a request that is only sent again would
// seem to bring its results.
func (t *turnRequest) echoMarks(answer wire.Item) (marks []string) {
	// The last echo is the surest to be read rightly, since its turn was awaited. Later requests go by that.
	var settled []string
	if n := len(t.echoes); n > 0 && t.echoes[n-1].last && t.echoes[n-1].turn != "" {
		settled = []string{t.echoes[n-1].course + "=" + t.echoes[n-1].turn}
	}
	if len(answer.Made) == 0 {
		return settled
	}
	for _, call := range answer.Made {
		marks = append(marks, callKey(call))
	}
	var earlier []string
	for i, e := range slices.Backward(t.echoes) {
		alike := i == len(t.echoes)-1 || slices.ContainsFunc(e.keys, func(key string) bool { return slices.Contains(marks, key) })
		if alike && len(earlier) < maxLookalikes {
			earlier = append(earlier, e.name+"="+e.turn)
		}
	}
	// The keys come last, in the order of the calls.
	return slices.Concat([]string{t.opening.prompt, t.opening.history}, settled, earlier, marks)
}
