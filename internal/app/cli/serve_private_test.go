//go:build unix

package cli

import (
	"encoding/json"
	"net/url"
	"testing"
)

func TestAPrivateGatewayServesOnlyItsParentAndEndsWithIt(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	p := f.prepare("serve", "--private")
	parent, err := p.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	p.start().out.await(t, "\n")
	var announced struct{ URL string }
	if err := json.Unmarshal([]byte(p.out.String()), &announced); err != nil {
		t.Fatal(err)
	}
	const claim = `{"tool": "charge", "effect": "write", "occurrence": 1}`
	address, _ := url.Parse(announced.URL)
	wantInOrder(t, fetch(t, "http://"+address.Host+"/runs/r1/claim", claim), "401")
	wantInOrder(t, fetch(t, announced.URL+"/api/runs", ""), "404")
	wantInOrder(t, fetch(t, announced.URL+"/runs/r1/claim", claim), "200", `"action":"run"`)
	parent.Close()
	if said := p.exits(0).err.String(); said != "" {
		t.Errorf("it said %q", said)
	}
	wantInOrder(t, f.belay(0, "show", "r1").out, "charge")
	wantInOrder(t, f.belay(2, "serve", "--private", "--listen", "127.0.0.1:0").err, "--listen has no meaning")
}
