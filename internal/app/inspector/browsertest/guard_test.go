package browsertest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestMarkupAndEscapeCodesShowAsText(t *testing.T) {
	const markup = `<img src=x onerror="document.title='ran'"><script>document.title='ran'</script></pre><b>bold</b>&amp;`
	s := newSite(t, &site{receipt: markup + "\x1b[31mred\x07\r\u202egnp.exe\u2066\u200b\u0085"})
	s.start("r")
	b := open(t, s.url+"/#/runs/r?step=1.0")
	const spelled = `\x1b[31mred\x07\x0d\u202egnp.exe\u2066\u200b\x85`
	b.sees(status, "succeeded")
	b.sees(".detail", markup+spelled)
	b.sees(".summary", markup+spelled)
	for _, page := range []string{"#/runs/r", "#/json/r"} {
		b.visit(page)
		b.sees("main", "gnp.exe")
		if got := b.eval(`[document.querySelectorAll("main :is(img, script, b)").length, document.title,
			/[\x07\x1b\r\x85\u202e\u2066\u200b]/.test(document.body.textContent)]`); got != "0,r · Belay,false" {
			t.Errorf("%s: got elements, title and raw controls: %s", page, got)
		}
	}
}

func TestAnyPrintableIDWorks(t *testing.T) {
	s := newSite(t, &site{policy: "approve: true"})
	b := open(t, s.url)
	ids := []string{"..", "/", "a/../b/events", "100% #1?x=y&z+w", "%2e%2e", " two  spaces ", `<i>"é"</i>\`}
	for _, id := range ids {
		s.start(id)
		// This is how alerts link to a run.
		b.visit("#/runs/" + strings.ReplaceAll(url.QueryEscape(id), "+", "%20"))
		b.click("button", "Approve")
		b.click("button", "Approve the call")
		b.sees(status, "succeeded")
	}
	for i, id := range ids {
		b.visit("#/runs")
		b.sees("td", "succeeded")
		b.click(fmt.Sprintf("tr:nth-last-child(%d) a", i+1), "")
		b.sees(status, "succeeded")
		if got := b.eval(`document.querySelector("h1").textContent`); got != id {
			t.Errorf("the link to %q opens %q", id, got)
		}
	}
	s.wantCharges(int32(len(ids)))
}

func TestTheTokenIsAskedForAndStaysOutOfURLs(t *testing.T) {
	s := newSite(t, &site{token: "token-0123456789abcdef", policy: "approve: true"})
	s.start("private-run")
	b := open(t, s.url+"/#/inbox")
	b.sees("h1", "Sign in")
	b.press("wrong", kb.Enter)
	b.sees("main", "refused that token")
	b.lacks("body", "private-run")

	b.press(s.token, kb.Enter)
	b.click(".decision a", "private-run")
	b.click("button", "Approve")
	b.click("button", "Approve the call")
	b.sees(status, "succeeded")
	s.wantCharges(1)
	if seen := b.eval(`[location.href, document.cookie, localStorage.length, ...performance.getEntries().map((e) => e.name)]`); strings.Contains(seen, s.token) || s.said(s.token) {
		t.Errorf("the token is in the log, or in %s", seen)
	}

	b.reload()
	b.sees(status, "succeeded")
	b.click("button", "Sign out")
	b.lacks("body", "private-run")
	b.reload()
	b.sees("h1", "Sign in")
}

func TestAPageOnAnotherPortCanDoNothing(t *testing.T) {
	s := newSite(t, &site{policy: "approve: true"})
	s.start("r")
	own := open(t, s.url+"/#/runs/r")
	own.sees(status, "paused")

	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><iframe name="sink"></iframe><form method="post" target="sink" enctype="text/plain"></form>`)
	}))
	defer other.Close()
	got := open(t, other.URL).eval(`(async (site) => {
		const [frame, form] = document.querySelectorAll("iframe, form");
		const loaded = (act) => new Promise((done) => { frame.onload = done; act(); });
		const outcomes = [];
		const note = (request) => request.then((r) => outcomes.push(r.type), () => outcomes.push("blocked"));
		for (const [action, body] of [["approve", '{"step": "1.0"}'], ["cancel", ""]]) {
			const url = site + "/api/runs/r/" + action;
			await note(fetch(url, {method: "POST", headers: {"Content-Type": "application/json"}, body}));
			await note(fetch(url, {method: "POST", mode: "no-cors", body: new Blob([body], {type: "application/json"})}));
			await loaded(() => { form.action = url; form.submit(); });
		}
		await note(fetch(site + "/api/inbox"));
		return outcomes;
	})(%s)`, s.url)
	if want := "blocked,opaque,blocked,opaque,blocked"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if run := s.api("runs/r", nil); !strings.Contains(run, `"status":"approval"`) || !strings.Contains(run, `"status":"paused"`) {
		t.Errorf("the run has changed: %s", run)
	}
	s.wantCharges(0)
}
