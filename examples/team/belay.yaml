# A support desk of three agents in one durable run. It needs only a model.
#
#   belay run -f examples/team/belay.yaml "I was billed 49 + 12.50 = 71.50. Is that right?"
name: desk
instructions: >
  You answer billing questions. Have the auditor check any sums.
  Hand requests for a refund over to refunds.

models:                           # inner agents inherit these
  - provider: openai-auto
    model: ${BELAY_MODEL:-gpt-6.2-sol}
    base_url: ${BELAY_BASE_URL:-https://api.openai.com/v1}

input_guardrails:                 # a prompt that fails one never reaches the model
  - {must_not_match: '\d{16}', message: Do not send card numbers.}

output: &reply                    # an answer that does not fit goes back to the model
  type: object
  properties:
    reply: {type: string}
    needs_follow_up: {type: boolean}
  required: [reply, needs_follow_up]
  additionalProperties: false

tools:
  audit: {routes: [{agent: auditor}]}   # an agent as a tool: it reports back to the desk
handoffs: [refunds]                     # a handoff: that agent gives the final answer

agents:
  auditor:
    description: Checks the sums of an invoice.
    instructions: Check the arithmetic that you are given, and state the right total.
  refunds:
    description: Handles requests for a refund.
    instructions: Say that the request will be reviewed, and mark it for follow-up.
    output: *reply
    output_guardrails:
      - {must_not_match: '(?i)guarantee', message: Promise nothing.}
