# Reads and edits files through the reference MCP filesystem server. It needs Node.js.
#
#   FILES_DIR=$PWD belay run -f examples/files/belay.yaml "Fix the typos in notes.txt."
name: files
instructions: You read and edit the user's files. Read a file before you change it.

models:
  - provider: openai-auto
    model: ${BELAY_MODEL:-gpt-6.2-sol}
    base_url: ${BELAY_BASE_URL:-https://api.openai.com/v1}

# The same block as in any MCP client. The server's annotations say which tools only read.
mcpServers:
  files:
    command: npx
    args: [-y, "@modelcontextprotocol/server-filesystem", "${FILES_DIR}"]

# An entry without routes sets the policy of the server's tool of that name.
tools:
  write_file: {approve: true}     # it overwrites, so a person sees each call first
  move_file: {approve: true}
