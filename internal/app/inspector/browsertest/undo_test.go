package browsertest

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/store/sqlite"
)

// shop is a worker on a site's store, with one workflow, and the ledger of the service that it calls.
type shop struct {
	*site
	rt    *belay.Runtime
	order belay.Workflow[string, string]

	mu     sync.Mutex
	ledger []string
}

func newShop(t *testing.T, flow func(context.Context, *shop, *belay.Flow) (string, error)) *shop {
	s := &shop{site: newSite(t, &site{})}
	store, err := sqlite.Open(t.Context(), filepath.Join(s.dir, "belay.db"))
	if err == nil {
		s.rt, err = belay.New(belay.Config{Store: store})
	}
	if err != nil {
		t.Fatal(err)
	}
	s.order = belay.NewWorkflow("order", func(ctx context.Context, f *belay.Flow, _ string) (string, error) { return flow(ctx, s, f) })
	var worker sync.WaitGroup
	worker.Go(func() { _ = s.rt.Work(t.Context(), belay.WorkOptions{Agents: []*belay.Agent{s.order.Agent}}) })
	t.Cleanup(func() { worker.Wait(); _ = store.Close() })
	return s
}

// open starts the run "o" and opens its page.
func (s *shop) open() *tab {
	s.Helper()
	in := belay.Input{RunID: "o", Scope: "acme", Metadata: map[string]string{"order": "<b>1001", "channel": "web"}}
	if _, err := s.order.Submit(s.Context(), s.rt, in, "2 shirts"); err != nil {
		s.Fatal(err)
	}
	return open(s.T, s.url+"/#/runs/o")
}

func (s *shop) book(entry string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger = append(s.ledger, entry)
}

// write makes a step that ends with fault. Its undo fails with the faults given, and then succeeds.
func (s *shop) write(ctx context.Context, f *belay.Flow, name string, fault error, undoFaults ...error) error {
	undo := belay.UndoWith("un"+name, func(context.Context, map[string]int, string) error {
		s.mu.Lock()
		sent := strings.Count(strings.Join(s.ledger, ","), "undo "+name)
		s.mu.Unlock()
		if s.book("undo " + name); sent < len(undoFaults) {
			return undoFaults[sent]
		}
		return nil
	})
	_, err := belay.Do(ctx, f, belay.Task{Name: name, Effect: belay.Write, Undo: undo}, map[string]int{"order": 1001},
		func(context.Context, map[string]int) (string, error) { s.book(name); return name + "-1", fault })
	return err
}

func (s *shop) wantLedger(want string) {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := strings.Join(s.ledger, ", "); got != want {
		s.Errorf("the service got %q, want %q", got, want)
	}
}

var (
	errRefused = belay.Fail(errors.New("it is too late for that"))
	errLost    = errors.New("connection reset by peer")
)

func TestAnUndoIsShownFirstAndEachDecisionMeansWhatItSays(t *testing.T) {
	s := newShop(t, func(ctx context.Context, s *shop, f *belay.Flow) (string, error) {
		return "shipped", errors.Join(s.write(ctx, f, "reserve", nil, errRefused), s.write(ctx, f, "charge", nil, errRefused, errLost),
			s.write(ctx, f, "label", nil, errRefused), s.write(ctx, f.Named("a/b 100%.<i>"), "mail", nil))
	})
	b := s.open()
	b.sees(status, "succeeded")
	b.click("button", "Undo…")
	b.sees(".plan li:first-child", "mail", "will be undone", "unmail")
	b.sees(".plan li:last-child", "reserve", `"order":1001`)
	b.looks("undo-plan")
	s.wantLedger("reserve, charge, label, mail")
	b.click("button", "Undo the run")

	b.sees(".decision", "label at step 3 has not been undone", "too late")
	b.sees(status, "being undone")
	b.looks("undo-paused")
	b.click("button", "Leave it standing")
	b.click("button", "Leave the write")
	b.sees(".decision", "charge at step 2 has not been undone")
	b.click("button", "Send the undo…")
	b.click(".confirm button", "Send the undo")
	b.sees(".decision", "charge at step 2 may or may not have been undone")
	b.click("button", "It was not undone")
	b.click("button", "Send the undo again")
	b.sees(".decision", "reserve at step 1 has not been undone")
	b.click("button", "Undone by hand")
	b.press("put back on the shelf")
	b.click("button", "Record as undone")

	b.sees(status, "cancelled")
	b.sees(".summary", "mail at step @a%2Fb 100%25%2E<i>/1", "charge at step 2", "put back on the shelf", "label at step 3 · a person has left it standing")
	b.sees(".row.step", "undo charge", "undone")
	b.looks("undone")
	s.wantLedger("reserve, charge, label, mail, undo mail, undo label, undo charge, undo charge, undo charge, undo reserve")
}

func TestAWriteInDoubtIsNotSentAgainWhileItsRunIsUndone(t *testing.T) {
	s := newShop(t, func(ctx context.Context, s *shop, f *belay.Flow) (string, error) {
		return "", errors.Join(s.write(ctx, f, "reserve", nil), s.write(ctx, f, "charge", errLost))
	})
	b := s.open()
	b.sees(status, "paused")
	b.click("button", "Undo…")
	b.sees(".plan li:first-child", "charge", "is in doubt")
	b.click("button", "Undo the run")
	b.sees(status, "being undone")
	b.visit("#/inbox")
	b.sees(".decision", "scope acme", "being undone")
	b.click("button", "It did not run")
	b.sees(".confirm", "neither sent again nor undone")
	b.click("button", "Record as not run")
	b.visit("#/runs/o")
	b.sees(status, "cancelled")
	s.wantLedger("reserve, charge, undo reserve")
}

