package mcp_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/belay/belay/failure"
	"github.com/belay/belay/internal/httpx"
	"github.com/belay/belay/model"
	"github.com/belay/belay/route"
	"github.com/belay/belay/route/mcp"
)

// behind puts a real server behind front, which reports whether it has answered.
func behind(t *testing.T, config mcp.Config, front func(http.ResponseWriter, *http.Request, gjson.Result) bool) *fixture {
	t.Helper()
	f := &fixture{calls: ledger(filepath.Join(t.TempDir(), "ledger"))}
	server := newPayments(f.calls)
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil)
	config.URL = serve(t, func() http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			if !front(w, r, gjson.ParseBytes(body)) {
				handler.ServeHTTP(w, r)
			}
		})
	}).url
	f.Server = connect(t, config)
	return f
}

// answer is a response, in which $ID stands for the request's id.
type answer struct {
	status     int
	kind, body string
}

func result(body string) answer {
	return answer{200, "application/json", `{"jsonrpc":"2.0","id":$ID,"result":` + body + `}`}
}

func (a answer) write(w http.ResponseWriter, request gjson.Result) bool {
	if a.status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", a.kind)
	if a.status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "7")
	}
	w.WriteHeader(a.status)
	_, _ = io.WriteString(w, strings.ReplaceAll(a.body, "$ID", request.Get("id").Raw))
	return true
}

// answering returns a server whose tool "charge" always gives one answer.
func answering(t *testing.T, a answer) (*fixture, *atomic.Int32) {
	t.Helper()
	var charges atomic.Int32
	return behind(t, mcp.Config{}, func(w http.ResponseWriter, _ *http.Request, request gjson.Result) bool {
		return request.Get("params.name").Str == "charge" && charges.Add(1) > 0 && a.write(w, request)
	}), &charges
}

func TestAFailedPostIsClassifiedAndHarmsNoOtherCall(t *testing.T) {
	t.Parallel()
	const plain, events = "text/plain", "text/event-stream"
	huge := result(`"` + strings.Repeat("x", httpx.MaxBody) + `"`)
	for name, test := range map[string]struct {
		answer answer
		class  failure.Class
		notRun bool
	}{
		"500":             {answer{500, plain, "boom"}, failure.Transient, unknown},
		"429":             {answer{429, plain, "slow down"}, failure.RateLimited, notRun},
		"401":             {answer{401, plain, "who?"}, failure.Auth, notRun},
		"405":             {answer{405, plain, ""}, failure.Transient, notRun},
		"dropped":         {answer{}, failure.Transient, unknown},
		"accepted":        {answer{202, plain, ""}, failure.Transient, unknown},
		"cut JSON":        {answer{200, "application/json", `{"jsonrpc":"2.0","id":$ID,"res`}, failure.Transient, unknown},
		"another id":      {answer{200, "application/json", `{"jsonrpc":"2.0","id":999,"result":{}}`}, failure.Transient, unknown},
		"null":            {result("null"), failure.Transient, unknown},
		"cut stream":      {answer{200, events, ": hello\n\n"}, failure.Transient, unknown},
		"resumable":       {answer{200, events, "id: 1\nretry: 1\ndata:\n\n"}, failure.Transient, unknown},
		"garbled stream":  {answer{200, events, "data: {\n\n"}, failure.Transient, unknown},
		"huge":            {huge, failure.Permanent, unknown},
		"huge stream":     {answer{200, events, "data: " + strings.Repeat("x", httpx.MaxBody+1<<16)}, failure.Permanent, unknown},
		"sampling":        {result(`{"resultType":"input_required","requestState":"half","inputRequests":{"a":{"method":"sampling/createMessage"}}}`), failure.Permanent, unknown},
		"invalid params":  {answer{200, "application/json", `{"jsonrpc":"2.0","id":$ID,"error":{"code":-32602,"message":"no z"}}`}, failure.InvalidRequest, notRun},
		"handler's error": {answer{200, "application/json", `{"jsonrpc":"2.0","id":$ID,"error":{"code":0,"message":"oops"}}`}, failure.Permanent, unknown},
		"internal error":  {answer{200, "application/json", `{"jsonrpc":"2.0","id":$ID,"error":{"code":-32603,"message":"oops"}}`}, failure.Transient, unknown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, charges := answering(t, test.answer)
			held := begin(t.Context(), f.Route("hold"))
			f.calls.await(t, "hold")
			failed := wantFailure(t, <-begin(t.Context(), f.Route("charge")), test.class, test.notRun)
			if test.class == failure.RateLimited && (failed.RetryAfter != 7*time.Second || failed.Status != 429 || !strings.Contains(failed.Message, "slow down")) {
				t.Errorf("the status, wait or body is missing from %+v", failed)
			}
			f.calls.note("release")
			if err := <-held; err != nil || charges.Load() != 1 {
				t.Errorf("%d charges; the other call: %v", charges.Load(), err)
			}
		})
	}
}

