package browsertest

import (
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/belay/belay/internal/testkit"
)

// formPlace is where the form's buttons are on the screen.
const formPlace = `JSON.stringify(document.querySelector(".confirm .buttons").getBoundingClientRect())`

func TestTheSecondOfTwoDecisionsIsRefusedBehindATLSProxyOnPostgreSQL(t *testing.T) {
	const secret = "-0123456789abcdef"
	s := newSite(t, &site{policy: "approve: true", token: "single" + secret, store: func() string { return testkit.Postgres(t).URL() }, more: `tokens:
  ann: {token: ann` + secret + `, role: operator}
  bob: {token: bob` + secret + `, role: operator}
  vic: {token: vic` + secret + `, role: viewer}
  bot: {token: bot` + secret + `, role: agent}`})
	behind, err := url.Parse(s.url)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(behind))
	t.Cleanup(proxy.Close)
	signIn := func(name, page string) *tab {
		b := open(t, proxy.URL+page)
		b.sees("h1", "Sign in")
		b.press(name+secret, kb.Enter)
		return b
	}
	s.start("refund-1")

	vic := signIn("bot", "/#/runs/refund-1")
	vic.sees(".problem", "an agent’s, and cannot open the inspector")
	vic.press("vic"+secret, kb.Enter)
	vic.sees("#user", "vic · viewer")
	vic.sees(".decision", "needs approval")
	if buttons := vic.text("main button"); buttons != "" {
		t.Errorf("a viewer is offered %q", buttons)
	}

	ann, bob := signIn("ann", "/#/runs/refund-1"), signIn("bob", "/#/inbox")
	bob.click("button", "Deny")
	bob.press("over the limit")
	opened := bob.eval(formPlace)
	s.start("refund-2") // Its card comes above the one that is being decided on.
	bob.sees("main", "refund-2")
	ann.click("button", "Approve")
	ann.click("button", "Approve the call")
	vic.sees(status, "succeeded")
	bob.until("the card to go", func() bool { return !strings.Contains(bob.text("main"), "refund-1") })

	bob.click("button", "Deny the call")
	bob.sees("dialog .problem", "already approved by ann (inspector 127.0.0.1) at 20", "this decision was not recorded")
	bob.sees("dialog", "refund-1", "Charge invoice 17.")
	bob.lacks("#news", "recorded")
	if place, typed := bob.eval(formPlace), bob.eval(`document.querySelector(".confirm textarea").value`); place != opened || typed != "over the limit" {
		t.Errorf("the form has moved from %s to %s, and holds %q", opened, place, typed)
	}
	bob.looks("refused")
	s.wantCharges(1)
}

func TestADecisionOnARunThatWasCancelledSaysWhoDidThat(t *testing.T) {
	s := newSite(t, &site{policy: "approve: true"})
	s.start("r")
	b := open(t, s.url+"/#/runs/r")
	b.click("button", "Approve")
	s.belay(0, "cancel", "r")
	b.sees(status, "cancelled")
	b.click("button", "Approve the call")
	b.sees(".problem", "already cancelled by cli", "this decision was not recorded")
	s.wantCharges(0)
}

func TestAFormKeepsItsTextAndRefusesSpaces(t *testing.T) {
	s := newSite(t, &site{loseReplies: 1})
	s.start("r")
	b := open(t, s.url+"/#/inbox")
	b.click("button", "It ran")
	b.press("  ")
	b.click("button", "Record as done")
	b.sees(".problem", "White space alone")
	if said := s.belay(2, "resolve", "r", "1.0", "--done", " \n"); !strings.Contains(said, "only white space") {
		t.Errorf("belay resolve says %s", said)
	}

	b.press("ch_5", kb.Escape)
	b.click("button", "It ran")
	b.click("button", "Record as done")
	b.sees("#news", "recorded as done")
	b.visit("#/runs/r")
	b.sees(".summary", "ch_5")
}
