# An agent for Belay. "belay doctor" checks this file, and "belay run PROMPT" runs it.
name: assistant
instructions: You are a helpful assistant. Be brief.

# Every step is journaled here, so that a run survives a crash. Keep it out of version control.
store: sqlite:.belay/belay.db

# Models, in order of preference. If one fails, the next takes over in mid-run.
models:
  # For OpenAI, export OPENAI_API_KEY. For Ollama, vLLM or llama.cpp, set the address:
  #   export BELAY_BASE_URL=http://localhost:11434/v1 BELAY_MODEL=qwen3
  - provider: openai-auto           # Responses at OpenAI, and Chat Completions anywhere else
    model: ${BELAY_MODEL:-gpt-6.2-sol}
    base_url: ${BELAY_BASE_URL:-https://api.openai.com/v1}
  # - provider: anthropic           # or gemini, openai, openai-responses
  #   model: claude-sonnet-5-6
  #   api_key: ${ANTHROPIC_API_KEY}

# Paste the mcpServers block of any MCP client. The model is offered each server's tools.
# mcpServers:
#   files:
#     command: npx
#     args: [-y, "@modelcontextprotocol/server-filesystem", .]

# tools:
#   write_file:                     # no routes: the policy of the MCP tool of this name
#     approve: true                 # pause for a person before each call
#   charge_card:
#     description: Charge an invoice.
#     parameters: {type: object, properties: {invoice: {type: string}}, required: [invoice]}
#     effect: write                 # never sent twice; or read, idempotent, keyed
#     routes:                       # in order of preference
#       - http:
#           method: POST
#           url: https://pay.example/charges
#           headers: {Authorization: "Bearer ${PAY_TOKEN}"}
#     check:                        # finds out whether a charge with a lost reply went through
#       http: {method: GET, url: "https://pay.example/charges/{invoice}"}

# Tell a webhook when a run needs a person or fails, or a service is down.
# notify:
#   url: ${BELAY_WEBHOOK_URL}
#   secret: ${BELAY_WEBHOOK_SECRET} # signs each message; for Slack, write format: slack instead

# These are the defaults.
# retry: {attempts: 4, base: 250ms, cap: 30s, max_wait: 60s}
# limits: {turns: 25, corrections: 3, total_corrections: 10, crashes: 3, tries: 5}
