package a2a

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
)

const cardPath = ".well-known/agent-card.json"

// endpoint is where an agent takes requests.
type endpoint struct {
	url *url.URL
	// rest is set for the HTTP+JSON binding, and not for JSON-RPC.
	rest   bool
	tenant string
}

// card is the part of an agent card that says how to reach the agent. The SDK's
// type would refuse a card for a flaw in any other part.
type card struct {
	Interfaces []sdk.AgentInterface `json:"supportedInterfaces"`
	// OldVersion is in the cards of versions before 1.0.
	OldVersion string `json:"protocolVersion"`
}

// locate returns the agent's endpoint, reading its card if need be.
func (a *agent) locate(ctx context.Context) (*endpoint, *failure.Error) {
	if known := a.endpoint.Load(); known != nil {
		return known, nil
	}
	found, failed := a.discover(ctx)
	if failed != nil {
		return nil, allowFallback(failed)
	}
	a.endpoint.Store(found)
	return found, nil
}

func (a *agent) discover(ctx context.Context) (*endpoint, *failure.Error) {
	address, named := a.url, strings.HasSuffix(a.url.Path, ".json")
	if !named {
		address = address.JoinPath(cardPath)
	}
	x := &exchange{agent: a}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, x.classify(err, nil)
	}
	resp, err := httpx.Through(a.client, x).Do(req)
	if err != nil {
		return nil, x.classify(err, nil)
	}
	_ = resp.Body.Close() // the exchange has read it

	var c card
	switch status := resp.StatusCode; {
	case status == http.StatusOK && json.Unmarshal(x.response.Body, &c) == nil && (len(c.Interfaces) > 0 || c.OldVersion != ""):
		return a.choose(c)
	case named || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		failed := x.classify(fmt.Errorf("%s is not an agent card", address.Path), nil)
		failed.Message = "cannot read the agent's card: " + failed.Error()
		return nil, failed
	}
	return &endpoint{url: a.url}, nil
}

// choose takes the first interface that it can use, and prefers one at the
// origin of the configured URL.
func (a *agent) choose(c card) (*endpoint, *failure.Error) {
	var elsewhere *endpoint
	for _, offer := range c.Interfaces {
		address, err := a.url.Parse(offer.URL)
		rest := offer.ProtocolBinding == sdk.TransportProtocolHTTPJSON
		major, _, _ := strings.Cut(strings.TrimPrefix(string(offer.ProtocolVersion), "v"), ".")
		switch {
		case err != nil, major != "1" && major != "", !rest && offer.ProtocolBinding != sdk.TransportProtocolJSONRPC:
		case httpx.SameOrigin(address, a.url):
			address.User = a.url.User
			return &endpoint{address, rest, offer.Tenant}, nil
		case elsewhere == nil && (address.Scheme == "https" || address.Scheme == a.url.Scheme):
			elsewhere = &endpoint{address, rest, offer.Tenant}
		}
	}
	switch {
	case elsewhere == nil:
		return nil, &failure.Error{Rule: "a2a-card", Message: "the agent's card offers no A2A 1.x interface over JSON-RPC or HTTP+JSON " +
			"that is as secure as the card's own address; the agent needs an upgrade or another route"}
	case a.signedIn:
		return nil, &failure.Error{Class: failure.Auth, Rule: "a2a-card", Message: fmt.Sprintf(
			"the agent's card points to %s://%s%s, and credentials do not follow a card to another host; if you trust that address, make it the route's url",
			elsewhere.url.Scheme, elsewhere.url.Host, elsewhere.url.EscapedPath())}
	}
	return elsewhere, nil
}
