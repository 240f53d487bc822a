// Uses the package's types as a program would. It is compiled, and not run.

import Anthropic from "@anthropic-ai/sdk";
import { tool } from "ai";
import * as belay from "belay-client";
import OpenAI from "openai";
import { z } from "zod";

const shared: belay.Options = { effect: "read" };
const inputSchema = z.object({ invoice: z.string() });
tool({ inputSchema, execute: belay.tool("look_up", (input) => input.invoice.length, shared) });

// A fallback, a check or a test for approval may take fewer parameters than the function.
const charge = belay.step("charge", (input: { cents: number }, unit: string) => `${input.cents} ${unit}`, {
  fallback: [(input) => String(input.cents), () => Promise.resolve("later")],
  approve: (input) => input.cents > 100,
  check: () => null,
});
(await belay.run("invoice-17", (run) => charge({ cents: 5 }, run.id))) satisfies string;

// @ts-expect-error A fallback must return what the function does.
belay.step("count", () => 1, { fallback: () => "one" });

new OpenAI({ fetch: belay.fetch });
new Anthropic({ fetch: belay.fetch });

// An undo gets the result, and then the arguments.
belay.step("book", async (input: { seats: number }) => Promise.resolve({ id: String(input.seats) }), {
  undo: (booking, input) => booking.id.repeat(input.seats),
});
(await belay.waitForSignal<{ cents: number }>("paid")).cents satisfies number;
