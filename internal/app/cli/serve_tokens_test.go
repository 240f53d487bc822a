//go:build unix

package cli

import "testing"

const (
	botToken, annToken = "bot-0123456789abcdef", "ann-0123456789abcdef"
	namedTokens        = `tokens:
  bot: {token: "${BOT}", role: agent, scope: acme}
  ann: {token: "${ANN}", role: operator}
`
)

func TestNoToolOrModelIsGivenAToken(t *testing.T) {
	t.Parallel()
	model := newModel(t, charge, done)
	f := configured(t, model, namedTokens+`tools: {charge: {routes: [{command: [sh, -c, 'echo "had:$BOT$ANN$COPY$BELAY_TOKEN:$OTHER"']}]}}`)
	f.env = []string{"BOT=" + botToken, "COPY=" + botToken, "OTHER=kept", "BELAY_TOKEN=single-0123456789"}
	wantInOrder(t, f.belay(2, "serve", "--listen", "127.0.0.1:0").err, "tokens.ann.token", "ANN is not set")

	f.env = append(f.env, "ANN="+annToken)
	s, ann := f.serve(), "Belay-Token: "+annToken
	wantInOrder(t, fetch(t, s.url+"/api/runs", `{"run_id": "r", "prompt": "Charge it with `+botToken+`."}`, ann), "202")
	wantInOrder(t, fetch(t, s.url+"/api/runs/r/events", "", ann), "had::kept", "event: end")
	wantAbsent(t, model.lastRequest(), botToken)
	wantInOrder(t, fetch(t, s.url+"/api/me", "", "Belay-Token: single-0123456789"), `{"role":"operator"}`)
	wantInOrder(t, fetch(t, s.url+"/api/me", ""), "401")

	// The gateway's key at the provider is every run's.
	bot := "Authorization: Bearer " + botToken
	wantInOrder(t, fetch(t, s.url+"/runs/g/v1/files", "", bot), "403", "a key of your own")
	wantInOrder(t, fetch(t, s.url+"/runs/g/v1/models", "", bot), "200")
}

func TestExecWorksBesideServeWithOnlyAnAgentsToken(t *testing.T) {
	t.Parallel()
	f := configured(t, newModel(t, done), namedTokens)
	f.env = []string{"BOT=" + botToken, "ANN=" + annToken}
	s := f.serve()
	const show = `echo "had:$BOT:$ANN:$BELAY_TOKEN."`
	wantInOrder(t, f.belay(0, "exec", "--run-id", "local", "--scope", "acme", "--", "sh", "-c", show).out, "had:"+botToken+"::.")
	wantInOrder(t, fetch(t, s.url+"/runs/local/v1/chat/completions", askCharge, "Belay-Token: "+botToken), "400", "was not begun with")

	f.env = []string{"BOT=" + botToken, "BELAY_TOKEN=" + botToken}
	wantInOrder(t, f.belay(0, "exec", "--run-id", "own", "--", "sh", "-c", show).out, "had:"+botToken+"::"+botToken)
	wantInOrder(t, fetch(t, s.url+"/api/runs/own", "", "Belay-Token: "+annToken), `"scope":"acme"`)
	wantInOrder(t, fetch(t, s.url+"/runs/own/v1/chat/completions", askCharge, "Belay-Token: "+botToken), "200")
}

// Without models, a token in place of the client's key would leave its provider with no key at all.
func TestServeWithoutModelsAsksForTheTokenBesideTheKey(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.write("belay.yaml", namedTokens)
	f.env = []string{"BOT=" + botToken, "ANN=" + annToken}
	f.serve().err.await(t, "in the header Belay-Token, beside their own API key")
}
