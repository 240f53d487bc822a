// Package oauthmcp starts an MCP server that wants OAuth, built on the SDK, with an authorization
// server at which everybody agrees at once.
package oauthmcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

// Server has the tool charge, whose result quotes the token that it was called with. A refresh token is good once.
type Server struct {
	URL                string
	Charges, Refreshes atomic.Int32
	TokenEndpointDown  atomic.Bool

	mu                               sync.Mutex
	code, challenge, access, refresh string
}

// Start starts a server on loopback, which ends with the test.
func Start(t testing.TB) *Server {
	mux := http.NewServeMux()
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	s := &Server{URL: site.URL + "/mcp"}

	tools := mcp.NewServer(&mcp.Implementation{Name: "pay"}, nil)
	mcp.AddTool(tools, &mcp.Tool{Name: "charge"}, func(_ context.Context, req *mcp.CallToolRequest, _ map[string]any) (*mcp.CallToolResult, any, error) {
		s.Charges.Add(1)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "charged by " + req.Extra.Header.Get("Authorization")[len("Bearer "):]}}}, nil, nil
	})
	guard := auth.RequireBearerToken(s.verify, &auth.RequireBearerTokenOptions{ResourceMetadataURL: site.URL + "/resource"})
	mux.Handle("/mcp", guard(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, nil)))
	mux.Handle("/resource", auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{Resource: s.URL, AuthorizationServers: []string{site.URL}}))
	mux.HandleFunc("/.well-known/oauth-authorization-server", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, oauthex.AuthServerMeta{Issuer: site.URL, AuthorizationEndpoint: site.URL + "/authorize", TokenEndpoint: site.URL + "/token",
			RegistrationEndpoint: site.URL + "/register", CodeChallengeMethodsSupported: []string{"S256"}})
	})
	mux.HandleFunc("POST /register", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusCreated, map[string]string{"client_id": "client", "token_endpoint_auth_method": "none"})
	})
	mux.HandleFunc("GET /authorize", s.authorize)
	mux.HandleFunc("POST /token", s.issue)
	return s
}

// Token returns the access token that is good.
func (s *Server) Token() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.access
}

// Expire ends the access token.
func (s *Server) Expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.access = rand.Text()
}

// Revoke ends both tokens.
func (s *Server) Revoke() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.access, s.refresh = rand.Text(), rand.Text()
}

func (s *Server) verify(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	if token != s.Token() {
		return nil, auth.ErrInvalidToken
	}
	return &auth.TokenInfo{Expiration: time.Now().Add(time.Hour)}, nil
}

func (s *Server) authorize(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.code, s.challenge = rand.Text(), r.FormValue("code_challenge")
	http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+url.Values{"code": {s.code}, "state": {r.FormValue("state")}}.Encode(), http.StatusFound)
}

func (s *Server) issue(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	good := false
	switch r.FormValue("grant_type") {
	case "authorization_code":
		good = r.FormValue("code") == s.code && oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == s.challenge
	case "refresh_token":
		s.Refreshes.Add(1)
		good = r.FormValue("refresh_token") == s.refresh
	}
	switch {
	case s.TokenEndpointDown.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case !good || r.FormValue("resource") != s.URL:
		reply(w, http.StatusBadRequest, map[string]string{"error": "invalid_grant"})
	default:
		s.code, s.access, s.refresh = rand.Text(), rand.Text(), rand.Text()
		reply(w, http.StatusOK, map[string]any{"access_token": s.access, "refresh_token": s.refresh, "token_type": "Bearer", "expires_in": 3600})
	}
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
