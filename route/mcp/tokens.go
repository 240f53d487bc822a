package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/placeholder"
)

const (
	refreshTimeout = 30 * time.Second
	// keptSecrets is how many of the latest tokens are masked.
	keptSecrets = 16
)

// grant is the content of a token file.
type grant struct {
	// Server is the address that the tokens are for. They go to no other.
	Server       string           `json:"server"`
	Resource     string           `json:"resource"`
	TokenURL     string           `json:"token_url"`
	ClientID     string           `json:"client_id"`
	ClientSecret string           `json:"client_secret,omitempty"`
	AuthStyle    oauth2.AuthStyle `json:"auth_style,omitempty"`
	Token        oauth2.Token     `json:"token"`
}

// tokens are those of a login, in a file that several processes may share. The file is read for
// each request, so that a login, a refresh or its removal holds at once in all of them.
type tokens struct {
	file, server string
	client       *http.Client

	mu      sync.Mutex
	secrets []string

	reading sync.Once
	initial []string
}

// read returns nil if nobody has logged in.
func (t *tokens) read() (*grant, error) {
	text, err := os.ReadFile(t.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	g := new(grant)
	if json.Unmarshal(text, g) != nil || g.Token.AccessToken == "" || g.Server != t.server {
		return nil, fmt.Errorf("%s holds no login for this server", t.file)
	}
	t.remember(g)
	return g, nil
}

func (t *tokens) remember(g *grant) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, secret := range placeholder.Secrets(g.ClientSecret, g.Token.RefreshToken, g.Token.AccessToken) {
		t.secrets = append(slices.DeleteFunc(t.secrets, func(kept string) bool { return kept == secret }), secret)
	}
	t.secrets = t.secrets[max(0, len(t.secrets)-keptSecrets):]
}

// first returns the secrets that the file held at the start, which can so be masked before any call. The
// receiver may be nil.
func (t *tokens) first() []string {
	if t == nil {
		return nil
	}
	t.reading.Do(func() {
		_, _ = t.read() // A request will report what is wrong with it.
		t.initial = t.seen()
	})
	return t.initial
}

// seen returns the latest secrets that the file has held. The receiver may be nil.
func (t *tokens) seen() []string {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.secrets)
}

// access returns a token other than refused, if one can be had, or "" if nobody has logged in.
func (t *tokens) access(ctx context.Context, refused string) (string, *failure.Error) {
	serves := func(g *grant) bool {
		return g.Token.RefreshToken == "" || g.Token.Valid() && g.Token.AccessToken != refused
	}
	g, err := t.read()
	if g != nil && !serves(g) {
		// A refresh token may be good only once, so one process spends it, and the others find its successor.
		err = t.update(ctx, func() (renewed *grant, err error) {
			if g, err = t.read(); g == nil || serves(g) {
				return nil, err
			}
			return g, t.refresh(ctx, g)
		})
	}
	switch {
	case err != nil:
		return "", unauthorized(err)
	case g == nil:
		return "", nil
	}
	return g.Token.AccessToken, nil
}

// refresh outlasts ctx, since a reply that nobody reads would lose the login.
func (t *tokens) refresh(ctx context.Context, g *grant) error {
	ctx, cancel := context.WithTimeout(context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, t.client), refreshTimeout)
	defer cancel()
	// The refresh of oauth2.Config cannot name the resource, as MCP requires.
	request := clientcredentials.Config{ClientID: g.ClientID, ClientSecret: g.ClientSecret, TokenURL: g.TokenURL, AuthStyle: g.AuthStyle,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.Token.RefreshToken}, "resource": {g.Resource}}}
	token, err := request.Token(ctx)
	if err != nil {
		return &refreshError{err}
	}
	g.Token = *token
	t.remember(g)
	return nil
}

// update replaces the file with what change returns, unless that is nil, while no other process does.
func (t *tokens) update(ctx context.Context, change func() (*grant, error)) error {
	if err := os.MkdirAll(filepath.Dir(t.file), 0o700); err != nil {
		return err
	}
	lock := flock.New(t.file + ".lock")
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	// This comes first, so that no refresh token is spent whose successor could not be kept.
	next, err := os.CreateTemp(filepath.Dir(t.file), ".login-*")
	if err != nil {
		return err
	}
	defer os.Remove(next.Name())
	defer next.Close()
	g, err := change()
	if g == nil || err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(next).Encode(g), next.Sync(), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), t.file)
}

type refreshError struct{ error }

func (e *refreshError) Unwrap() error { return e.error }

// unauthorized is the failure of a request that was not sent for want of a token.
func unauthorized(err error) *failure.Error {
	failed := &failure.Error{Class: failure.Auth, Rule: "mcp-login", NotRun: true, Message: "its login cannot be used: " + err.Error()}
	refusal, refused := errors.AsType[*oauth2.RetrieveError](err)
	_, refreshing := errors.AsType[*refreshError](err)
	switch {
	case refused && refusal.Response.StatusCode < http.StatusInternalServerError && refusal.Response.StatusCode != http.StatusTooManyRequests:
		failed.Message = fmt.Sprintf("its login has expired or was revoked (%s %.64s)", refusal.Response.Status, refusal.ErrorCode)
	case refused:
		failed.Class, failed.Message = failure.Transient, "its token could not be renewed: "+refusal.Response.Status
	case refreshing, errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		failed.Class, failed.Message = failure.Transient, "its token could not be renewed: "+httpx.WithoutURL(err).Error()
	}
	return failed
}
