// One agent for each SDK. Each takes its model's address, constructs its client at once, and returns the function that
// runs it with a charge tool.

import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import { generateText, jsonSchema, stepCountIs, streamText } from "ai";
import OpenAI from "openai";

globalThis.AI_SDK_LOG_WARNINGS = false;

const apiKey = "sk-scripted-0123456789";
const prompt = "Charge five cents.";
const schema = { type: "object", properties: { cents: { type: "integer" } }, required: ["cents"] };

export function openaiChat(url, options) {
  const { completions } = new OpenAI({ apiKey, baseURL: `${url}/v1`, maxRetries: 0, ...options }).chat;
  return async (charge, stream = false) => {
    const tool = { name: "charge", parameters: schema, parse: JSON.parse, function: (input) => charge(input) };
    const messages = [{ role: "user", content: prompt }];
    return completions
      .runTools({ model: "m", stream, messages, tools: [{ type: "function", function: tool }] })
      .finalContent();
  };
}

function openaiResponses(url) {
  const { responses } = new OpenAI({ apiKey, baseURL: `${url}/v1`, maxRetries: 0 });
  return async (charge, stream) => {
    const input = [{ role: "user", content: prompt }];
    for (;;) {
      const request = { model: "m", input, tools: [{ type: "function", name: "charge", parameters: schema }] };
      const [item] = (await (stream ? responses.stream(request).finalResponse() : responses.create(request))).output;
      if (item.type === "message") return item.content[0].text;
      const { type, call_id, name, arguments: json } = item;
      const output = await charge(JSON.parse(json));
      input.push({ type, call_id, name, arguments: json }, { type: "function_call_output", call_id, output });
    }
  };
}

function anthropic(url) {
  const { messages } = new Anthropic({ apiKey, baseURL: url, maxRetries: 0 }).beta;
  return async (charge, stream) => {
    const tools = [{ name: "charge", input_schema: schema, parse: (input) => input, run: charge }];
    const request = { model: "m", max_tokens: 100, stream, messages: [{ role: "user", content: prompt }], tools };
    return (await messages.toolRunner(request).runUntilDone()).content[0].text;
  };
}

function google(url) {
  const { chats } = new GoogleGenAI({ apiKey, httpOptions: { baseUrl: url } });
  return async (charge, stream) => {
    const tools = [{ functionDeclarations: [{ name: "charge", parametersJsonSchema: schema }] }];
    const chat = chats.create({ model: "m", config: { tools } });
    for (let message = prompt; ;) {
      const parts = [];
      const chunks = stream ? await chat.sendMessageStream({ message }) : [await chat.sendMessage({ message })];
      for await (const chunk of chunks) parts.push(...(chunk.candidates?.[0].content?.parts ?? []));
      const call = parts.find((part) => part.functionCall)?.functionCall;
      if (!call) return parts.map((part) => part.text).join("");
      message = { functionResponse: { id: call.id, name: call.name, response: { output: await charge(call.args) } } };
    }
  };
}

const vercel = (create, version) => (url) => {
  const model = create({ apiKey, baseURL: `${url}/${version}` })("m");
  return async (execute, stream) => {
    const tools = { charge: { inputSchema: jsonSchema(schema), execute } };
    const request = { model, prompt, tools, stopWhen: stepCountIs(5), maxRetries: 0, maxOutputTokens: 100 };
    return stream ? streamText(request).text : (await generateText(request)).text;
  };
};

export const agents = {
  "openai, Chat Completions": openaiChat,
  "openai, Responses": openaiResponses,
  "@anthropic-ai/sdk": anthropic,
  "@google/genai": google,
  "ai with OpenAI": vercel(createOpenAI, "v1"),
  "ai with Anthropic": vercel(createAnthropic, "v1"),
  "ai with Google": vercel(createGoogleGenerativeAI, "v1beta"),
};
