package config

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/notify"
)

const webhook = "https://hooks.example/services/T000/B000/sesame"

func TestNotifyInAGatewaysFile(t *testing.T) {
	file := load(t, `notify:
  url: ${HOOK}
  secret: a long enough secret
  format: slack
  events: [run.paused, tool.failing]
  interval: 5m
  failure_rate: {threshold: 25%, window: 1h, min_attempts: 3}
  inspector_url: https://belay.example
`, "HOOK", webhook+"\n")
	setup, err := file.BuildGateway()
	if err != nil {
		t.Fatal(err)
	}
	same(t, "alerts", setup.Alerts, &notify.Config{
		URL: webhook, Secret: "a long enough secret", Format: notify.Slack, Events: []notify.Event{notify.RunPaused, notify.ToolFailing},
		Interval: 5 * time.Minute, FailureRate: notify.FailureRate{Threshold: 0.25, Window: time.Hour, MinAttempts: 3}, InspectorURL: "https://belay.example",
	})
	for _, secret := range []string{webhook, "/services/T000/B000/sesame", "a long enough secret"} {
		if !slices.Contains(file.Runtime().Secrets, secret) {
			t.Errorf("%q is not masked", secret)
		}
	}
	same(t, "alerts without notify", build(t, oneModel).Alerts, nil)
}

func TestMistakesUnderNotify(t *testing.T) {
	const start = "notify:\n  url: " + webhook + "\n"
	const slack = start + "  format: slack\n"
	for text, want := range map[string]string{
		"notify:\n":                              `:2: notify: "url" is missing`,
		"notify: " + webhook:                     ":2: notify: expected",
		"notify:\n  url: hooks.example/sesame\n": ":3: notify.url: the webhook's URL is not valid",
		start:                                    ":2: notify.secret: there is no secret",
		start + "  secret: whsec_sesame!":        ":4: notify.secret: the secret starts with whsec_",
		start + "  secret: ${UNSET}":             ":4: notify.secret: ",
		start + "  format: slak":                 `:4: notify.format: "slak" is not valid; did you mean "slack"?`,
		slack + "  events: [run_paused]":         `:5: notify.events[0]: "run_paused" is not valid; did you mean "run.paused"?`,
		slack + "  events: []":                   ":5: notify.events: there is no event",
		slack + "  interval: 2d":                 ":5: notify.interval: the interval must be",
		slack + "  intervall: 2m":                `:5: notify: unknown key "intervall"; did you mean "interval"?`,
		slack + "  failure_rate: {threshold: 5}": ":5: notify.failure_rate.threshold: ",
		slack + "  failure_rate: {window: 1ms}":  ":5: notify.failure_rate.window: the window must be",
		slack + "  inspector_url: belay.example": ":5: notify.inspector_url: the inspector's URL",
	} {
		_, err := tryBuild(oneModel + text)
		if wantInvalid(t, err, want); strings.Contains(err.Error(), "sesame") {
			t.Errorf("a secret is in: %v", err)
		}
	}
}
