package gateway

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/belay/belay/internal/wire"
)

// liveIDs makes the ids of a response and its items unique in the run while they stream. Some servers
// use the same ones for every answer, and a client rejects an id that changes halfway through a stream.
// It is nil for the other formats, where only calls have ids that matter, and calls are held back.
type liveIDs struct {
	unique func(string) string
	given  map[string]string
}

// inEvent returns an event that is about to be sent, with the ids that its client is to know.
func (l *liveIDs) inEvent(e wire.Event) wire.Event {
	if l == nil {
		return e
	}
	for _, path := range []string{"response.id", "response_id", "item.id", "item_id"} {
		id := gjson.Get(e.Data, path).Str
		if id == "" {
			continue
		}
		if l.given[id] == "" {
			l.given[id] = l.unique(id)
		}
		if l.given[id] != id {
			e.Data = wire.Set(e.Data, path, l.given[id])
		}
	}
	return e
}

// inAnswer returns the whole answer with the ids that its stream has had.
func (l *liveIDs) inAnswer(answer string) string {
	if l == nil || len(l.given) == 0 {
		return answer
	}
	asSent := func(object gjson.Result) string {
		return wire.Renamed(object, "id", func(id string) string { return cmp.Or(l.given[id], id) })
	}
	return wire.EditEach(asSent(gjson.Parse(answer)), "output", asSent)
}
