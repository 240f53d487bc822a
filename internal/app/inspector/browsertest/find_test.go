package browsertest

import (
	"context"
	"fmt"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/belay/belay"
)

func TestARunIsFoundByWhatItIsAbout(t *testing.T) {
	s := newSite(t, &site{})
	s.seed(seedDoubt)
	s.api("runs", map[string]string{"run_id": "chat-9", "prompt": "Refund order 1001.", "session": "carol", "scope": "acme"})
	b := open(t, s.url)
	s.askGateway(b, "job-7")
	b.sees("tbody", "Refund order 1001.", "Pay invoice INV-4711.", "billing")
	b.looks("search")

	for _, search := range [][3]string{
		{"#search", "inv-4711", "job-7"}, {"#search", "yout-", "payout-1"}, {"#search", "DE8937", "payout-1"},
		{"#session", "carol", "chat-9"}, {"#scope", "acme", "chat-9"},
	} {
		b.visit("#/runs")
		b.sees("tbody", "job-7", "chat-9")
		b.click(search[0], "")
		b.press(search[1], kb.Enter)
		b.until("only "+search[2], func() bool { return b.text("tbody a") == search[2] })
	}
	b.click("#search", "")
	b.press("nowhere", kb.Enter)
	b.sees("main", "No runs match")
}

func TestBackAndReloadKeepThePlace(t *testing.T) {
	s := newSite(t, &site{})
	s.seed(func(ctx context.Context, rt *belay.Runtime) {
		for i := range 60 {
			seedSteps(ctx, rt, fmt.Sprintf("day-%02d", i), 3)
		}
	})
	b := open(t, s.url+"/#/runs?search=day")
	b.sees("tbody", "day-10")
	b.eval(`addEventListener("click", () => { sessionStorage.top = Math.round(scrollY); }, {once: true})`)
	b.click("td a", "day-15")
	b.click(`[data-key="2"]`, "match")
	b.click("#find", "")
	b.press("entry 2")
	b.until("the address", func() bool {
		return b.eval(`location.hash`) == "#/runs/day-15?find=entry+2&step=2" || b.eval(`location.hash`) == "#/runs/day-15?step=2&find=entry+2"
	})
	b.reload()
	b.sees(".chart", "1 of 3 steps")
	b.sees(".detail", "entry 2.")

	const kept = `sessionStorage.top > 500 && Math.abs(scrollY - sessionStorage.top) < 2 && document.querySelector("#search").value === "day"`
	b.eval(`history.back()`)
	b.until("the place in the list", func() bool { return b.eval(kept) == "true" })
	b.reload()
	b.until("the place after a reload", func() bool { return b.eval(kept) == "true" })
}
