name: editor
instructions: >-
  You edit files by calling functions. Make exactly one call in each answer, and wait for its result.
  When the edit is made, say so in one sentence.
models:
  - provider: openai
    model: ${REAL_MODEL}
    base_url: ${RELAY_URL}
    api_key: ${REAL_API_KEY:-}
    options: OPTIONS
    idle_timeout: 10m # a busy CPU can take minutes over a prompt
mcpServers:
  files:
    # The reference server, between a tap that logs its requests and a filter that can lose a reply.
    command: sh
    args: [-c, 'tee -a requests.jsonl | "$0" files | grep --line-buffered -vF "$1"', "${MCP_SERVER}", "${LOSE_REPLY_WITH}"]
    includeTools: [read_text_file, edit_file]
tools:
  edit_file: {must_call: true} # a small model may announce the edit without making it
limits: {turns: 8}
