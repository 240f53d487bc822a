package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/journal"
	"github.com/belay/belay/model"
)

const streamSecret = "s3cret-0123456789"

// typist is a scripted model that writes a piece each second. Each request takes the next list of
// pieces, and the piece "!" breaks its stream off.
type typist struct {
	model.Model
	answers [][]string
	asked   atomic.Int32
}

func newTypist(answers ...[]string) *typist {
	return &typist{Model: belaytest.Script(), answers: answers}
}

func (m *typist) Stream(ctx context.Context, _ *model.Request) iter.Seq2[model.Chunk, error] {
	pieces := m.answers[m.asked.Add(1)-1]
	return func(yield func(model.Chunk, error) bool) {
		for _, piece := range pieces {
			if time.Sleep(time.Second); piece == "!" || ctx.Err() != nil {
				yield(model.Chunk{}, &failure.Error{Class: failure.Transient, Message: "the stream broke off"})
				return
			}
			yield(model.Chunk{Text: piece}, nil)
		}
		time.Sleep(time.Second)
		yield(model.Chunk{Answer: &model.Answer{Parts: []model.Part{{Text: strings.Join(pieces, "")}}}}, nil)
	}
}

// serverOn returns an API as a new process would have it, which works on the runs of the given models.
func serverOn(t *testing.T, store journal.Store, models ...model.Model) *API {
	runtime, err := belay.New(belay.Config{Store: store, Secrets: []string{streamSecret}})
	if err != nil {
		t.Fatal(err)
	}
	api := NewAPI(APIConfig{Runtime: runtime, Store: store, Agent: &belay.Agent{Name: "writer", Models: models}})
	t.Cleanup(api.Close)
	return api
}

func submit(t *testing.T, api *API) {
	if _, err := api.Runtime.Submit(t.Context(), api.Agent, belay.Input{RunID: "r", Prompt: "Write."}); err != nil {
		t.Fatal(err)
	}
}

type sentEvent struct{ id, kind, data string }

// listen reads the events of the run r after an id, for at most a time.
func listen(api *API, query, after string, limit time.Duration) (events []sentEvent, status int) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	request, reply := httptest.NewRequestWithContext(ctx, http.MethodGet, "/api/runs/r/events"+query, nil), httptest.NewRecorder()
	request.Header.Set("Last-Event-ID", after)
	api.ServeHTTP(reply, request)
	for block := range strings.SplitSeq(reply.Body.String(), "\n\n") {
		if lines := strings.Split(block, "\n"); len(lines) == 3 {
			events = append(events, sentEvent{strings.TrimPrefix(lines[0], "id: "), strings.TrimPrefix(lines[1], "event: "), strings.TrimPrefix(lines[2], "data: ")})
		}
	}
	return events, reply.Code
}

// typed shows each piece of text, with < for a reset and = for the committed answer.
func typed(events []sentEvent) string {
	var parts []string
	for _, e := range events {
		var data struct{ Text, Status string }
		switch _ = json.Unmarshal([]byte(e.data), &data); {
		case e.kind == "text":
			parts = append(parts, data.Text)
		case e.kind == "reset":
			parts = append(parts, "<")
		case e.kind == "step" && data.Status == "succeeded":
			parts = append(parts, "="+data.Text)
		}
	}
	return strings.Join(parts, "|")
}

func wantTyped(t *testing.T, events []sentEvent, want string) {
	t.Helper()
	if got := typed(events); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func inBubble(t *testing.T, test func(*testing.T, journal.Store)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, journal.NewMemory()) })
}

func TestTextComesAsItIsWrittenMaskedAndResetForARetry(t *testing.T) {
	inBubble(t, func(t *testing.T, store journal.Store) {
		api := serverOn(t, store, newTypist([]string{"The key", " is s3cr", "!"}, []string{"The key", " is s3cr", "et-01234", "56789."}))
		submit(t, api)
		var quiet []sentEvent
		var listening sync.WaitGroup
		listening.Go(func() { quiet, _ = listen(api, "?text=false", "", time.Hour) })
		events, _ := listen(api, "", "", time.Hour)
		listening.Wait()
		wantTyped(t, events, "The key| is |<|The key| is |[masked].|=The key is [masked].")
		wantTyped(t, quiet, "=The key is [masked].")
	})
}

