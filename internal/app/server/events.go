package server

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"io"
	"net/http"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/engine/step"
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
// process owns the run, or whether any does.
func (a *API) events(w http.ResponseWriter, r *http.Request) error {
	var follow string
	if err := (parameters{"follow": &follow}).read(r); err != nil {
		return err
	} else if follow != "" && follow != "true" && follow != "false" {
		return badRequestf("follow must be true or false")
	}
	s := &stream{API: a, runID: r.PathValue("id"), w: w, flush: http.NewResponseController(w).Flush, seed: maphash.MakeSeed(), sent: map[string]uint64{}}
	timeline, err := s.read(r.Context())
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	s.send("start", "", map[string]any{"prompt": timeline.Prompt, "created": timeline.Created})
	for !s.update(timeline) || follow == "true" {
		if err = s.awaitChange(r.Context()); err == nil {
			timeline, err = s.read(r.Context())
		}
		if err != nil {
			s.send("error", "", a.describe(err))
			break
		}
	}
	return nil
}

// stream sends what is new in a run's timeline as server-sent events.
type stream struct {
	*API
	runID string
	// length is at most that of the log that was last read, and rested is when it
	// may be read again.
	length int
	rested time.Time

	w     io.Writer
	flush func() error
	wrote time.Time
	// sent holds a hash of what was last sent of each thing.
	sent map[string]uint64
	seed maphash.Seed
}

func (s *stream) read(ctx context.Context) (*belay.Timeline, error) {
	// If this fails, Show does too, and explains it better.
	head, _ := s.Store.Head(ctx, step.LogOf(s.runID))
	began := time.Now()
	timeline, err := s.Runtime.Show(ctx, s.runID)
	s.length, s.rested = head.Length, restFrom(began, longestRest)
	return timeline, err
}

// awaitChange returns once the run's log has grown and the stream has rested. A run
// that has stopped is read without a rest, since it will not change again at once.
func (s *stream) awaitChange(ctx context.Context) error {
	for pause := quickestLook; ; pause = min(2*pause, slowestLook) {
		if time.Since(s.wrote) >= keepAlive {
			s.printf(": keep-alive\n\n")
		}
		if err := s.flush(); err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		case <-s.runner.closed:
			return errClosing
		}
		head, err := s.Store.Head(ctx, step.LogOf(s.runID))
		if err != nil || head.Length != s.length && (belay.Status(head.Status) != belay.StatusRunning || time.Now().After(s.rested)) {
			return err
		}
	}
}

// update reports whether the run has ended.
func (s *stream) update(t *belay.Timeline) bool {
	for _, row := range t.Steps {
		s.send("step", row.ID, row)
	}
	for i, mark := range t.Marks {
		s.send("mark", fmt.Sprint(i), struct {
			Index int `json:"index"`
			belay.Mark
		}{i, mark})
	}
	s.send("run", "", t.Result)
	ended := t.Status != belay.StatusRunning && t.Status != belay.StatusPaused
	if ended {
		s.send("end", "", t.Result)
	}
	return ended
}

// send writes an event, unless it is what was last sent under that kind and name.
func (s *stream) send(kind, name string, v any) {
	data, err := json.Marshal(v)
	if key, sum := kind+" "+name, maphash.Bytes(s.seed, data); err == nil && s.sent[key] != sum {
		s.sent[key] = sum
		s.printf("event: %s\ndata: %s\n\n", kind, data)
	}
}

func (s *stream) printf(format string, args ...any) {
	s.wrote = time.Now()
	_, _ = fmt.Fprintf(s.w, format, args...) // The next flush fails too.
}
