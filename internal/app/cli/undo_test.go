package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/store/sqlite"
)

// shop is a service that lists what reaches it. It refuses to ship.
type shop struct {
	url  string
	mu   sync.Mutex
	seen []string
}

func newShop(t *testing.T) *shop {
	s := new(shop)
	s.url = listen(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.seen = append(s.seen, join(" ", r.RequestURI, r.Header.Get("X-User"), strings.Trim(string(body), "{}")))
		switch r.URL.Path {
		case "/ship":
			http.Error(w, `{"error":{"code":"card_declined"}}`, http.StatusPaymentRequired)
		case "/refuse":
			fmt.Fprint(w, `{"outcome":"no"}`)
		case "/botch":
			fmt.Fprint(w, `{"id":"re_1","status":"failed"}`)
		case "/lose":
			w.WriteHeader(http.StatusBadGateway)
		case "/search":
			fmt.Fprint(w, `{"object":"list","data":[{"receipt":"found"}]}`)
		default:
			fmt.Fprint(w, `{"receipt":"a/1"}`)
		}
	})
	return s
}

func (s *shop) want(t *testing.T, seen ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	wantExactly(t, strings.Join(s.seen, "|"), strings.Join(seen, "|"))
}

// folder has a model that reserves, charges and ships. The charge has further keys, in which SHOP is the service.
func (s *shop) folder(t *testing.T, settings, chargeKeys string) *folder {
	m := newModel(t, reply{tool: "reserve", arguments: "{}"}, reply{tool: "charge", arguments: "{}"}, reply{tool: "ship", arguments: "{}"}, done)
	return configured(t, m, strings.ReplaceAll(settings+`
tools:
  reserve: {routes: [{http: {url: SHOP/reserve}}], undo: {http: {url: SHOP/free}}}
  ship: {routes: [{http: {url: SHOP/ship}}], required: true}
  charge: {routes: [{http: {url: SHOP/charge}}], `+chargeKeys+"}\n", "SHOP", s.url))
}

const refunds = `undo: {http: {url: "SHOP/refund/{$result.receipt}"}}`

func TestAFinalFailureIsUndoneAndStillExitsWithOne(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	f := s.folder(t, "on_failure: undo", refunds)
	wantInOrder(t, f.belay(1, "run", "--run-id", "r", "Order.").err, "undone: step 2.0, charge", "undone: step 1.0, reserve", "it was undone, after it had failed")
	wantInOrder(t, f.belay(0, "undo", "r", "--json").out, `"status":"cancelled"`, `"undone":[{"step":"2.0"`)
	wantInOrder(t, f.belay(0, "show", "r").out, "ship", "2.0.undo", "undo charge", "1.0.undo", "undone: step 2.0")
	s.want(t, "/reserve", "/charge", "/ship", "/refund/a%2F1", "/free")
}

func TestTheRecordOfAFailedUndoLeavesItInDoubt(t *testing.T) {
	t.Parallel()
	for undo, sent := range map[string][]string{
		`{http: {url: SHOP/botch}}`: {"/botch"},
		`{command: [echo, '{"success": false, "message": "Refund failed"}']}`: nil,
	} {
		s := newShop(t)
		f := s.folder(t, "on_failure: undo", "undo: "+undo)
		wantInOrder(t, f.belay(3, "run", "--json", "Order.").out, `"step":"2.0.undo"`, `"kind":"unknown"`)
		s.want(t, append([]string{"/reserve", "/charge", "/ship"}, sent...)...)
	}
}

func TestAWriteThatASearchHasFoundIsUndone(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	m := newModel(t, reply{tool: "charge", arguments: "{}"}, done)
	f := configured(t, m, strings.ReplaceAll("tools: {charge: {routes: [{http: {url: SHOP/lose}}], check: {http: {url: SHOP/search}}, "+refunds+"}}\n", "SHOP", s.url))
	f.belay(0, "run", "--run-id", "r", "Order.")
	f.belay(0, "undo", "r")
	s.want(t, "/lose", "/search", "/refund/found")
}

func TestADryRunChangesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	f := s.folder(t, "", "")
	wantInOrder(t, f.belay(1, "run", "--run-id", "r", "Order.").err, "belay undo r --dry-run")
	wantInOrder(t, f.belay(0, "undo", "r", "--dry-run").out, "2.0", "pause for you: it has no undo", "1.0", "undo it through POST")
	wantInOrder(t, f.belay(0, "show", "r", "--json").out, `"status":"failed"`)
	s.want(t, "/reserve", "/charge", "/ship")
}

func TestAnUndoThatCannotBeMadeWaitsForAPerson(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		keys, reason string
		sent         []string
	}{
		"no undo":          {"", "it has no undo", nil},
		"a missing value":  {`undo: {http: {url: "SHOP/refund/{$result.id}"}}`, "{$result.id} cannot be filled in", nil},
		"a hidden refusal": {`undo: {http: {url: SHOP/refuse}}, error_when: [{path: outcome, equals: "no", class: permanent}]`, "failed for good", []string{"/refuse"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			f := s.folder(t, "", c.keys)
			f.belay(1, "run", "--run-id", "r", "Order.")
			wantInOrder(t, f.belay(3, "undo", "r").err, "charge has not been undone", c.reason, "belay deny r 2.0.undo", "To continue: belay undo r")
			sent := append([]string{"/reserve", "/charge", "/ship"}, c.sent...)
			s.want(t, sent...)
			f.belay(0, "deny", "r", "2.0.undo")
			wantInOrder(t, f.belay(1, "undo", "r").err, "left standing: step 2.0", "1 call undone and 1 call left standing")
			s.want(t, append(sent, "/free")...)
		})
	}
}

func TestAKillInsideAnUndoDoesNotRefundTwice(t *testing.T) {
	t.Parallel()
	s, refund := newShop(t), newSlowService(t)
	f := s.folder(t, "", fmt.Sprintf("undo: {http: {url: %q}}", refund.url))
	f.belay(1, "run", "--run-id", "r", "Order.")
	p := f.prepare("undo", "r").start()
	refund.awaitCharge(t)
	_ = p.Process.Kill()
	_ = p.Wait()
	p = f.belay(3, "undo", "r")
	wantInOrder(t, p.err, "the undo of charge may or may not have run", "belay resolve r 2.0.undo --done")
	wantAbsent(t, p.err, "undone:")
	f.belay(0, "resolve", "r", "2.0.undo", "--done", "seen")
	f.belay(0, "undo", "r")
	refund.wantCharges(t, 1)
	s.want(t, "/reserve", "/charge", "/ship", "/free")
}

func TestAnUndoThatIsCancelledIsNotCalledDone(t *testing.T) {
	t.Parallel()
	f := newShop(t).folder(t, "on_failure: undo", "")
	f.belay(3, "run", "--run-id", "r", "Order.")
	wantInOrder(t, f.belay(0, "cancel", "r").err, "cut short", "belay undo r --dry-run")
	f.belay(3, "undo", "r")
}

func TestCancelWithUndoTakesBackAWriteInFlight(t *testing.T) {
	t.Parallel()
	pay, refund := newSlowService(t), newService(t)
	f := configured(t, newModel(t, charge, done), pay.tool(fmt.Sprintf("undo: {http: {url: %q}}", refund.url)))
	run := f.prepare("run", "--run-id", "r", "Charge it.").start()
	pay.awaitCharge(t)
	cancel := f.prepare("cancel", "r", "--undo").start()
	cancel.err.await(t, "starts no further step")
	close(pay.release)
	run.exits(1)
	wantInOrder(t, cancel.exits(0).err, "1 call undone")
	pay.wantCharges(t, 1)
	refund.wantCharges(t, 1)
}

