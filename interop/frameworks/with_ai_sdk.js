// The agent in the Vercel AI SDK. It takes its job as an argument, and prints its answers as JSON.

import { createMCPClient } from "@ai-sdk/mcp";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import * as belay from "belay-client";
import { z } from "zod";

const job = JSON.parse(process.argv[2]);

const fetchAnywhere = globalThis.fetch;
globalThis.fetch = (url, init) =>
  new URL(url).hostname === "127.0.0.1" ? fetchAnywhere(url, init) : Promise.reject(new Error(`${url} is not local`));

function define(name, description, shape, run, effect = "write") {
  const execute = job.tools === "wrapped" ? belay.tool(name, run, { effect }) : run;
  return { [name]: tool({ description, inputSchema: z.object(shape), execute }) };
}

async function postCharge(charge) {
  const request = { method: "POST", body: JSON.stringify(charge), signal: AbortSignal.timeout(job.timeout * 1000) };
  return (await fetch(`http://127.0.0.1:${job.service_port}/charges`, request)).text();
}

// The default API is Responses, with item references in place of the model's earlier answers.
async function ask(system, tools, history) {
  const settings = { model: openai("gpt-5.2"), system, tools, messages: [...history], stopWhen: stepCountIs(10) };
  let failure;
  const result = job.stream
    ? streamText({ ...settings, onError: ({ error }) => (failure = error) })
    : await generateText(settings);
  const text = await result.text;
  if (failure) throw failure;
  history.push(...(await result.response).messages);
  return text;
}

const mcp = job.tools === "MCP" && (await createMCPClient({ transport: { type: "http", url: job.mcp_url } }));
let billing;
if (mcp) {
  const { charge } = await mcp.tools();
  const execute = (input, options) =>
    charge.execute(input, { ...options, abortSignal: AbortSignal.timeout(job.timeout * 1000) });
  billing = { charge: { ...charge, execute } };
} else {
  const shape = { invoice: z.string(), cents: z.int(), currency: z.string().default("EUR") };
  billing = define("charge", "Charge an invoice.", shape, postCharge);
}
if (job.office) {
  const mail = z.object({ to: z.string(), account: z.int(), total: z.number(), urgent: z.boolean().default(false) });
  const send = ({ mail }) => `Mailed ${mail.to} about ${mail.total} on account ${mail.account}.`;
  Object.assign(
    billing,
    define("look_up", "Look an invoice up.", { invoice: z.string() }, ({ invoice }) => `Found ${invoice}.`, "read"),
    define("send_receipt", "Mail a receipt.", { mail }, send),
    define("add_note", "Add a note to the file.", { text: z.string() }, ({ text }) => `Noted: ${text}`),
  );
}

const askBilling = (history) => ask("You settle invoices.", billing, history);
const manager = {
  ask_billing: tool({
    description: "Ask the billing agent.",
    inputSchema: z.object({ input: z.string() }),
    execute: ({ input }) => askBilling([{ role: "user", content: input }]),
  }),
};

const history = [];
const answers = [];
for (const prompt of job.prompts) {
  history.push({ role: "user", content: prompt });
  answers.push(await (job.delegate ? ask("You delegate to billing.", manager, history) : askBilling(history)));
}
console.log(JSON.stringify(answers));
if (mcp) await mcp.close();
