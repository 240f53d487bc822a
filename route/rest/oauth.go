package rest

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/internal/placeholder"
)

// OAuth2 signs requests in with OAuth's client credentials grant. A token is fetched when it is first
// needed, and is kept in memory until it expires or a service answers 401. That request is then sent
// once more, with a new token. The routes that are given one OAuth2 share its token, and it must not
// be changed or copied after that.
type OAuth2 struct {
	TokenURL               string
	ClientID, ClientSecret string
	Scopes                 []string
	// Params are further fields of the request for a token, such as audience.
	Params map[string]string

	prepare sync.Once
	config  *clientcredentials.Config
	// held has the one token, or nil. Whoever has taken it out is the one to renew it.
	held chan *oauth2.Token
}

func (o *OAuth2) check(header http.Header) error {
	if o == nil {
		return nil
	}
	switch _, ok := httpx.ParseURL(strings.TrimSpace(o.TokenURL)); {
	case !ok:
		return errors.New("the token URL must start with http:// or https:// and a valid host, as in https://auth.example.com/token")
	case strings.TrimSpace(o.ClientID) == "" || strings.TrimSpace(o.ClientSecret) == "":
		return errors.New("OAuth needs a client id and a client secret, and one of them is empty")
	case header.Get("Authorization") != "":
		return errors.New("OAuth sets the Authorization header; remove the other credential that does")
	case o.Params["scope"] != "" && len(o.Scopes) > 0:
		return errors.New("scope is among the params, and there are scopes too; keep one of them")
	}
	o.prepare.Do(func() {
		o.config = &clientcredentials.Config{TokenURL: strings.TrimSpace(o.TokenURL), Scopes: o.Scopes, EndpointParams: url.Values{},
			ClientID: strings.TrimSpace(o.ClientID), ClientSecret: strings.TrimSpace(o.ClientSecret)}
		for name, value := range o.Params {
			o.config.EndpointParams.Set(name, value)
		}
		o.held = make(chan *oauth2.Token, 1)
		o.held <- nil
	})
	return nil
}

func (o *OAuth2) secrets() []string {
	if o == nil {
		return nil
	}
	basic := url.QueryEscape(o.config.ClientID) + ":" + url.QueryEscape(o.config.ClientSecret)
	return placeholder.Secrets(o.config.ClientSecret, base64.StdEncoding.EncodeToString([]byte(basic)))
}

// sendSignedIn is send with a token, if the endpoint needs one. A 401 proves that the call did not
// run, so even a write may be sent again after it.
func (e *endpoint) sendSignedIn(req *http.Request, mask func(string)) (*reply, *failure.Error) {
	if e.oauth2 == nil {
		return e.send(req)
	}
	var refused *oauth2.Token
	for {
		token, failed := e.oauth2.token(req.Context(), e.client, refused)
		if failed != nil {
			return nil, failed
		}
		if mask != nil {
			mask(token.AccessToken)
		}
		signed := req.Clone(req.Context())
		signed.Body, _ = req.GetBody() // The body is in memory.
		// The type is not echoed, since some issuers name one of their own and still expect Bearer.
		signed.Header.Set("Authorization", "Bearer "+token.AccessToken)
		answer, failed := e.send(signed)
		if failed != nil || answer.Status != http.StatusUnauthorized || refused != nil {
			return answer, failed
		}
		refused = token
	}
}

// token returns a token that has not expired, and is not the one refused. Calls that are refused
// together renew it once.
func (o *OAuth2) token(ctx context.Context, client *http.Client, refused *oauth2.Token) (*oauth2.Token, *failure.Error) {
	var token *oauth2.Token
	select {
	case token = <-o.held:
		defer func() { o.held <- token }()
	case <-ctx.Done():
		return nil, noToken(ctx.Err())
	}
	if token != refused && token.Valid() {
		return token, nil
	}
	// Half of the attempt's time is kept for the call, which a timeout would leave in doubt.
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	token, err := o.config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if err == nil && !httpguts.ValidHeaderFieldValue(token.AccessToken) {
		token, err = nil, errors.New("the token has a control character")
	}
	if err != nil {
		return nil, noToken(err)
	}
	return token, nil
}

// noToken describes a failure to get a token. The call itself has not run. Its status is left out,
// since a check would take a 404 for the service's answer, and no class blames the model's arguments.
func noToken(err error) *failure.Error {
	cause := failure.FromError(httpx.WithoutURL(err))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		response := failure.Response{From: failure.Tool, Status: refusal.Response.StatusCode, Header: refusal.Response.Header, Body: refusal.Body}
		cause = cmp.Or(failure.Classify(response), &failure.Error{Message: refusal.Error()})
	}
	failed := &failure.Error{Class: cause.Class, Rule: "oauth-token", NotRun: true, RetryAfter: cause.RetryAfter, Code: cause.Code,
		Message: "cannot get an OAuth token: " + cause.Message}
	if cause.Class != failure.Transient && cause.Class != failure.RateLimited {
		failed.Class = failure.Auth
		failed.Message += "; check the token URL, the client's id and secret, and the scopes"
	}
	return failed
}
