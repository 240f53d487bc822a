package spans

import (
	"cmp"
	"strings"

	"go.opentelemetry.io/otel/attribute"
)

const scope = "github.com/belay/belay"

// These are from the OpenTelemetry conventions for generative AI, v0.1.0.
const (
	invokeAgent = "invoke_agent"
	chat        = "chat"
	executeTool = "execute_tool"

	operation      attribute.Key = "gen_ai.operation.name"
	agentName      attribute.Key = "gen_ai.agent.name"
	conversationID attribute.Key = "gen_ai.conversation.id"
	compacted      attribute.Key = "gen_ai.conversation.compacted"
	providerName   attribute.Key = "gen_ai.provider.name"
	requestModel   attribute.Key = "gen_ai.request.model"
	requestStream  attribute.Key = "gen_ai.request.stream"
	finishReasons  attribute.Key = "gen_ai.response.finish_reasons"
	inputTokens    attribute.Key = "gen_ai.usage.input_tokens"
	outputTokens   attribute.Key = "gen_ai.usage.output_tokens"
	cacheRead      attribute.Key = "gen_ai.usage.cache_read.input_tokens"
	cacheWrite     attribute.Key = "gen_ai.usage.cache_write.input_tokens"
	reasoning      attribute.Key = "gen_ai.usage.reasoning.output_tokens"
	toolName       attribute.Key = "gen_ai.tool.name"
	toolType       attribute.Key = "gen_ai.tool.type"
	toolCallID     attribute.Key = "gen_ai.tool.call.id"
	serverAddress  attribute.Key = "server.address"
	serverPort     attribute.Key = "server.port"
	errorType      attribute.Key = "error.type"

	instructions    attribute.Key = "gen_ai.system_instructions"
	inputMessages   attribute.Key = "gen_ai.input.messages"
	outputMessages  attribute.Key = "gen_ai.output.messages"
	toolDefinitions attribute.Key = "gen_ai.tool.definitions"
	toolArguments   attribute.Key = "gen_ai.tool.call.arguments"
	toolResult      attribute.Key = "gen_ai.tool.call.result"
)

// These are Belay's own.
const (
	vetAnswer    = "belay.vet_answer"
	attemptEvent = "belay.attempt"

	status         attribute.Key = "belay.status"
	runID          attribute.Key = "belay.run.id"
	runTry         attribute.Key = "belay.run.try"
	runCrashes     attribute.Key = "belay.run.crashes"
	runScope       attribute.Key = "belay.run.scope"
	runUndoing     attribute.Key = "belay.run.undoing"
	runRewoundFrom attribute.Key = "belay.run.rewound_from"
	stepID         attribute.Key = "belay.step.id"
	stepKind       attribute.Key = "belay.step.kind"
	attempts       attribute.Key = "belay.step.attempts"
	handoff        attribute.Key = "belay.step.handoff"
	route          attribute.Key = "belay.route"

	// A run's cost is all that it has come to so far, so it has other names than those that can be summed over spans.
	costSpent       attribute.Key = "belay.cost.spent"
	costRecovery    attribute.Key = "belay.cost.recovery"
	costPartial     attribute.Key = "belay.cost.partial"
	runCostSpent    attribute.Key = "belay.run.cost.spent"
	runCostRecovery attribute.Key = "belay.run.cost.recovery"
	runCostSaved    attribute.Key = "belay.run.cost.saved"
	runCostPartial  attribute.Key = "belay.run.cost.partial"

	attemptNumber attribute.Key = "belay.attempt.number"
	check         attribute.Key = "belay.attempt.check"
	class         attribute.Key = "belay.attempt.class"
	rule          attribute.Key = "belay.attempt.rule"
	delivery      attribute.Key = "belay.attempt.delivery"
	decision      attribute.Key = "belay.attempt.decision"
	durationMS    attribute.Key = "belay.attempt.duration_ms"
	waitMS        attribute.Key = "belay.attempt.wait_ms"
	errorText     attribute.Key = "belay.attempt.error"
)

// providerOf returns the conventions' name for an API at a host.
func providerOf(api, host string) string {
	switch api = strings.TrimSuffix(api, "-responses"); {
	case api == "openai" && strings.HasSuffix(host, ".azure.com"):
		return "azure.ai.openai"
	case api == "gemini" && strings.HasSuffix(host, "aiplatform.googleapis.com"):
		return "gcp.vertex_ai"
	case api == "gemini":
		return "gcp.gemini"
	}
	return cmp.Or(api, "unknown")
}
