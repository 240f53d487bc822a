# The suite calls tools with no model to ask for them, which the gateway allows only for reads.
mcpServers:
  reference: {command: "${REFERENCE_SERVER}"}
tools:
  test_simple_text: {effect: read}
  test_image_content: {effect: read}
  test_audio_content: {effect: read}
  test_embedded_resource: {effect: read}
  test_multiple_content_types: {effect: read}
  test_tool_with_logging: {effect: read}
  test_tool_with_progress: {effect: read}
  test_error_handling: {effect: read}
  test_sampling: {effect: read}
  test_elicitation: {effect: read}
  test_elicitation_sep1034_defaults: {effect: read}
  test_elicitation_sep1330_enums: {effect: read}