// slowDisk takes a second over each commit, and then fails it if it holds a text.
type slowDisk struct {
	journal.Store
	failsAt string
}

func (d slowDisk) Append(ctx context.Context, batch journal.Batch) error {
	if time.Sleep(time.Second); strings.Contains(fmt.Sprintf("%s", batch.Records), d.failsAt) {
		return errors.New("the disk is full")
	}
	return d.Store.Append(ctx, batch)
}

func TestTextIsWithdrawnOnlyIfItsCommitFails(t *testing.T) {
	for failsAt, want := range map[string]string{"nothing": "one|two|=onetwo", "onetwo": "one|two|<"} {
		t.Run(failsAt, func(t *testing.T) {
			inBubble(t, func(t *testing.T, store journal.Store) {
				api := serverOn(t, slowDisk{store, failsAt})
				agent := &belay.Agent{Name: "other", Models: []model.Model{newTypist([]string{"one", "two"})}}
				go func() { _, _ = api.Runtime.Run(t.Context(), agent, belay.Input{RunID: "r", Prompt: "Write."}) }()
				time.Sleep(1500 * time.Millisecond)
				events, _ := listen(api, "", "", time.Minute)
				wantTyped(t, events, want)
			})
		})
	}
}

func TestTextGoesOnWhereAConnectionHasLeftOff(t *testing.T) {
	inBubble(t, func(t *testing.T, store journal.Store) {
		api := serverOn(t, store, newTypist([]string{"a", "b", "c", "d", "e", "f"}))
		submit(t, api)
		var all []sentEvent
		for id := ""; len(all) == 0 || all[len(all)-1].kind != "end"; id = all[len(all)-1].id {
			time.Sleep(2100 * time.Millisecond)
			events, _ := listen(api, "", id, time.Second)
			all = append(all, events...)
		}
		wantTyped(t, all, "ab|c|de|f|=abcdef")
	})
}

func TestTextOfAServerThatHasStoppedIsWithdrawn(t *testing.T) {
	inBubble(t, func(t *testing.T, store journal.Store) {
		first := serverOn(t, store, newTypist([]string{"Hello", " there", " again"}))
		submit(t, first)
		before, _ := listen(first, "", "", 2500*time.Millisecond)
		first.Close()
		after, _ := listen(serverOn(t, store, newTypist([]string{"Good", " day"})), "", before[len(before)-1].id, time.Hour)
		wantTyped(t, append(before, after...), "Hello| there|<|Good| day|=Good day")
	})
}

func TestTextThatAGuardrailMustSeeFirstIsNotStreamed(t *testing.T) {
	inBubble(t, func(t *testing.T, store journal.Store) {
		api := serverOn(t, store)
		agent := &belay.Agent{Name: "writer", Models: []model.Model{newTypist([]string{"a", "b"})},
			OutputGuardrails: []belay.Guardrail{func(context.Context, string) error { return nil }}}
		go func() { _, _ = api.Runtime.Run(t.Context(), agent, belay.Input{RunID: "r", Prompt: "Write."}) }()
		synctest.Wait()
		events, _ := listen(api, "", "", time.Hour)
		wantTyped(t, events, "=ab")
	})
}

// typingProvider streams a piece of a chat completion each second, and cuts its first stream short.
type typingProvider struct {
	pieces []string
	asked  atomic.Int32
}

func (p *typingProvider) RoundTrip(*http.Request) (*http.Response, error) {
	body, w := io.Pipe()
	go func() {
		defer w.Close()
		whole := p.asked.Add(1) > 1
		for _, piece := range p.pieces {
			time.Sleep(time.Second)
			fmt.Fprintf(w, "data: {\"choices\": [{\"delta\": {\"content\": %q}}]}\n\n", piece)
		}
		if time.Sleep(time.Second); whole {
			fmt.Fprint(w, "data: {\"choices\": [{\"delta\": {}, \"finish_reason\": \"stop\"}]}\n\ndata: [DONE]\n\n")
		}
	}()
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body}, nil
}

