# The scripted model calls the tool that the prompt names. The service fails every call of a tool.
name: billing
state: {paid: []}
retry: {attempts: 2, base: 20ms}
models:
  - {provider: openai, model: scripted, base_url: "${SERVICE}/v1"}
  - {provider: openai-responses, model: scripted, base_url: "${SERVICE}/v1"}
  - {provider: anthropic, model: scripted, base_url: "${SERVICE}"}
tools:
  look: {description: Look., parameters: {type: object}, effect: read, routes: [{http: {url: "${SERVICE}/look"}}, {static: {result: unpaid}}]}
  search: {description: Search., parameters: {type: object}, effect: read, routes: [{http: {url: "${SERVICE}/search"}}]}
  charge: {description: Charge., parameters: {type: object}, routes: [{http: {url: "${SERVICE}/charge"}}]}
  refund: {description: Refund., parameters: {type: object}, effect: read, approve: true, routes: [{static: {result: done}}]}
