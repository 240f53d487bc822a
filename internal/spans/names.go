package spans

import "go.opentelemetry.io/otel/attribute"

// These are from the OpenTelemetry conventions for generative AI, v0.1.0.
const (
	operation      attribute.Key = "gen_ai.operation.name"
	agentName      attribute.Key = "gen_ai.agent.name"
	conversationID attribute.Key = "gen_ai.conversation.id"
	toolName       attribute.Key = "gen_ai.tool.name"
)

// These are Belay's own.
const (
	runID    attribute.Key = "belay.run.id"
	stepID   attribute.Key = "belay.step.id"
	route    attribute.Key = "belay.route"
	class    attribute.Key = "belay.class"
	rule     attribute.Key = "belay.rule"
	decision attribute.Key = "belay.decision"
)
