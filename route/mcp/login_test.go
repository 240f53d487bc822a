package mcp_test

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/testkit/oauthmcp"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/mcp"
)

// agree stands for a person, whose browser is sent back at once.
func agree(ctx context.Context, address string) (url.Values, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	resp, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	to, err := resp.Location()
	if err != nil {
		return nil, err
	}
	return to.Query(), nil
}

func loggedIn(t *testing.T) (*oauthmcp.Server, mcp.Config) {
	t.Helper()
	site := oauthmcp.Start(t)
	config := mcp.Config{URL: site.URL, TokenFile: filepath.Join(t.TempDir(), "logins", "pay.json")}
	server := connect(t, config)
	wantFailure(t, <-begin(t.Context(), server.Route("charge")), failure.Auth, notRun, "belay login pay")
	if err := server.Login(t.Context(), mcp.Login{RedirectURL: "http://127.0.0.1:1/back", Visit: agree}); err != nil {
		t.Fatal(err)
	}
	if err := server.Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
	return site, config
}

func TestALoginIsKeptInAPrivateFileAndMasked(t *testing.T) {
	t.Parallel()
	site, config := loggedIn(t)
	if info, err := os.Stat(config.TokenFile); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	charge := connect(t, config).Route("charge")
	if !slices.Contains(charge.Info().Secrets, site.Token()) {
		t.Error("the token is not among the route's secrets")
	}
	site.Expire()
	var masked []string
	if _, err := charge.Call(t.Context(), route.Call{Mask: func(secret string) { masked = append(masked, secret) }}); err != nil || !slices.Contains(masked, site.Token()) {
		t.Errorf("the new token was not masked: %v", err)
	}

	other := oauthmcp.Start(t)
	config.URL = other.URL
	wantFailure(t, <-begin(t.Context(), connect(t, config).Route("charge")), failure.Auth, notRun, "no login for this server")
}

func TestOneClientSpendsARefreshTokenForAll(t *testing.T) {
	t.Parallel()
	site, config := loggedIn(t)
	var routes []route.Route
	for range 4 {
		server := connect(t, config)
		if err := server.Ping(t.Context()); err != nil {
			t.Fatal(err)
		}
		routes = append(routes, server.Route("charge"), server.Route("charge"))
	}
	site.Expire()
	var calls sync.WaitGroup
	for _, charge := range routes {
		calls.Go(func() {
			if err := <-begin(t.Context(), charge); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	if charges, refreshes := site.Charges.Load(), site.Refreshes.Load(); charges != 8 || refreshes != 1 {
		t.Errorf("%d charges and %d refreshes, want 8 and 1", charges, refreshes)
	}
}

func TestOnlyARefusedRefreshAsksForAnotherLogin(t *testing.T) {
	t.Parallel()
	site, config := loggedIn(t)
	charge := connect(t, config).Route("charge")
	site.Expire()
	site.TokenEndpointDown.Store(true)
	wantFailure(t, <-begin(t.Context(), charge), failure.Transient, notRun, "could not be renewed")
	site.TokenEndpointDown.Store(false)
	if err := <-begin(t.Context(), charge); err != nil {
		t.Error(err)
	}
	site.Revoke()
	wantFailure(t, <-begin(t.Context(), charge), failure.Auth, notRun, "invalid_grant", "belay login pay")
	if site.Charges.Load() != 1 {
		t.Errorf("%d charges, want 1", site.Charges.Load())
	}
}