func TestAMissingEndpointIsNotAMissingRecord(t *testing.T) {
	t.Parallel()
	gone := answer{404, "text/plain", "not found"}
	always := behind(t, mcp.Config{}, func(w http.ResponseWriter, _ *http.Request, request gjson.Result) bool {
		return gone.write(w, request)
	})
	onCalls, _ := answering(t, gone)
	for _, f := range []*fixture{always, onCalls} {
		if failed := wantFailure(t, <-begin(t.Context(), f.Route("charge")), failure.Transient, notRun, "404"); failed.Status == 404 {
			t.Error("a check would take the status for an answer")
		}
	}
}

func TestAServerThatIsDownIsAFailedRoute(t *testing.T) {
	t.Parallel()
	down := httptest.NewServer(nil)
	down.Close()
	for _, sse := range []bool{false, true} {
		server := connect(t, mcp.Config{URL: down.URL + "?q=private", SSE: sse})
		failed := wantFailure(t, <-begin(t.Context(), server.Route("charge")), failure.Transient, notRun, `"pay"`)
		if strings.Contains(failed.Message, "private") {
			t.Errorf("the query shows in %q", failed.Message)
		}
		wantFailure(t, server.Ping(t.Context()), failure.Transient, notRun)
	}
}

func TestHeadersAndARedirectWithinTheOrigin(t *testing.T) {
	t.Parallel()
	front := func(w http.ResponseWriter, r *http.Request, _ gjson.Result) bool {
		switch {
		case r.Header.Get("Authorization") != "Bearer right":
			http.Error(w, "bad token", http.StatusUnauthorized)
		case r.URL.Path == "/mcp":
			http.Redirect(w, r, "/mcp/", http.StatusTemporaryRedirect)
		default:
			return false
		}
		return true
	}
	f := behind(t, mcp.Config{Headers: map[string]string{"Authorization": "Bearer right"}, TrustAnnotations: true}, front)
	if effect := toolsOf(t, f)["set"].Effect; effect != "idempotent" {
		t.Errorf("effect = %s", effect)
	}
	wantFailure(t, <-begin(t.Context(), behind(t, mcp.Config{}, front).Route("charge")), failure.Auth, notRun, "bad token")
}

func TestCredentialsStayAtTheirHost(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was reached") }))
	defer other.Close()
	for _, sse := range []bool{false, true} {
		f := behind(t, mcp.Config{SSE: sse}, func(w http.ResponseWriter, r *http.Request, request gjson.Result) bool {
			if !sse {
				http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
				return true
			}
			answer{200, "text/event-stream", "event: endpoint\ndata: " + other.URL + "\n\n"}.write(w, request)
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return true
		})
		wantFailure(t, f.Ping(t.Context()), failure.Transient, notRun)
	}
}

func TestContentBecomesTextAndMedia(t *testing.T) {
	t.Parallel()
	f, _ := answering(t, result(`{"structuredContent":{"ok":false},"content":[
		{"type":"text","text":"receipt"},
		{"type":"image","mimeType":"image/png","data":"cG5n"},
		{"type":"resource","resource":{"uri":"file:///a","text":"notes"}},
		{"type":"resource","resource":{"uri":"file:///b","mimeType":"application/pdf","blob":"cGRm"}},
		{"type":"hologram","size":12345678901234567890}]}`))
	got, err := f.Route("charge").Call(t.Context(), route.Call{})
	want := route.Result{
		Text:  "receipt\nnotes\n" + `{"type":"hologram","size":12345678901234567890}`,
		Media: []model.Media{{Type: "image/png", Data: []byte("png")}, {Type: "application/pdf", Data: []byte("pdf")}},
	}
	if diff := cmp.Diff(want, route.Result{Text: got.Text, Media: got.Media}); diff != "" || err != nil {
		t.Error(err, diff)
	}
	_, err = f.Route("charge").Call(t.Context(), route.Call{Rules: []failure.Rule{{
		Class: failure.Quota, When: func(r failure.Response) bool { return gjson.GetBytes(r.Body, "ok").Raw == "false" },
	}}})
	wantFailure(t, err, failure.Quota, notRun)
}