func TestASignalAndAnAnswerTakeARunOn(t *testing.T) {
	s := newShop(t, func(ctx context.Context, _ *shop, f *belay.Flow) (string, error) {
		paid, err := belay.WaitForSignal[struct{ Cents uint64 }](ctx, f, "paid", 72*time.Hour)
		if err != nil || paid.Cents != 12345678901234567891 {
			return "", errors.Join(err, errRefused)
		}
		size, err := f.Ask(ctx, "<b>Which size?</b>\nWe have S and L.", time.Hour)
		return "size " + size, err
	})
	b := s.open()
	b.sees(".summary", `the signal "paid" has not come`, "Times out", "order=<b>1001")
	b.visit("#/inbox")
	b.sees("main", "Nothing waits for a person")
	b.visit("#/runs/o")
	b.click("button", "Send a signal")
	b.press("\t", `{"Cents": 12345678901234567891`)
	b.click("button", "Send the signal")
	b.sees(".problem", "This is not JSON")
	b.looks("signal")
	b.eval(`document.querySelector(".confirm textarea").value += "}"`)
	b.click("button", "Send the signal")

	b.sees(".decision", "<b>Which size?</b>", "Times out")
	b.visit("#/inbox")
	b.click("button", "Answer")
	b.press("L")
	b.looks("question")
	b.click("button", "Send the answer")
	b.visit("#/runs/o")
	b.sees(".summary", "size L")

	s.start("another")
	b.click(".summary a", "acme")
	b.sees("tbody", "order")
	b.lacks("tbody", "another")
	b.looks("scope")
	b.visit("#/runs/o")
	b.click(".summary a", "order=")
	b.sees("tbody", "order")
	b.lacks("tbody", "another")
}

func TestEditedArgumentsKeepEveryDigit(t *testing.T) {
	s := newSite(t, &site{policy: "approve: true"})
	s.start("r")
	b := open(t, s.url+"/#/runs/r")
	b.click("button", "Edit and approve")
	b.eval(`((input) => input.value = input.value.replace('"17"', '"18"'))(document.querySelector(".confirm textarea"))`)
	b.looks("edit")
	b.click("button", "Approve these arguments")
	b.sees(status, "succeeded")
	b.sees(".detail", `"invoice": "18"`, "12345678901234567890123", "A person approved these arguments")
	s.wantCharges(1)
}

func TestARewindLinksTheTwoRunsAndMarksWhatWasTakenOver(t *testing.T) {
	s := newShop(t, func(ctx context.Context, s *shop, f *belay.Flow) (string, error) {
		return "shipped", errors.Join(s.write(ctx, f, "reserve", nil), s.write(ctx, f, "charge", nil))
	})
	b := s.open()
	b.sees(status, "succeeded")
	b.click(`[data-key="2"]`, "charge")
	b.click("button", "Rewind to here")
	b.press("o2")
	b.click("button", "Rewind the run")
	b.sees("h1", "o2")
	b.sees(status, "succeeded")
	b.sees(`[data-key="1"]`, "copied")
	b.sees(`[data-key="earlier-1/2"]`, "left over")
	b.looks("rewound")
	s.wantLedger("reserve, charge")

	b.click(".summary a.id", "o")
	b.sees(status, "rewound")
	b.lacks("main", "Undo")
	b.click(".summary a.id", "o2")
	b.click(`[data-key="2"]`, "charge")
	b.click("button", "Undo and rewind")
	b.sees(".plan", "charge")
	b.lacks(".plan", "reserve")
	b.click(".confirm label", "new run")
	b.press("o3")
	b.looks("rewind-plan")
	b.click("button", "Undo, then rewind")
	b.sees("h1", "o3")
	b.sees(status, "succeeded")
	s.wantLedger("reserve, charge, undo charge, charge")
}

func TestARunOfTheGatewayIsPlannedAndUndoneByTheServer(t *testing.T) {
	s := newSite(t, &site{})
	b := open(t, s.url)
	// The program is handed a call of its own tool, and then reports the result.
	const call = `{"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": {"name": "mail", "arguments": %q}}]}`
	for _, more := range []string{"", ", " + fmt.Sprintf(call, arguments) + `, {"role": "tool", "tool_call_id": "call_1", "content": "sent"}`} {
		b.eval(`fetch("runs/job/v1/chat/completions", {method: "POST", headers: {"Content-Type": "application/json"}, body: %s}).then((r) => r.text())`,
			`{"model": "scripted", "stream": true, "tools": [{"type": "function", "function": {"name": "mail"}}],
				"messages": [{"role": "user", "content": "Mail it."}`+more+`]}`)
	}
	b.visit("#/runs/job")
	b.click("button", "Undo…")
	b.sees(".plan", "mail", "will need a person")
	b.click("button", "Undo the run")
	b.sees(".decision", "mail at step 1.0 has not been undone")
	b.click("button", "Leave it standing")
	b.click("button", "Leave the write")
	b.sees(status, "cancelled")
	b.sees(".summary", "a person has left it standing")

	b.click(`[data-key="2"]`, "model")
	b.click("button", "Rewind to here")
	b.press("job-2")
	b.click("button", "Rewind the run")
	b.sees("h1", "job-2")
	s.wantAdvice(b, "job-2", "start its agent again")
}
