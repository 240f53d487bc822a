package rest_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/rest"
)

func issuer(t *testing.T) (*service, *rest.OAuth2) {
	var issued atomic.Int32
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "access-token-%d", "expires_in": 3600}`, issued.Add(1))
	})
	return s, &rest.OAuth2{TokenURL: s.URL, ClientID: "belay", ClientSecret: "client-secret-0000", Scopes: []string{"pay"}, Params: map[string]string{"audience": "shop"}}
}

func TestCallsThatAreRefusedTogetherRenewOnceAndRunOnce(t *testing.T) {
	t.Parallel()
	tokens, auth := issuer(t)
	var ran atomic.Int32
	pay := serve(t, func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "Bearer access-token-2" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if req.ContentLength == int64(len(`{"n":1}`)) {
			ran.Add(1)
		}
	})
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() {
			if _, failed := pay.call(t, rest.Config{OAuth2: auth}, `{"n":1}`, false); failed != nil {
				t.Error(failed)
			}
		})
	}
	calls.Wait()
	if asked := tokens.requests(); ran.Load() != 8 || len(asked) != 2 || asked[0] != "POST / audience=shop&grant_type=client_credentials&scope=pay" {
		t.Errorf("%d calls ran, after %q", ran.Load(), asked)
	}
}

func TestOnlyA401IsSentAgainAndOnlyOnce(t *testing.T) {
	t.Parallel()
	for status, want := range map[int]int{401: 2, 403: 1, 500: 1} {
		_, auth := issuer(t)
		pay := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		var masked []string
		_, err := mustNew(t, rest.Config{URL: pay.URL, OAuth2: auth}).Call(t.Context(), route.Call{Mask: func(s string) { masked = append(masked, s) }})
		if failed := failure.FromError(err); len(pay.requests()) != want || len(masked) != want || failed.NotRun != (status < 500) {
			t.Errorf("%d: sent %q, masked %q, got %+v", status, pay.requests(), masked, failed)
		}
	}
}

func TestWithNoTokenTheCallHasNotRun(t *testing.T) {
	t.Parallel()
	answer := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		want    failure.Class
	}{
		"refused":  {answer(400, `{"error": "invalid_client"}`), failure.Auth},
		"no such":  {answer(404, ``), failure.Auth},
		"no token": {answer(200, `{}`), failure.Transient},
		"outage":   {answer(500, ``), failure.Transient},
		"limited":  {answer(429, ``), failure.RateLimited},
		"dropped":  {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, failure.Transient},
		"silent":   {func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }, failure.Transient},
	} {
		pay, patience := serve(t, nil), time.Minute
		if name == "silent" {
			patience = 100 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		auth := &rest.OAuth2{TokenURL: serve(t, test.handler).URL + "?key=hidden", ClientID: "a", ClientSecret: "b"}
		_, err := mustNew(t, rest.Config{URL: pay.URL, OAuth2: auth}).Call(ctx, route.Call{})
		cancel()
		if f := failure.FromError(err); f == nil || !f.NotRun || f.Class != test.want || f.Status != 0 || strings.Contains(f.Message, "hidden") || len(pay.requests()) > 0 {
			t.Errorf("%s: got %#v", name, f)
		}
	}
}
