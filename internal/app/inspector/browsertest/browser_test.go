package browsertest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

const patience = 30 * time.Second

// atExit holds what undoes the setup that the tests share.
var atExit []func()

func TestMain(m *testing.M) {
	code := m.Run()
	for _, undo := range atExit {
		undo()
	}
	os.Exit(code)
}

func findChromium() string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// needChromium comes first in each test, and makes it parallel.
func needChromium(t *testing.T) {
	t.Helper()
	t.Parallel()
	const missing = "install Chromium and put it on PATH, as with apt-get install chromium"
	if findChromium() != "" {
		return
	} else if os.Getenv("CI") == "true" {
		t.Fatal(missing)
	}
	t.Skip(missing)
}

// browser is one Chromium for all tests. It can reach nothing but 127.0.0.1.
var browser = sync.OnceValues(func() (context.Context, error) {
	allocator, kill := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(findChromium()), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("ignore-certificate-errors", true), // The tests' TLS proxy signs its own.
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	ctx, cancel := chromedp.NewContext(allocator)
	atExit = append(atExit, cancel, kill)
	return ctx, chromedp.Do(ctx)
})

// tab fails its test if a script throws, or breaks the page's security policy.
type tab struct {
	*testing.T
	ctx context.Context
}

func open(t *testing.T, url string) *tab {
	t.Helper()
	ctx, err := browser()
	if err != nil {
		t.Fatal(err)
	}
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithNewBrowserContext())
	ctx, cancel := context.WithTimeout(ctx, 10*patience)
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err == nil && (m.Exception != nil || strings.Contains(m.Text, "Content Security Policy")) {
				t.Errorf("in the browser: %v", m)
			}
		}
	})
	t.Cleanup(func() { closeTab(); cancel(); listening.Wait() })
	b := &tab{t, ctx}
	// Each test's tab is to behave as the one in front.
	if _, err := chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}); err != nil {
		t.Fatal(err)
	}
	b.do(chromedp.EmulateViewport(1360, 900), chromedp.Navigate(url))
	return b
}

func (b *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.Fatal(err)
	}
}

// eval returns what a script comes to, as a string. Each %s in it is an argument, as JSON.
func (b *tab) eval(script string, args ...any) string {
	b.Helper()
	for i, arg := range args {
		args[i], _ = json.Marshal(arg)
	}
	script = "(async () => String(await (" + fmt.Sprintf(script, args...) + ")))()"
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
	if err != nil {
		b.Fatalf("%s: %v", script, err)
	}
	return value
}

func (b *tab) until(what string, holds func() bool) {
	b.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("gave up waiting for %s. The page says:\n%s", what, b.text("body"))
		}
	}
}

func (b *tab) text(selector string) string {
	b.Helper()
	return b.eval(`[...document.querySelectorAll(%s)].map((e) => e.innerText).join("\n")`, selector)
}

// sees waits until each of the texts is in the elements that selector finds.
func (b *tab) sees(selector string, texts ...string) {
	b.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf("%q in %s", text, selector), func() bool { return strings.Contains(b.text(selector), text) })
	}
}

func (b *tab) lacks(selector, text string) {
	b.Helper()
	if got := b.text(selector); strings.Contains(got, text) {
		b.Errorf("%s has %q:\n%s", selector, text, got)
	}
}

// aim returns the middle of an element. The page is live and may move before the mouse
// comes down, so a click that lands elsewhere is swallowed, and window.hit is false.
const aim = `((e) => {
	e?.scrollIntoView({block: "center"});
	const box = e?.getClientRects()[0];
	if (!box) return "";
	window.hit = false;
	window.aiming = new AbortController();
	addEventListener("click", (event) => {
		window.aiming.abort();
		window.hit = e.contains(event.target);
		if (!window.hit) event.preventDefault(), event.stopPropagation();
		window.arrival = window.hit && e.href && e.href !== location.href && new Promise((shown) => addEventListener("hashchange", shown));
	}, {capture: true, signal: window.aiming.signal});
	return [box.x + box.width / 2, box.y + box.height / 2].join(" ");
})([...(document.querySelector("dialog[open]") ?? document).querySelectorAll(%s)].find((e) => e.innerText.includes(%s)))`

// click presses the mouse on the first element that selector finds with the text in it, of the open form if there is one.
// If that is a link, it waits for the next page.
func (b *tab) click(selector, text string) {
	b.Helper()
	b.until(fmt.Sprintf("%q in %s", text, selector), func() bool {
		var x, y float64
		if _, err := fmt.Sscan(b.eval(aim, selector, text), &x, &y); err != nil {
			return false
		}
		b.do(chromedp.MouseClickXY(x, y))
		return b.eval(`window.aiming.abort(), window.hit`) == "true"
	})
	b.eval(`window.arrival`)
}

func (b *tab) press(keys ...string) {
	b.Helper()
	b.do(chromedp.KeyEvent(strings.Join(keys, "")))
}

// tabTo presses Tab until the focus is on something with that text or label, and checks that it shows.
func (b *tab) tabTo(label string) {
	b.Helper()
	for range 40 {
		b.press("\t")
		if !strings.HasPrefix(b.eval(`document.activeElement.ariaLabel ?? document.activeElement.innerText`), label) {
			continue
		}
		if b.eval(`getComputedStyle(document.activeElement.querySelector("[aria-selected=true]") ?? document.activeElement).outlineStyle`) == "none" {
			b.Errorf("the focus on %q does not show", label)
		}
		return
	}
	b.Fatalf("Tab never reaches %q", label)
}

// visit goes to another page of the inspector.
func (b *tab) visit(fragment string) {
	b.Helper()
	b.eval(`location.hash === %[1]s || new Promise((shown) => { addEventListener("hashchange", shown); location.hash = %[1]s; })`, fragment)
}

// reload loads the page again, and waits for the new document. chromedp's own wait is not enough: it
// ends at any change of the fragment, even a late report of an earlier one, with the old page still shown.
func (b *tab) reload() {
	b.Helper()
	b.eval(`window.beforeReload = true`)
	b.do(chromedp.Reload())
	b.until("the page to load again", func() bool {
		// A script fails if its document is replaced under it, which only means that it is too early.
		loaded, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`!window.beforeReload && document.readyState === "complete"`))
		return err == nil && loaded
	})
}
