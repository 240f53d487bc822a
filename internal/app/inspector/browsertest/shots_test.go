package browsertest

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/belay/belay"
)

var shots = flag.String("shots", "", "save screenshots of the pages in this `folder`")

// collisions lists the labels that overlap their neighbours, or stick out of the page or of its form.
const collisions = `(() => {
	const boxes = (selector, within = document) => [...within.querySelectorAll(selector)].map((e) => [e, e.getBoundingClientRect()]).filter(([, box]) => box.width > 0);
	const found = boxes("dt, .badge, .tick, .top > *").filter(([e]) => e.scrollWidth > e.clientWidth + 1 && !e.matches(".tick")).map(([e]) => e.innerText);
	for (const group of document.querySelectorAll(".top, .row, .axis .track, dl > div, tr")) {
		const parts = boxes(":scope > :not(.gap, .track)", group);
		for (const [i, [a, x]] of parts.entries()) for (const [b, y] of parts.slice(0, i)) {
			const overlap = Math.min(x.right, y.right) - Math.max(x.left, y.left) > 1 && Math.min(x.bottom, y.bottom) - Math.max(x.top, y.top) > 1;
			if (overlap) found.push(a.innerText + " and " + b.innerText);
		}
	}
	for (const e of [document.documentElement, ...document.querySelectorAll("dialog")]) if (e.scrollWidth > e.clientWidth) found.push("the width of " + e.tagName);
	return found.join("; ");
})()`

// looks checks that the page fits a desktop and a small phone, also with text of twice the size, and
// saves pictures if asked to.
func (b *tab) looks(name string) {
	b.Helper()
	for _, device := range []struct {
		name, text    string
		width, height int64
	}{{"phone", "100%", 320, 640}, {"phone-large", "200%", 320, 640}, {"desktop-large", "200%", 1360, 900}, {"desktop", "100%", 1360, 900}} {
		b.eval(`document.documentElement.style.fontSize = %s`, device.text)
		b.do(chromedp.EmulateViewport(device.width, device.height))
		b.eval(`new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))`)
		if found := b.eval(collisions); found != "" {
			b.Errorf("%s does not fit a %s: %s", name, device.name, found)
		}
		if *shots != "" {
			b.shoot(name+"-"+device.name, "light")
		}
	}
	if *shots != "" {
		b.shoot(name+"-desktop", "dark")
	}
}

func (b *tab) shoot(name, scheme string) {
	b.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	var picture []byte
	if err = cmp.Or(err, os.MkdirAll(*shots, 0o700)); err == nil {
		picture, err = chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(*shots, fmt.Sprintf("%s-%s.png", name, scheme)), picture, 0o600)
	}
	if err != nil {
		b.Fatal(err)
	}
}

func TestTheDemosPagesFit(t *testing.T) {
	needChromium(t)
	b := open(t, launch(t, t.TempDir(), "", "demo", "--serve").url)
	for _, page := range [][3]string{
		{"runs", "#/runs", "invoice-17"}, {"inbox", "#/inbox", "It ran"}, {"health", "#/health", "find_invoice"},
		{"outage", "#/runs/invoice-17", "New try"}, {"crash", "#/runs/invoice-19", "Crashed"},
		{"json", "#/json/invoice-18", "Download"}, {"paused", "#/runs/invoice-21", "Crashed"},
	} {
		b.visit(page[1])
		b.sees("main", page[2])
		b.looks(page[0])
	}
	b.click("button", "It did not run")
	b.looks("confirm")
	b.press(kb.Escape)
	b.click("button", "It ran")
	b.press("ch_5", kb.Tab, kb.Tab, kb.Enter)
	b.sees(status, "succeeded")
	b.reload()
	b.sees("main", "Resolved")
	b.looks("settled")
}

func TestOtherPagesFit(t *testing.T) {
	s := newSite(t, &site{token: "token-0123456789abcdef", policy: "approve: true"})
	b := open(t, s.url)
	b.sees("h1", "Sign in")
	b.looks("sign-in")
	b.press(s.token, kb.Enter)
	b.sees("main", "No runs yet")
	b.looks("empty")

	s.start(fmt.Sprintf("<b>\u202e%0190d", 17))
	s.seed(func(ctx context.Context, rt *belay.Runtime) {
		seedDoubt(ctx, rt)
		seedSteps(ctx, rt, "month-end", 5000)
	})
	b.visit("#/inbox")
	b.sees("main", "needs approval", "payout-1")
	b.looks("inbox-full")
	b.click(".decision:last-child a", "<b>")
	b.sees("main", "Cancel run")
	b.looks("approval")
	b.visit("#/runs/month-end")
	b.sees("main", "5,000 steps")
	b.looks("long")
	s.stop()
	b.sees(".alarm", "keeps trying")
	b.looks("offline")
}
