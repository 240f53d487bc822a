package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/engine"
	"github.com/belay/belay/route"
)

// This file reads and tells a run's scope, which is a tenant's, and its metadata.

const (
	scopeHeader    = "Belay-Scope"
	metadataHeader = "Belay-Metadata"
)

// callerOf returns who has sent a request.
func (g *Gateway) callerOf(r *http.Request) access.Caller {
	if caller := access.From(r.Context()); caller.Name != "" {
		return caller
	}
	return g.Caller
}

// under returns a tenancy as it is for a caller, whose scope overrides any other.
func under(caller access.Caller, t engine.Tenancy) engine.Tenancy {
	t.Caller, t.Scope, t.Binding = caller, cmp.Or(caller.Scope, t.Scope), t.Binding || caller.Scope != ""
	return t
}

// tenancyOf returns what a request's token and headers say about whose run it is for.
func (g *Gateway) tenancyOf(r *http.Request) (t engine.Tenancy, err error) {
	t, header := engine.Tenancy{Scope: g.Scope, Metadata: g.Metadata}, r.Header
	scope, metadata := header.Get(scopeHeader), header.Get(metadataHeader)
	if len(header[scopeHeader]) > 1 || len(header[metadataHeader]) > 1 {
		return t, fmt.Errorf("send the headers %s and %s only once", scopeHeader, metadataHeader)
	}
	if t.Binding = scope != ""; t.Binding {
		if t.Scope, err = url.PathUnescape(scope); err != nil {
			return t, fmt.Errorf("the header %s must be percent-encoded: %w", scopeHeader, err)
		}
	}
	if metadata != "" {
		pairs, err := url.ParseQuery(metadata)
		if err != nil {
			return t, fmt.Errorf("the header %s must be like a URL's query, as in user=ann&plan=pro: %w", metadataHeader, err)
		}
		t.Metadata = map[string]string{}
		for key, values := range pairs {
			t.Metadata[key] = values[len(values)-1]
		}
	}
	return under(g.callerOf(r), t), engine.ValidateScope(t.Scope, t.Metadata)
}

// starting marks a request that begins a start or an undoing, and so must be of its run's own scope.
func starting(ctx context.Context) context.Context {
	t, _ := engine.TenancyOf(ctx)
	t.Binding = true
	return engine.WithTenancy(ctx, t)
}

// tenancy tells a client what its run was begun with.
type tenancy struct {
	Scope    string            `json:"scope,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

func tenancyOf(run route.RunInfo) tenancy { return tenancy{run.Scope, run.Metadata} }
