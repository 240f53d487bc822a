/** Wraps functions, and takes each call through its claims and reports. */
import { type Options, type StepOptions } from "./options.js";
/**
 * Protects a tool's function, which runs when the model asks for it.
 *
 * @param name The name that the model calls.
 * @param fn Takes the model's arguments as one object, and then whatever the framework adds.
 */
export declare function tool<Args extends unknown[], Result>(name: string, fn: (...args: Args) => Result, options?: NoInfer<Options<Args, Result>>): (...args: Args) => Promise<Awaited<Result>>;
/**
 * Makes a function of your own durable. A call is known by `name`, by its arguments, and by how often this start has
 * made it. A later start of the run gets the recorded value.
 */
export declare function step<Args extends unknown[], Result>(name: string, fn: (...args: Args) => Result, options?: NoInfer<StepOptions<Args, Result>>): (...args: Args) => Promise<Awaited<Result>>;
