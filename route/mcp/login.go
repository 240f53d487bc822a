package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/shell"
)

// Login says how a person logs in to a server that wants OAuth.
type Login struct {
	// RedirectURL is where the person's browser is sent once they have agreed.
	RedirectURL string
	// Visit has the person open an address, and returns the query with which their browser has then come to RedirectURL.
	Visit func(ctx context.Context, address string) (url.Values, error)
	// ClientID and ClientSecret are those of a client that is registered already. Without an id, Belay registers one.
	ClientID, ClientSecret string
	// Scopes replace those that the server proposes.
	Scopes []string
}

// Login obtains tokens by OAuth's authorization code flow, and keeps them in [Config.TokenFile].
func (s *Server) Login(ctx context.Context, login Login) error {
	if err := s.login(ctx, login); err != nil {
		return errors.New(s.say("cannot be logged in to: %v", err))
	}
	return nil
}

func (s *Server) login(ctx context.Context, login Login) error {
	switch {
	case s.endpoint == nil:
		return errors.New("it is a command, which takes its credentials from env")
	case s.header.Get("Authorization") != "" || s.endpoint.User != nil:
		return errors.New("it is sent a credential already; remove that from its headers or its url")
	case s.tokens == nil:
		return errors.New("there is no file to keep its tokens in; name one")
	case login.Visit == nil:
		return errors.New("the login has no Visit function")
	}
	got := &grant{Server: s.tokens.server}
	handler, err := auth.NewAuthorizationCodeHandler(s.flow(login, got))
	if err != nil {
		return err
	}
	// What identifies the server goes to the authorization server, so it must hold no credential.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, got.Server, nil)
	if err != nil {
		return err
	}
	challenge, err := s.challenge(ctx)
	if err != nil {
		return err
	}
	if err := handler.Authorize(ctx, request, &http.Response{StatusCode: http.StatusUnauthorized, Header: challenge, Body: http.NoBody}); err != nil {
		if login.ClientID == "" && strings.Contains(err.Error(), "regist") {
			return fmt.Errorf("%w; if the server wants OAuth, register a client with its provider, and give that client's id", err)
		}
		return err
	}
	return s.tokens.update(ctx, func() (*grant, error) { return got, nil })
}

// flow configures the SDK's flow to fill in got.
func (s *Server) flow(login Login, got *grant) *auth.AuthorizationCodeHandlerConfig {
	config := &auth.AuthorizationCodeHandlerConfig{
		RedirectURL: login.RedirectURL, RequestRefreshToken: true, AcceptUnadvertisedIss: true,
		Client: &http.Client{Transport: s.tokens.client.Transport, Timeout: connectTimeout},
		AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			address, err := parseURL(args.URL) // It may be given to a browser.
			if err != nil {
				return nil, errors.New("the address of its login page is not one of the web")
			}
			got.Resource = address.Query().Get("resource")
			query, err := login.Visit(ctx, args.URL)
			if err == nil && query.Get("code") == "" {
				err = fmt.Errorf("the login was refused: %.300s", strings.TrimSpace(query.Get("error")+" "+query.Get("error_description")))
			}
			return &auth.AuthorizationResult{Code: query.Get("code"), State: query.Get("state"), Iss: query.Get("iss")}, err
		},
		NewTokenSource: func(_ context.Context, client *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			got.TokenURL, got.AuthStyle, got.Token = client.Endpoint.TokenURL, client.Endpoint.AuthStyle, *token
			got.ClientID, got.ClientSecret = client.ClientID, client.ClientSecret
			return oauth2.StaticTokenSource(token), nil
		},
	}
	if len(login.Scopes) > 0 {
		config.ScopeFilter = func([]string) []string { return slices.Clone(login.Scopes) }
	}
	if login.ClientID == "" {
		config.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "Belay", RedirectURIs: []string{login.RedirectURL}, TokenEndpointAuthMethod: "none",
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}}}
		return config
	}
	if config.PreregisteredClient = (&oauthex.ClientCredentials{ClientID: login.ClientID}); login.ClientSecret != "" {
		config.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: login.ClientSecret}
	}
	return config
}

// challenge returns the headers of the answer to a request without a token. If they say nothing about
// logging in, as when only some tools need it, the SDK looks in the well-known places.
func (s *Server) challenge(ctx context.Context) (http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	method, body := http.MethodPost, io.Reader(strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if s.config.SSE {
		method, body = http.MethodGet, nil
	}
	request, err := http.NewRequestWithContext(ctx, method, s.endpoint.String(), body)
	if err != nil {
		return nil, httpx.WithoutURL(err)
	}
	request.Header = s.header.Clone()
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, "+eventStream)
	resp, err := s.tokens.client.Do(request)
	if err != nil {
		return nil, httpx.WithoutURL(err)
	}
	return resp.Header, resp.Body.Close()
}

// authorized sends a request with the login's token, if there is one. A 401 proves that the request
// has had no effect, so it is then sent once more with a new token.
func (e *endpoint) authorized(req *http.Request) (*http.Response, error) {
	for refused := ""; ; {
		var token string
		if e.server.tokens != nil {
			var failed *failure.Error
			if token, failed = e.server.tokens.access(req.Context(), refused); failed != nil {
				return nil, e.adviseLogin(failed, nil)
			}
		}
		if token != "" {
			req.Header.Set("Authorization", "Bearer "+token)
		}
		resp, err := e.client.Transport.RoundTrip(req)
		if err != nil || resp.StatusCode != http.StatusUnauthorized || token == "" || refused != "" || req.Body != nil && req.GetBody == nil {
			return resp, err
		}
		_ = resp.Body.Close()
		if refused, req = token, req.Clone(req.Context()); req.Body != nil {
			if req.Body, err = req.GetBody(); err != nil {
				return nil, unsent(err)
			}
		}
	}
}

// adviseLogin says how to mend a failure that a login would. resp is nil if the request was not sent.
func (e *endpoint) adviseLogin(failed *failure.Error, resp *http.Response) *failure.Error {
	if e.header.Get("Authorization") != "" || e.url.User != nil {
		return failed
	}
	command := shell.Belay("login", []string{e.server.config.Name})
	if resp == nil {
		if failed.Class == failure.Auth {
			failed.Message += "; run: " + command
		}
		return failed
	}
	challenges, _ := oauthex.ParseWWWAuthenticate(resp.Header.Values("WWW-Authenticate"))
	i := slices.IndexFunc(challenges, func(c oauthex.Challenge) bool { return c.Scheme == "bearer" })
	switch {
	case i >= 0 && challenges[i].Params["error"] == "insufficient_scope":
		failed.Message = fmt.Sprintf("its login lacks the scope %.200q; add that to the login's scopes, and run: %s", challenges[i].Params["scope"], command)
	case resp.StatusCode != http.StatusUnauthorized:
	case i >= 0:
		failed.Message = fmt.Sprintf("it wants a login (%s); run: %s", cmp.Or(strings.TrimSpace(failed.Message), resp.Status), command)
	default:
		failed.Message += "; give it a credential in headers, or if it wants OAuth, run: " + command
	}
	return failed
}
