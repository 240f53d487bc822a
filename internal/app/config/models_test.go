package config

import (
	"testing"
	"time"

	"github.com/belay/belay/model"
)

func TestOpenAIAutoGoesByTheAddress(t *testing.T) {
	t.Parallel()
	for address, want := range map[string]string{
		"":                             "openai-responses",
		"https://api.openai.com/v1":    "openai-responses",
		"https://eu.api.openai.com/v1": "openai-responses",
		"http://localhost:11434/v1":    "openai",
	} {
		setup := build(t, "models: [{provider: openai-auto, model: m, api_key: k, base_url: '"+address+"'}]")
		same(t, address, setup.Agent().Models[0].Info().Provider, want)
	}
}

func TestAGatewayWithNoModelsTakesTimeLimits(t *testing.T) {
	t.Parallel()
	setup, _, _ := forGateway(t, "client_models: {timeout: 30m, idle_timeout: 20m}\ntools: {look: {effect: read}}\n")
	same(t, "limits", setup.ClientLimits, model.Limits{Timeout: 30 * time.Minute, IdleTimeout: 20 * time.Minute})
}
