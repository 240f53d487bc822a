package config

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/internal/access"
)

func TestTokensAreSecretsThatOnlyAServerNeeds(t *testing.T) {
	t.Parallel()
	const text = oneModel + `tokens:
  bot: {token: "${BOT}", old_token: "${OLD:-}", role: agent, scope: acme}
  ann@example.com: {token: "${ANN}", role: operator}
`
	const bot, old = "bot-0123456789abcdef", "old-0123456789abcdef"
	build(t, text)
	file := load(t, text, "BOT", bot+"\n", "OLD", old)
	tokens, err := file.Tokens()
	wantInvalid(t, err, "belay.yaml:4", "ANN is not set")
	for _, token := range []string{bot, old} {
		if caller, _ := tokens.Find(token); caller != (access.Caller{Name: "bot", Role: access.Agent, Scope: "acme"}) || !slices.Contains(file.Runtime().Secrets, token) {
			t.Errorf("%s stands for %v, and the secrets are %v", token, caller, file.Runtime().Secrets)
		}
	}
	if tokens, err := load(t, text, "BOT", bot, "ANN", old).Tokens(); err != nil || len(tokens) != 2 {
		t.Errorf("without an old token, got %d tokens and %v", len(tokens), err)
	}
}

func TestMistakesInTokensNameTheFixAndNoToken(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                                      "there is no token",
		"[T]":                                   "expected a mapping",
		"{a: T}":                                "expected a mapping",
		"{a: {token: T}}":                       `"role" is missing`,
		"{a: {role: agent}}":                    `"token" is missing`,
		"{a: {token: T, role: admin}}":          "operator",
		"{a: {token: T, role: }}":               "operator",
		"{a: {token: T, role: agent, scope: }}": "the scope is empty",
		"{a: {token: T, role: agent, scop: b}}": `did you mean "scope"`,
		"{a b: {token: T, role: agent}}":        "rename it",
		"{a: {token: hunter2, role: agent}}":    "fewer than 16",
		"{a: {token: '', role: agent}}":         "fewer than 16",
		"{a: {token: T x, role: agent}}":        "without spaces",
		"{a: {token: T, role: agent}, b: {token: T, role: operator}}": "a has the same token",
	} {
		file := load(t, oneModel+"tokens: "+strings.ReplaceAll(text, "T", "hunter2-0123456789"))
		_, invalid := file.Build()
		_, err := file.Tokens()
		if wantInvalid(t, cmp.Or(invalid, err), "belay.yaml:2", want); strings.Contains(cmp.Or(invalid, err).Error(), "hunter2") {
			t.Errorf("%s: the error shows the token", text)
		}
	}
}