func TestABlobIsTextUnlessItIsBinaryOrSaysSo(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		mediaType, data string
		text            bool
	}{
		{"text/csv", "a,b", true},
		{"application/json; charset=utf-8", "{}", true},
		{"application/x-pem-file", "key", true},
		{"application/octet-stream", "notes", true},
		{"image/svg+xml", "<svg/>", true},
		{"", "notes", true},
		{"text/plain", "\x00\xff", false},
		{"Application/PDF; version=2", "pdf", false},
		{"application/zip", "zip", false},
		{"image/png", "png", false},
	} {
		blob, _ := json.Marshal([]byte(c.data))
		f, _ := answering(t, result(fmt.Sprintf(`{"content":[{"type":"resource","resource":{"uri":"file:///a","mimeType":%q,"blob":%s}}]}`, c.mediaType, blob)))
		want := route.Result{Media: []model.Media{{Type: c.mediaType, Data: []byte(c.data)}}}
		if c.text {
			want = route.Result{Text: c.data}
		}
		got, err := f.Route("charge").Call(t.Context(), route.Call{})
		if diff := cmp.Diff(want, route.Result{Text: got.Text, Media: got.Media}); diff != "" || err != nil {
			t.Error(c.mediaType, err, diff)
		}
	}
}

// listing returns a server whose pages of tools come from page. The cursor is
// given as JSON, and is empty if absent.
func listing(t *testing.T, page func(cursor string) (names []string, next any)) *fixture {
	t.Helper()
	return behind(t, mcp.Config{}, func(w http.ResponseWriter, _ *http.Request, request gjson.Result) bool {
		switch request.Get("method").Str {
		case "tools/call":
			return result(`{"structuredContent":`+request.Get("params.name").Raw+`}`).write(w, request)
		case "tools/list":
			names, next := page(request.Get("params.cursor").Raw)
			var tools []map[string]string
			for _, name := range names {
				tools = append(tools, map[string]string{"name": name})
			}
			body, _ := json.Marshal(map[string]any{"tools": tools, "nextCursor": next})
			return result(string(body)).write(w, request)
		}
		return false
	})
}

func TestPaging(t *testing.T) {
	t.Parallel()
	for name, pages := range map[string]map[string][2]any{
		"an empty cursor that leads on":  {``: {"a", ""}, `""`: {"b", nil}},
		"an empty cursor that means end": {``: {"a", "2"}, `"2"`: {"b", ""}, `""`: {"a", "2"}},
		"a cursor that repeats":          {``: {"a", "2"}, `"2"`: {"b", "2"}},
		"a page with nothing on it":      {``: {"a", "2"}, `"2"`: {"", "3"}, `"3"`: {"b", nil}},
	} {
		f := listing(t, func(cursor string) ([]string, any) { return []string{fmt.Sprint(pages[cursor][0])}, pages[cursor][1] })
		if got := slices.Sorted(maps.Keys(toolsOf(t, f))); !slices.Equal(got, []string{"a", "b"}) {
			t.Errorf("%s: tools = %v", name, got)
		}
	}

	var count atomic.Int32
	endless := listing(t, func(string) (names []string, next any) {
		for range 2000 {
			names = append(names, fmt.Sprint(count.Add(1)))
		}
		return names, names[0]
	})
	wantFailure(t, endless.Ping(t.Context()), failure.Permanent, notRun, "10000 tools")
}

func TestNamesSuitProvidersAndStayDistinct(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("n", 70)
	names := []string{"a.b", "a/b", "a_b", "größe", long + "1", long + "2"}
	f := listing(t, func(string) ([]string, any) { return names, nil })
	tools := toolsOf(t, f)
	var called []string
	for alias := range tools {
		if len(alias) > 64 || strings.Trim(alias, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
			t.Errorf("a provider would refuse %q", alias)
		}
		called = append(called, strings.Trim(succeed(t, f, alias), `"`))
	}
	if slices.Sort(called); !slices.Equal(called, names) || succeed(t, f, "a_b") != `"a_b"` {
		t.Errorf("the server was asked for %v", called)
	}
}