func TestRewindWithUndoGoesOnAfterAPause(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	f := s.folder(t, "", "")
	f.belay(1, "run", "--run-id", "r", "Order.")
	f.belay(2, "rewind", "r", "--to", "2", "--undo", "--run-id", "r")
	f.belay(2, "rewind", "r", "--to", "9", "--undo")
	rewind := []string{"rewind", "r", "--to", "2", "--undo", "--run-id", "r2"}
	wantInOrder(t, f.belay(3, rewind...).err, "To continue: belay "+strings.Join(rewind, " "))
	f.belay(0, "resolve", "r", "2.0.undo", "--done", "by hand")
	wantInOrder(t, f.belay(0, rewind...).err, "run r2 takes its place", "belay resume r2")
	wantInOrder(t, f.belay(0, append(rewind, "--json")...).out, `"run_id":"r2"`, `"rewound_from":"r"`)
	wantInOrder(t, f.belay(1, "resume", "r").err, "belay show r2")
	f.belay(0, "resume", "r2")
	s.want(t, "/reserve", "/charge", "/ship")
	f.belay(0, "undo", "r2")
	s.want(t, "/reserve", "/charge", "/ship", "/free")
}

func TestOnlyItsProgramUndoesAFlow(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	store, err := sqlite.Open(t.Context(), f.dir+"/flows.db")
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	rt, err := belay.New(belay.Config{Store: store})
	if err != nil {
		t.Fatal(err)
	}
	refunds := 0
	task := belay.Task{Name: "charge", Effect: belay.Write, Undo: belay.UndoWith("refund", func(context.Context, int, int) error { refunds++; return nil })}
	program := func() {
		_, _ = rt.RunFlow(t.Context(), &belay.Agent{Name: "shop"}, belay.Input{RunID: "r"}, func(ctx context.Context, flow *belay.Flow) (string, error) {
			_, err := belay.Do(ctx, flow, task, 1, func(context.Context, int) (int, error) { return 1, nil })
			return "", err
		})
	}
	program()
	wantInOrder(t, f.belay(0, "undo", "r", "--dry-run", "--store", "flows.db").out, "undo it through")
	p := f.belay(3, "undo", "r", "--store", "flows.db")
	wantInOrder(t, p.err, "only its own program", "run the flow again")
	wantAbsent(t, p.err, "undone")
	program()
	wantInOrder(t, f.belay(0, "undo", "r", "--store", "flows.db").err, "1 call undone")
	wantExactly(t, refunds, "1")
}

func TestScopesAndMetadataReachToolsAndSearches(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	f := configured(t, newModel(t, charge, done, charge, done, charge, done, charge, done), `tools: {charge: {once_by: [invoice], routes: [
  {http: {url: "`+s.url+`/{$scope}?run={$run}", headers: {X-User: "{$metadata.user}"}}, all_placeholders: true, args: {only: []}}]}}`)
	order := func(id, scope string) {
		f.belay(0, "run", "--run-id", id, "--scope", scope, "--metadata", "user=a,b=c", "--metadata", "id="+id, "Charge it.")
	}
	order("r&1", "acme")
	order("r2", "glo/bex")
	order("r3", "acme")
	f.belay(2, "release", "charge", `{"invoice":"17"}`)
	f.belay(0, "release", "charge", `{"invoice":"17"}`, "--scope", "acme")
	order("r4", "acme")
	s.want(t, "/acme?run=r%261 a,b=c", "/glo%2Fbex?run=r2 a,b=c", "/acme?run=r4 a,b=c")

	listed := func(flags ...string) int {
		return strings.Count(f.belay(0, append([]string{"runs", "--json"}, flags...)...).out.String(), "run_id")
	}
	wantExactly(t, []int{listed("--scope", "acme"), listed("--metadata", "user=a,b=c", "--metadata", "id=r2"), listed("--scope", "acme", "--metadata", "id=r2")}, "[3 1 0]")
	wantExactly(t, []int{listed("--search", "CHARGE it"), listed("--search", "17", "--scope", "acme"), listed("--search", "r&"), listed("--session", "none")}, "[4 3 1 0]")
	wantInOrder(t, f.belay(0, "runs", "--search", "o/b").out, "PROMPT", "r2", "Charge it.")
	wantInOrder(t, f.belay(0, "show", "r2").out, "glo/bex", "id=r2, user=a,b=c")
	wantInOrder(t, f.belay(2, "run", "--metadata", "user", "Hi.").err, "KEY=VALUE")
}
