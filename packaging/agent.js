// An agent with its model's address in the code. The scope is all that Belay adds to it.

import * as belay from "belay-client";
import OpenAI from "openai";

const url = process.argv[2];
const client = new OpenAI({ apiKey: "scripted", baseURL: `${url}/v1` });
const charge = {
  name: "charge",
  parameters: { type: "object", properties: { cents: { type: "integer" } } },
  function: async (body) => (await fetch(`${url}/charge`, { method: "POST", body })).text(),
};
const request = {
  model: "m",
  messages: [{ role: "user", content: "Charge five cents." }],
  tools: [{ type: "function", function: charge }],
};
console.log(await belay.run("invoice-17", () => client.chat.completions.runTools(request).finalContent()));
