/** What a call is known by: its arguments, and for a step how often the start has made it. */
type Arguments = Record<string, unknown>;
/** The objects that scopes give to their functions. Each start has other addresses, so only the id counts. */
export declare const runViews: WeakSet<object>;
/** Returns a copy of the model's arguments, since the function may change its own between attempts. */
export declare function toolArguments([input]: unknown[], ignore: string[]): unknown;
/** Finds the model's id for a call where the AI SDK, OpenAI Agents and LangChain put it. */
export declare function callId([, ...contexts]: unknown[]): string | undefined;
/**
 * Returns a step's arguments as one object with sorted keys. The members of a first argument that is a plain object go
 * by their names, and all other arguments by their positions.
 */
export declare function stepArguments(step: string, given: unknown[], ignore: string[]): Arguments;
/** One call among the equal steps of a start. */
export interface Place {
    /** A digest of the name and the arguments. It is the same for the calls that the gateway takes for equal. */
    identity: string;
    occurrence: number;
}
/** Numbers the equal steps of one start. */
export declare class Occurrences {
    #private;
    /** Takes the lowest number that no equal call has. */
    take(name: string, args: Arguments): Place;
    /** Takes a number that a call has had in an earlier start. */
    reserve({ identity, occurrence }: Place): void;
    giveBack({ identity, occurrence }: Place): void;
}
export {};
