package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"net/http"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/internal/engine/draft"
	"github.com/belay/belay/internal/lists"
)

const (
	// A stream looks at the journal's length often after a change, and less as it stays quiet.
	quickestLook, slowestLook = 25 * time.Millisecond, 500 * time.Millisecond
	keepAlive                 = 15 * time.Second
	// A reading of journals is not repeated for restFactor times as long as it took,
	// though a stream rests for no more than longestRest.
	restFactor, longestRest = 19, 10 * time.Second
)

// restFrom returns when a reading that has just ended may be made again, so that a
// watcher takes about a twentieth of a processor.
func restFrom(began time.Time, longest time.Duration) time.Time {
	return time.Now().Add(min(restFactor*time.Since(began), longest))
}

// events streams a run from its journal, so that it makes no difference which
// process owns the run, or whether any does. Only drafts come from this process.
func (a *API) events(w http.ResponseWriter, r *http.Request) error {
	var follow, text string
	err := parameters{"follow": &follow, "text": &text}.read(r)
	at, badID := parseCursor(r.Header.Get("Last-Event-ID"))
	if err := cmp.Or(err, checkSwitch("follow", follow), checkSwitch("text", text), badID); err != nil {
		return err
	}
	s := &stream{API: a, run: (*engine.Engine)(a.Runtime).Follow(r.PathValue("id")), w: w, at: at,
		follow: follow == "true", seed: maphash.MakeSeed(), sent: map[string]uint64{}, answered: map[string]bool{}}
	if text != "false" {
		s.drafts = draftsOf(a.Runtime)
	} else {
		s.drafts, s.at.texts = new(draft.Board), nil
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	switch err := s.catchUp(r.Context()); {
	case err != nil && s.wrote.IsZero():
		return err
	case err != nil:
		s.sendError(err)
	case !s.over():
		s.sendError(s.keepUp(r.Context()))
	case s.wrote.IsZero():
		w.WriteHeader(http.StatusNoContent) // It tells an EventSource not to connect again.
	}
	return nil
}

func draftsOf(runtime *belay.Runtime) *draft.Board { return (*engine.Engine)(runtime).Shared().Drafts }

func checkSwitch(name, value string) error {
	if value != "" && value != "true" && value != "false" {
		return badRequestf("%s must be true or false", name)
	}
	return nil
}

// stream sends what is new in a run's timeline as server-sent events.
type stream struct {
	*API
	run    *engine.Follower
	drafts *draft.Board
	follow bool
	// at is what the client has been sent, and rested is when the log may be read again.
	at     cursor
	rested time.Time

	// These are of the last timeline. Sent holds a hash of each thing in it, and answered its model steps that have succeeded.
	ended    bool
	sent     map[string]uint64
	seed     maphash.Seed
	answered map[string]bool

	w     http.ResponseWriter
	wrote time.Time
}

func (s *stream) over() bool { return s.ended && !s.follow }

// catchUp works out what the client has been sent on earlier connections, and sends the rest of the run so far.
func (s *stream) catchUp(ctx context.Context) error {
	head, err := s.run.Head(ctx)
	if err != nil {
		return err
	}
	if s.at.to > head.Length {
		return refusef(http.StatusConflict, "the Last-Event-ID is not one of this run's; leave it out to read the run from its start")
	}
	if s.at.from > 0 {
		known, err := s.run.At(ctx, s.at.from)
		if err != nil {
			return err
		}
		for _, thing := range thingsOf(known) {
			s.changed(thing)
		}
		s.ended = engine.HasEnded(known.Status)
	}
	if s.at.to > s.at.from {
		if err := s.update(ctx, s.at.to); err != nil || s.over() && !s.wrote.IsZero() {
			return err
		}
	}
	if head.Length == s.at.to {
		return nil
	}
	return s.update(ctx, head.Length)
}

// keepUp sends each change until the stream is over.
func (s *stream) keepUp(ctx context.Context) error {
	written, stop := s.drafts.Watch(s.run.Run())
	defer stop()
	pause, wake := quickestLook, written
	look := time.NewTimer(pause)
	defer look.Stop()
	for !s.over() {
		if time.Since(s.wrote) >= keepAlive {
			s.printf(": keep-alive\n\n")
		}
		if err := http.NewResponseController(s.w).Flush(); err != nil {
			return err
		}
		due := false
		select {
		case <-look.C:
			due = true
		case <-wake:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.runner.closed:
			return errClosing
		}
		// The drafts are read before the journal, so one that is missing because its answer is committed is not taken for withdrawn.
		drafts := s.drafts.Read(s.run.Run())
		if due || !s.onlyGrown(drafts) {
			head, err := s.run.Head(ctx)
			switch {
			case err != nil:
				return err
			case head.Length == s.at.to:
				pause = min(2*pause, slowestLook)
			case belay.Status(head.Status) == belay.StatusRunning && time.Now().Before(s.rested): // One that has stopped will not change again at once.
				wake = nil
				look.Reset(min(time.Until(s.rested), slowestLook))
				continue
			default:
				if err := s.update(ctx, head.Length); err != nil || s.over() {
					return err
				}
				pause = quickestLook
			}
			look.Reset(pause)
		}
		wake = written
		s.sendDrafts(drafts)
	}
	return nil
}

// update sends what has changed by the time that the log had a length.
func (s *stream) update(ctx context.Context, length int) error {
	began := time.Now()
	timeline, err := s.run.At(ctx, length)
	if err != nil {
		return err
	}
	things := thingsOf(timeline)
	changes := lists.Map(things, s.changed)
	s.rested, s.ended, s.at.to = restFrom(began, longestRest), engine.HasEnded(timeline.Status), length
	for i := s.at.passed; i < len(things); i++ {
		if changes[i] == nil {
			continue
		}
		if row, ok := things[i].value.(*belay.Step); ok && s.answered[row.ID] {
			s.finishText(row)
		} else if things[i].kind == "end" {
			s.sendDrafts(nil)
		}
		s.at.passed = i + 1
		s.send(things[i].kind, changes[i])
	}
	s.at.from, s.at.passed = length, 0
	return nil
}

// thing is a part of a timeline, which is sent as an event of its kind whenever it changes.
type thing struct {
	kind, name string
	value      any
}

func thingsOf(t *belay.Timeline) []thing {
	things := []thing{{"start", "", map[string]any{"prompt": t.Prompt, "created": t.Created}}}
	for i := range t.Steps {
		things = append(things, thing{"step", t.Steps[i].ID, &t.Steps[i]})
	}
	for i, mark := range t.Marks {
		things = append(things, thing{"mark", fmt.Sprint(i), struct {
			Index int `json:"index"`
			belay.Mark
		}{i, mark}})
	}
	if things = append(things, thing{"run", "", t.Result}); engine.HasEnded(t.Status) {
		things = append(things, thing{"end", "", t.Result})
	}
	return things
}

// changed notes a thing, and returns its JSON unless it was the same in the last timeline.
func (s *stream) changed(t thing) []byte {
	if row, ok := t.value.(*belay.Step); ok && row.Kind == belay.KindModel && row.Status == belay.StepSucceeded {
		s.answered[row.ID] = true
	}
	data, err := json.Marshal(t.value)
	key, sum := t.kind+" "+t.name, maphash.Bytes(s.seed, data)
	if err != nil || s.sent[key] == sum && (t.kind != "end" || s.ended) {
		return nil
	}
	s.sent[key] = sum
	return data
}

// send writes an event, whose id is the stream's place after it.
func (s *stream) send(kind string, data []byte) {
	s.printf("id: %s\nevent: %s\ndata: %s\n\n", s.at, kind, data)
}

// sendError writes an event that has no id, since it is no part of the run.
func (s *stream) sendError(err error) {
	if err != nil {
		data, _ := json.Marshal(s.describe(err)) // It holds only text.
		s.printf("event: error\ndata: %s\n\n", data)
	}
}

func (s *stream) printf(format string, args ...any) {
	s.wrote = time.Now()
	_, _ = fmt.Fprintf(s.w, format, args...) // The next flush fails too.
}
