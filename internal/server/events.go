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
	"github.com/belay/belay/internal/step"
)

const (
	// A stream looks at the journal often after a change, and less as it stays quiet.
	quickestLook, slowestLook = 25 * time.Millisecond, 500 * time.Millisecond
	keepAlive                 = 15 * time.Second
)

// events streams a run from its journal, so that it makes no difference which
// process owns the run, or whether any does.
func (a *API) events(w http.ResponseWriter, r *http.Request) error {
	ctx, runID := r.Context(), r.PathValue("id")
	timeline, err := a.Runtime.Show(ctx, runID)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	s := &stream{w: w, flush: http.NewResponseController(w).Flush, seed: maphash.MakeSeed(), sent: map[string]uint64{}}
	for length := 0; !s.update(timeline); {
		var cost time.Duration
		if length, err = a.awaitChange(ctx, s, runID, length); err == nil {
			began := time.Now()
			timeline, err = a.Runtime.Show(ctx, runID)
			cost = time.Since(began)
		}
		if err != nil {
			s.send("error", "", a.describe(err))
			break
		}
		s.rest = 4 * cost
	}
	return nil
}

// awaitChange returns the length of a run's log once it is no longer the given one.
func (a *API) awaitChange(ctx context.Context, s *stream, runID string, length int) (int, error) {
	for pause := max(quickestLook, s.rest); ; pause = min(2*pause, slowestLook) {
		if time.Since(s.wrote) >= keepAlive {
			s.printf(": keep-alive\n\n")
		}
		if err := s.flush(); err != nil {
			return 0, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-a.runner.closed:
			return 0, errClosing
		}
		if head, err := a.Store.Head(ctx, step.LogOf(runID)); err != nil || head.Length != length {
			return head.Length, err
		}
	}
}

// stream sends what is new in a timeline as server-sent events.
type stream struct {
	w     io.Writer
	flush func() error
	wrote time.Time
	// rest keeps the reading of a long run from taking up a processor.
	rest time.Duration
	// sent holds a hash of what was last sent of each thing.
	sent map[string]uint64
	seed maphash.Seed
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
	ended := t.Status != belay.Running && t.Status != belay.Paused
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
