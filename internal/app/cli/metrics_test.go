//go:build unix

package cli

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/belay/belay/internal/testkit/devserver"
)

const scrapeToken = "token-0123456789abcdef"

// wantScrape checks that /metrics is guarded, and that Prometheus reads these samples in it.
func wantScrape(t *testing.T, url string, want ...string) {
	t.Helper()
	bearer := "Authorization: Bearer " + scrapeToken
	wantExactly(t, fetch(t, url+"/healthz", ""), "200 ok\n")
	wantExactly(t, fetch(t, url+"/metrics", "")[:3], "401")
	wantExactly(t, fetch(t, url+"/metrics", "", bearer, "Host: elsewhere.example")[:3], "403")
	wantExactly(t, fetch(t, url+"/metrics", "", bearer, "Origin: https://elsewhere.example")[:3], "403")

	status, body, _ := strings.Cut(fetch(t, url+"/metrics", "", bearer), " ")
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(body))
	if status != "200" || err != nil || families["go_goroutines"] == nil {
		t.Fatal(status, err, body)
	}
	samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, slices.Collect(maps.Values(families))...)
	if err != nil {
		t.Fatal(err)
	}
	for _, sample := range want {
		wantInOrder(t, samples, sample+" @")
	}
	wantAbsent(t, body, scrapeToken)
}

func TestServeIsScraped(t *testing.T) {
	t.Parallel()
	pay := newService(t)
	f := configured(t, newModel(t, charge, reply{status: http.StatusBadGateway}, done), "name: billing\n"+pay.tool("approve: true"))
	f.belay(3, "run", "--run-id", "earlier", "Charge it.")
	f.env = []string{"BELAY_TOKEN=" + scrapeToken}
	url := f.serve().url
	wantInOrder(t, fetch(t, url+"/runs/r/v1/chat/completions", askCharge, "Belay-Token: "+scrapeToken), "200 ", "done")
	wantScrape(t, url, `belay_runs_paused{agent="billing", waiting_for="person"} => 1`, `belay_runs_started_total{agent="billing"} => 1`,
		`belay_steps_total{kind="model", status="succeeded", tool=""} => 1`)
	pay.wantCharges(t, 0)
}

func TestAWorkerIsScraped(t *testing.T) {
	t.Parallel()
	pay, address := newService(t), devserver.ForTest(t).Addr
	f := configured(t, newModel(t, charge, done), pay.tool("")).onFleet(address)
	wantInOrder(t, f.belay(2, "worker", "--listen", ":0").err, "needs a token")
	wantInOrder(t, f.belay(2, "worker", "--allow-host", "belay.internal").err, "--listen")

	f.write("token", scrapeToken)
	worker := f.worker("--listen", "127.0.0.1:0", "--token-file", "token")
	f.belay(0, "run", "Charge it.")
	wantScrape(t, regexp.MustCompile(`Metrics are at (\S+)/metrics`).FindStringSubmatch(worker.err.String())[1],
		`belay_steps_total{kind="tool", status="succeeded", tool="charge"} => 1`)
	pay.wantCharges(t, 1)
	worker.sent(syscall.SIGTERM).exits(0)

	f = configured(t, newModel(t, done), namedTokens+`  vic: {token: "${VIC}", role: viewer}`).onFleet(address)
	wantInOrder(t, f.belay(2, "worker", "--listen", "127.0.0.1:0").err, "VIC is not set")
	f.env = append(f.env, "BOT="+botToken, "VIC="+scrapeToken)
	url := regexp.MustCompile(`Metrics are at (\S+)/metrics`).FindStringSubmatch(f.worker("--listen", "127.0.0.1:0").err.String())[1]
	wantScrape(t, url)
	wantInOrder(t, fetch(t, url+"/metrics", "", "Belay-Token: "+botToken), "403", "role viewer or operator")
}
