name: billing
description: Settles invoices.
instructions: You settle invoices.
store: sqlite:.belay/belay.db
models:
  - &local
    provider: openai
    model: local
    base_url: http://127.0.0.1:1/v1
    headers: {X-Team: billing}
    options: {temperature: 0.2}
    timeout: 1m
    idle_timeout: 20s
    rate: 600/m
    concurrency: 2
  - {provider: anthropic, model: other, base_url: "http://127.0.0.1:1", api_key: none}
interpreter: {<<: *local, model: small}
reflect: step
reflect_models: [*local]
lessons: true
output: {type: object, required: [paid]}
state: {paid: []}
retry: {attempts: 2, base: 10ms, cap: 1s, max_wait: 0}
breaker: {failures: 2, cooldown: 5s}
limits: {turns: 9, corrections: 0, total_corrections: 4, crashes: 2, tries: 3, tokens: 100_000, time: 1d12h}
secrets: [PAY_TOKEN]
output_guardrails:
  - must_not_match: '\d{16}'
    message: Leave card numbers out.
mcpServers:
  pay: {type: streamable-http, url: "http://127.0.0.1:1/mcp", rate: 5, concurrency: 1, autoApprove: [], env: null}
  old: {command: npx, env: {KEY: "${NOT_SET}"}, disabled: true}
handoffs: [auditor]
tools:
  charge:
    description: Charge an invoice.
    parameters: {type: object, properties: {invoice: {type: string}}, required: [invoice]}
    effect: keyed
    timeout: 5s
    retry: {attempts: 6}
    routes:
      - mcp: {server: pay, tool: charge, key_arg: request_id, concurrency: 3}
      - http:
          url: http://127.0.0.1:1/charges
          headers: {Authorization: "Bearer ${PAY_TOKEN}"}
          not_run: [503]
        key_header: X-Request-Id
        args: {rename: {invoice: invoice_id}, set: {currency: EUR}}
      - grpc: {address: "127.0.0.1:1", method: pay.Payments/Charge, plaintext: true}
      - a2a: {url: "http://127.0.0.1:1/a2a", key_arg: request_id}
      - command: [./charge, "{invoice}", "{$key}"]
    check: {http: {method: GET, url: "http://127.0.0.1:1/charges/{invoice}"}}
    found_when: {path: status, equals: paid}
    error_when: [{path: ok, equals: false, class: permanent}]
    settle_after: 0s
    key_ttl: 30d
    on_exhausted: escalate
    on_repeat: never
    once_by: [invoice]
    approve: true
    guardrails: [{argument: invoice, must_match: '^\d+$'}]
    corrections: 1
    required: true
    sequential: true
  rate:
    effect: read
    poll: true
    routes: [{static: {result: "1.07"}}]
  audit:
    routes: [{agent: auditor}]
agents:
  auditor:
    description: Audits invoices.
    limits: {turns: 3}
    handoffs: [billing]
