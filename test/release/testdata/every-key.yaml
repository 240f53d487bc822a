# Every configuration key of the release, and every value of those that take one of a few. It is loaded but never run.
x-anchors: &pace {rate: 5/s, concurrency: 2}
name: billing
description: Settles invoices.
instructions: You settle invoices.
store: "memory:"
secrets: [PIN]
state: {paid: []}
breaker: {failures: 3, cooldown: 30s}
retry: {attempts: 4, base: 250ms, cap: 30s, max_wait: 60s}
limits: {turns: 25, corrections: 3, total_corrections: 10, crashes: 3, tries: 5, tokens: 100000, time: 1h}
notify:
  url: ${SERVICE}/hook
  secret: a-secret-for-the-webhook
  format: json
  events: [run.paused, run.failed, breaker.opened, tool.failing]
  interval: 5m
  failure_rate: {threshold: 0.5, window: 5m, min_attempts: 10}
  inspector_url: ${SERVICE}
models:
  - <<: *pace
    provider: openai
    model: scripted
    base_url: ${SERVICE}/v1
    api_key: ${UNSET:-not-a-real-key}
    headers: {X-Team: billing}
    options: {temperature: 0.2}
    timeout: 10m
    idle_timeout: 2m
  - {provider: openai-responses, model: second, base_url: "${SERVICE}/v1"}
reflect: step
reflect_models: [{provider: anthropic, model: critic, base_url: "${SERVICE}"}]
interpreter: {provider: gemini, model: reader, base_url: "${SERVICE}"}
lessons: true
output: {type: object}
input_guardrails: [{must_match: invoice, message: Name an invoice.}]
output_guardrails: [{must_not_match: '\d{16}', tripwire: true}]
handoffs: [refunds]
agents:
  auditor: {description: Audits one invoice., reflect: inline}
  refunds: {description: Handles refunds., reflect: "off"}
mcpServers:
  pay: {<<: *pace, url: "${SERVICE}/mcp", type: http, headers: {X-Team: billing}, trust_annotations: true, includeTools: [charge]}
  local: {command: "${PROGRAM}", args: [version], env: {TEAM: billing}, cwd: ., excludeTools: [erase]}
  second: {serverUrl: "${SERVICE}/second", transport: sse, disabledTools: [erase], disabled: true}
  third: {httpUrl: "${SERVICE}/third", transportType: http, enabled: false}
tools:
  charge:
    description: Charge an invoice.
    parameters: &invoice {type: object, properties: {invoice: {type: string}}, required: [invoice]}
    effect: keyed
    timeout: 30s
    retry: {attempts: 2}
    error_when:
      - {path: code, equals: 1, class: transient}
      - {path: code, equals: 2, class: rate_limited}
      - {path: code, equals: 3, class: quota}
      - {path: code, equals: 4, class: auth}
      - {path: code, equals: 5, class: invalid_request}
      - {path: code, equals: 6, class: context_overflow}
      - {path: code, equals: 7, class: refused}
      - {path: code, equals: 8, class: permanent}
      - {path: code, equals: 9, class: ok}
    on_exhausted: escalate
    check: {http: {method: GET, url: "${SERVICE}/charges/{invoice}"}}
    found_when: {path: paid, equals: true}
    settle_after: 10s
    key_ttl: 7d
    on_repeat: never
    once_by: [invoice]
    approve: true
    guardrails: [{argument: invoice, must_match: '^\d+$', message: Use digits., tripwire: false}]
    corrections: 2
    required: true
    sequential: true
    routes:
      - <<: &service {<<: *pace, args: {rename: {invoice: id}, set: {currency: EUR}}}
        http: {method: POST, url: "${SERVICE}/charges", headers: {X-Team: billing}, key_header: X-Key, not_run: [503]}
      - {http: {url: "${SERVICE}/v2/charges"}, key_arg: request_id}
      - mcp: {<<: *service, server: pay, tool: charge, key_arg: request_id}
      - grpc: {<<: *service, address: "${SERVICE_HOST}", method: pay.Pay/Charge, descriptor_set: pay.binpb, plaintext: true, metadata: {team: billing}, key_header: x-key}
      - a2a: {<<: *service, url: "${SERVICE}/a2a", key_arg: request_id, headers: {X-Team: billing}}
      - command: {<<: *service, command: ["${PROGRAM}", version, "{$key}"], dir: ., env: {TEAM: billing}, not_run: [75]}
  status:
    description: Look at an invoice.
    parameters: *invoice
    effect: read
    poll: true
    on_exhausted: tell
    routes: [{command: ["${PROGRAM}", version]}, {static: {result: unknown}}]
  audit: {routes: [{agent: auditor}]}
  review: {routes: [{agent: {name: auditor}}]}
  refund: {effect: keyed, key_arg: request_id, on_repeat: ask}
  remind: {effect: write, on_repeat: run}
  peek: {read_only_hint: true}
  file: {effect: write, on_repeat: skip}
  archive: {effect: idempotent}
