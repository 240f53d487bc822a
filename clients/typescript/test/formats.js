// A model's answer in each wire format, whole and as events. With no text, it is a call of the tool charge.

const args = { cents: 5 };

function chat({ id, text }) {
  const call = { index: 0, id, type: "function", function: { name: "charge", arguments: JSON.stringify(args) } };
  const message = { role: "assistant", ...(text ? { content: text } : { content: null, tool_calls: [call] }) };
  const finish_reason = text ? "stop" : "tool_calls";
  const shell = (object, choice) => ({
    id: `chat_${id}`,
    object,
    created: 1,
    model: "m",
    choices: [{ index: 0, ...choice }],
  });
  const chunk = (choice) => shell("chat.completion.chunk", choice);
  return {
    whole: shell("chat.completion", { message, finish_reason }),
    events: [chunk({ delta: message }), chunk({ delta: {}, finish_reason }), "[DONE]"],
  };
}

function responses({ id, text }) {
  const part = { type: "output_text", text, annotations: [] };
  const item = text
    ? { type: "message", id: `msg_${id}`, role: "assistant", status: "completed", content: [part] }
    : {
        type: "function_call",
        id: `fc_${id}`,
        call_id: id,
        name: "charge",
        arguments: JSON.stringify(args),
        status: "completed",
      };
  const usage = { input_tokens: 1, output_tokens: 1 };
  const whole = {
    id: `resp_${id}`,
    object: "response",
    created_at: 1,
    model: "m",
    status: "completed",
    output: [item],
    usage,
  };
  const place = { item_id: item.id, output_index: 0, content_index: 0 };
  const deltas = text
    ? [
        { type: "response.content_part.added", ...place, part: { ...part, text: "" } },
        { type: "response.output_text.delta", ...place, delta: text },
      ]
    : [{ type: "response.function_call_arguments.delta", ...place, delta: item.arguments }];
  const events = [
    { type: "response.created", response: { ...whole, status: "in_progress", output: [] } },
    {
      type: "response.output_item.added",
      ...place,
      item: { ...item, ...(text ? { content: [] } : { arguments: "" }) },
    },
    ...deltas,
    { type: "response.output_item.done", ...place, item },
    { type: "response.completed", response: whole },
  ];
  return { whole, events };
}

function messages({ id, text }) {
  const block = text ? { type: "text", text } : { type: "tool_use", id, name: "charge", input: args };
  const delta = text ? { type: "text_delta", text } : { type: "input_json_delta", partial_json: JSON.stringify(args) };
  const stop_reason = text ? "end_turn" : "tool_use";
  const usage = { input_tokens: 1, output_tokens: 1 };
  const whole = {
    id: `msg_${id}`,
    type: "message",
    role: "assistant",
    model: "m",
    content: [block],
    stop_reason,
    usage,
  };
  const events = [
    { type: "message_start", message: { ...whole, content: [], stop_reason: null } },
    { type: "content_block_start", index: 0, content_block: { ...block, ...(text ? { text: "" } : { input: {} }) } },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason }, usage },
    { type: "message_stop" },
  ];
  return { whole, events };
}

function gemini({ text }) {
  const parts = [text ? { text } : { functionCall: { name: "charge", args } }];
  const whole = { candidates: [{ index: 0, content: { role: "model", parts }, finishReason: "STOP" }] };
  return { whole, events: [whole] };
}

export function answer(url, request, response, said) {
  const format = [chat, responses, messages].find(({ name }) => url.includes(`/${name}`)) ?? gemini;
  const { whole, events } = format(said);
  if (!request.stream && !url.includes(":stream")) {
    return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(whole));
  }
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of events) {
    if (event.type) response.write(`event: ${event.type}\n`);
    response.write(`data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);
  }
  response.end();
}
