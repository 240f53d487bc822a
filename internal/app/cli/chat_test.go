package cli

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
)

func TestChatMakesASessionOfItsLines(t *testing.T) {
	t.Parallel()
	m := newModel(t, reply{text: "one"}, reply{text: "two"}, reply{text: "three"})
	f := configured(t, m, "")
	wantExactly(t, f.piped("first\r\n\nsecond\n/exit\nnever\n", 0, "chat", "--session", "s").out, "one\ntwo\n")
	f.piped("third", 0, "chat", "--session", "s")
	wantInOrder(t, m.lastRequest(), "first", "one", "second", "two", "third")
	wantAbsent(t, m.lastRequest(), "never")

	f.piped("alone\ntogether\n", 0, "chat", "--store", "memory:")
	wantInOrder(t, m.lastRequest(), "alone", "three", "together")
}

func TestAPipedLineApprovesNothing(t *testing.T) {
	t.Parallel()
	s := newService(t)
	f := configured(t, newModel(t, charge, done), s.tool("approve: true"))
	wantInOrder(t, f.piped("pay\nyes\n", exitPaused, "chat").err, "belay approve")
	s.wantCharges(t, 0)
}

func TestAttachments(t *testing.T) {
	t.Parallel()
	m := newModel(t, done)
	f := configured(t, m, "")
	f.write("notes.png", "only text\n")
	f.write("scan", "\x89PNG\r\n\x1a\nrest")
	f.write("a.pdf", "%PDF-1.4 rest")
	f.write("a.zip", "PK\x03\x04\x00\x00")
	f.write("long", strings.Repeat("a", maxStdinBytes))
	p := f.piped("piped text", 0, "run", "Look.", "--attach", "notes.png", "--attach", "scan", "--attach", "a.pdf", "--attach", "-")
	wantInOrder(t, m.lastRequest(), "Look.", "notes.png", "only text", "piped text", "data:image/png;base64", "data:application/pdf;base64")
	wantAbsent(t, p.err, "warning")
	for file, want := range map[string]string{"a.zip": "convert it", "missing": "cannot attach", "long": "4 MiB", ".": "cannot attach"} {
		wantInOrder(t, f.belay(exitUsage, "run", "Look.", "--attach", file).err, want)
	}
	wantInOrder(t, f.piped("text", exitUsage, "run", "-", "--attach", "-").err, "only once")
}

func TestStdinIsNeitherDroppedInSilenceNorWaitedFor(t *testing.T) {
	t.Parallel()
	f := configured(t, newModel(t, done), "")
	for _, document := range []string{"", "a document"} {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(w, document)
		p := f.prepare("run", "-q", "Summarise this")
		p.Stdin = r
		if warned := strings.Count(p.start().exits(0).err.String(), "--attach -"); warned != min(len(document), 1) {
			t.Errorf("with %q on stdin, stderr is %q", document, p.err)
		}
		_ = w.Close()
		left, _ := io.ReadAll(r)
		_ = r.Close()
		wantExactly(t, string(left), document)
	}
}

func TestInstructionsFile(t *testing.T) {
	t.Parallel()
	m := newModel(t, done)
	f := configured(t, m, "instructions_file: rules.md\n")
	wantInOrder(t, f.belay(exitUsage, "run", "Go.").err, "instructions_file", "rules.md")
	f.write("rules.md", "Quote ${PRICE} as it is.\n")
	f.belay(0, "run", "Go.")
	wantInOrder(t, m.lastRequest(), "Quote ${PRICE} as it is.")
}

func TestRoutesReadAndSetTheState(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var seen []string
	url := listen(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if seen = append(seen, r.URL.Path); len(seen) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprintf(w, `{"id":900719925474099%d}`, len(seen))
	})
	next := reply{tool: "next", arguments: `{"note":"hi"}`}
	f := configured(t, newModel(t, next, done, next, done), fmt.Sprintf(`state: {cart: first, stale: 1, kept: true}
tools:
  next:
    effect: read
    routes: [{http: {url: "%s/{$state.cart}", set_state: {cart: "{$result.id}", before: "{$state.cart}", note: "{note}", stale: "{$result.none}"}}}]
`, url))
	f.piped("one\ntwo\n", 0, "chat", "--session", "s")
	wantExactly(t, seen, "[/first /first /9007199254740992]")
	wantExactly(t, strings.Join(strings.Fields(f.belay(0, "state", "s").out.String()), ""), `{"before":9007199254740992,"cart":9007199254740993,"kept":true,"note":"hi"}`)

	f = configured(t, newModel(t, done), `tools: {a: {routes: [{http: {url: "http://localhost/a"}}], undo: {http: {url: "http://localhost/{$state.cart}"}}}}`)
	wantInOrder(t, f.belay(exitUsage, "run", "Go.").err, "may have changed")
}

func TestTheInterpreterJudgesADoubtfulSuccess(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		body, verdict, policy string
		code                  int
		asked                 bool
	}{
		{`{"id":"a1","success":false,"message":"gateway hiccup"}`, "transient", "", exitPaused, true},
		{`{"id":"a1","success":false,"message":"no such invoice"}`, "arguments", "", exitPaused, true},
		{`{"id":"a1","success":false,"message":"the job failed"}`, "success", "", 0, true},
		{`{"id":"a1","success":false}`, "who knows", "", 0, true},
		{`{"id":"a1","success":false}`, "transient", "error_when: [{path: id, equals: a1, class: ok}]", 0, false},
		{`{"id":"a1"}`, "transient", "", 0, false},
	} {
		s, judge := new(service), newModel(t, reply{text: c.verdict})
		s.url = listen(t, func(w http.ResponseWriter, _ *http.Request) {
			s.charges.Add(1)
			fmt.Fprint(w, c.body)
		})
		more := fmt.Sprintf("interpreter: {provider: openai, model: judge, base_url: %q}\n", judge.url)
		configured(t, newModel(t, charge, done), more+s.tool(c.policy)).belay(c.code, "run", "Pay.")
		s.wantCharges(t, 1)
		if asked := len(judge.requests) > 0; asked != c.asked {
			t.Errorf("%s: the interpreter was asked: %v", c.body, asked)
		}
	}
}
