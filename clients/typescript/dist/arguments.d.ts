/** Makes a function's arguments again from the journal: for an undo, or after a person has edited them. */
type Named = Record<string, unknown>;
/** Returns the arguments that belong to a call's record. Of a tool's, that is only the first. */
export declare function withoutIgnored(isStep: boolean, args: unknown[], ignore: string[]): unknown[];
/** Says whether JSON holds all of a value, so that a person's JSON can take its place. */
export declare function isData(value: unknown): boolean;
/** Puts the journal's arguments, which go by name or by position, in their places among a call's. */
export declare function placed(isStep: boolean, journaled: Named, args?: unknown[]): unknown[];
export {};
