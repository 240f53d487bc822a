package mcp_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/route/mcp"
)

func TestAnOddToolHidesNoOther(t *testing.T) {
	t.Parallel()
	listed := result(`{"tools":[7,{"name":7},
		{"name":"mistyped","description":{"en":"Look."},"annotations":{"readOnlyHint":"true"}},
		{"name":"tuple","inputSchema":{"type":"object","properties":{"at":{"type":"array","items":[{"type":"number"}]}}}},
		{"name":"usual","annotations":{"readOnlyHint":true}}]}`)
	f := behind(t, mcp.Config{TrustAnnotations: true}, func(w http.ResponseWriter, _ *http.Request, request gjson.Result) bool {
		return request.Get("method").Str == "tools/list" && listed.write(w, request)
	})
	tools := toolsOf(t, f.Server)
	if len(tools) != 3 {
		t.Fatalf("got %v", tools)
	}
	if tools["mistyped"].Effect != belay.Write || tools["usual"].Effect != belay.Read {
		t.Errorf("the effects are %s and %s", tools["mistyped"].Effect, tools["usual"].Effect)
	}
	if err := tools["tuple"].Validate(); err != nil || !strings.Contains(string(tools["tuple"].Parameters), `"prefixItems":[{"type":"number"}]`) {
		t.Errorf("the tuple is %s: %v", tools["tuple"].Parameters, err)
	}
}