func TestAGatewayRunHasTextWithItsClientsKeyMasked(t *testing.T) {
	inBubble(t, func(t *testing.T, store journal.Store) {
		api := serverOn(t, store)
		gate, err := gateway.New(gateway.Config{Runtime: api.Runtime, Agent: api.Agent, OpenAIBaseURL: "http://127.0.0.1:1",
			HTTPClient: &http.Client{Transport: &typingProvider{pieces: []string{"Yours is own-4f7", "a9c2e81b."}}}})
		if err != nil {
			t.Fatal(err)
		}
		defer gate.Shutdown()
		go func() {
			defer func() { _ = recover() }() // The gateway aborts the client's own stream.
			request := httptest.NewRequest(http.MethodPost, "/runs/r/v1/chat/completions", strings.NewReader(askModel))
			request.Header.Set("Authorization", "Bearer own-4f7a9c2e81b")
			gate.ServeHTTP(httptest.NewRecorder(), request)
		}()
		time.Sleep(time.Second / 2)
		events, _ := listen(api, "", "", time.Minute)
		wantTyped(t, events, "Yours is |[masked].|<|Yours is |[masked].|=Yours is [masked].")
	})
}

// A client is cut off after each event in turn, and goes on at a server that knows nothing of it.
func TestAStreamIsResumedAfterAnyEventWithNothingLostOrRepeated(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWatcher(t, 0)
		go w.flow("r", 4, belay.Write, func() error { time.Sleep(time.Second); return t.Context().Err() })
		synctest.Wait()
		live, _ := listen(w.api, "", "", time.Hour)
		for i, last := range live {
			rest, status := listen(serverOn(t, w.store), "", last.id, time.Hour)
			if i == len(live)-1 && (status != http.StatusNoContent || len(rest) > 0) {
				t.Errorf("after the end, got %d and %v", status, rest)
			}
			seen := slices.Concat(live[:i+1], rest)
			if got, want := lastOfEach(t, seen), lastOfEach(t, live); got != want {
				t.Errorf("after %s, the client has\n%s\nand not\n%s", last.id, got, want)
			}
		}
		for _, id := range []string{"7", "x", "1-0-0", "-1-2-0", "1-1-1", "1-1-0_x", "1-1-0_-1-0-1", "1-1-0" + strings.Repeat("_0-0-1", 33)} {
			if _, status := listen(w.api, "", id, time.Hour); status != http.StatusBadRequest {
				t.Errorf("%s: got %d", id, status)
			}
		}
		if _, status := listen(w.api, "", "999-999-0", time.Hour); status != http.StatusConflict {
			t.Errorf("an id past the end got %d", status)
		}
	})
}

// lastOfEach returns what a client knows after these events, none of which may come twice.
func lastOfEach(t *testing.T, events []sentEvent) string {
	known, seen := map[string]string{}, map[string]bool{}
	for _, e := range events {
		if seen[e.id] || seen[e.kind+e.data] {
			t.Errorf("%v comes twice", e)
		}
		var name struct {
			Step  string
			Index int
		}
		_ = json.Unmarshal([]byte(e.data), &name)
		seen[e.id], seen[e.kind+e.data], known[fmt.Sprint(e.kind, name)] = true, true, e.data
	}
	return fmt.Sprint(known)
}

func TestAResumedStreamHasANewTry(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWatcher(t, 0)
		w.flow("r", 1, belay.Read, func() error { return belay.Fail(errors.New("no funds")) })
		first, _ := listen(w.api, "", "", time.Hour)
		w.flow("r", 1, belay.Read, func() error { return nil })
		second, _ := listen(w.api, "", first[len(first)-1].id, time.Hour)
		wantParts(t, lastOfEach(t, append(first, second...)), `end{ 0}:{"run_id":"r"`, `"try":2`)
	})
}

func TestAStreamReadsEachRecordOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWatcher(t, 0)
		go w.flow("r", 100, belay.Write, func() error { time.Sleep(time.Second); return t.Context().Err() })
		synctest.Wait()
		events, _ := listen(w.api, "", "", time.Hour)
		heads, err := w.store.List(t.Context(), journal.Query{Kind: "run"})
		if err != nil {
			t.Fatal(err)
		}
		if got, length := int(w.store.records.Swap(0)), heads[0].Length; got != length || w.store.reads.Load() < 100 {
			t.Errorf("%d readings took %d records, of %d", w.store.reads.Load(), got, length)
		}
		listen(w.api, "", events[len(events)/2].id, time.Hour)
		if got := int(w.store.records.Load()); got != heads[0].Length {
			t.Errorf("resuming took %d records, of %d", got, heads[0].Length)
		}
	})
}
