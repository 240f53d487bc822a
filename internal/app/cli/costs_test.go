package cli

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"
)

func TestCostsAreShownAndLimited(t *testing.T) {
	t.Parallel()
	model := newModel(t, reply{status: http.StatusBadGateway}, reply{text: "done", counted: true})
	f := newFolder(t)
	configure := func(price, limit string) {
		_ = os.Remove(filepath.Join(f.dir, "belay.yaml"))
		f.write("belay.yaml", "retry: {base: 1ms}\nlimits: {cost: "+limit+"}\nmodels:\n  - provider: openai\n    model: m\n    base_url: "+model.url+
			"\n    options: {max_tokens: 50}\n    "+price)
	}
	const price = "price: {input: 0, cached: 0, output: 20000}"
	configure("", "2")
	wantInOrder(t, f.belay(2, "run", "Hi.").err, "belay.yaml:4", "without this model's price")
	configure("price: {input: $1, output: 2}", "0")
	wantInOrder(t, f.belay(2, "run", "Hi.").err, "above zero", "without a currency")

	configure(price, "1.5")
	wantInOrder(t, f.belay(1, "run", "--run-id", "r", "Hi.").err, "Cost: unknown", "could cost up to 1.00", "raise limits.cost")
	configure(price, "2")
	wantInOrder(t, f.belay(0, "resume", "r").err, "Cost: at least 0.10; 1 attempt not fully counted, so at most 1.10")
	wantInOrder(t, f.belay(0, "show", "r").out, "cost    at least 0.10", "cost unknown", "cost 0.10")
	wantInOrder(t, f.belay(0, "stats").out, "MODEL", "cost: at least 0.10", "cost       at least 0.10")
}
