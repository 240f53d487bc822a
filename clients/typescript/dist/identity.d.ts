/** What a call is known by: its arguments, and for a step how often the start has made it. */
type Arguments = Record<string, unknown>;
/** Returns a copy of the model's arguments, since the function may change its own between attempts. */
export declare function toolArguments([input]: unknown[], ignore: string[]): unknown;
/** Finds the model's id for a call where the AI SDK, OpenAI Agents and LangChain put it. */
export declare function callId([, ...contexts]: unknown[]): string | undefined;
/**
 * Returns a step's arguments as one object with sorted keys. The members of a first argument that is a plain object go
 * by their names, and all other arguments by their positions.
 */
export declare function stepArguments(step: string, args: unknown[], ignore: string[]): Arguments;
/** Numbers the equal steps of one start. */
export declare class Occurrences {
    #private;
    /** Takes the lowest number that no equal call has. A call that throws gives it back. */
    take(name: string, args: Arguments): {
        occurrence: number;
        giveBack: () => void;
    };
}
export {};
