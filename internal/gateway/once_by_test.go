package gateway_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tidwall/gjson"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/gateway"
	"github.com/belay/belay/journal"
)

func TestOtherRunsWaitForAWrappedWriteWithTheirValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt, _ := belay.New(belay.Config{Store: journal.NewMemory()})
		g, _ := gateway.New(gateway.Config{Runtime: rt, Agent: &belay.Agent{Name: "steps"}})
		defer g.Shutdown()
		post := func(path, body string) gjson.Result {
			reply := httptest.NewRecorder()
			g.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/runs/"+path, strings.NewReader(body)))
			return gjson.Parse(reply.Body.String())
		}
		const claim = `{"tool": "charge", "effect": "write", "arguments": {"invoice": 17}, "occurrence": 1, "policy": {"once_by": ["invoice"]}}`
		post("first/claim", claim)
		replies := make(chan gjson.Result, 3)
		for n := range cap(replies) {
			go func() { replies <- post(fmt.Sprint(n, "/claim"), claim) }()
		}
		synctest.Wait()
		post("first/report", `{"step": "1", "attempt": 1, "result": "rcpt-1"}`)
		for range cap(replies) {
			if reply := <-replies; reply.Get("result").Str != "rcpt-1" {
				t.Errorf("got %s, want the first run's receipt", reply.Raw)
			}
		}
	})
}
