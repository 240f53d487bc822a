/** JSON that keeps every digit of an integer. */
/** `convert` may put another value in the place of each. */
export declare function stringify(value: unknown, convert?: (item: unknown) => unknown): string;
/** Returns undefined for text that is not JSON. */
export declare function parse(json: string): unknown;
export declare function isObject(value: unknown): value is Record<string, unknown>;
/** Says whether a value is an object of no class. One from another realm, as under Jest, counts too. */
export declare function isPlain(value: unknown): value is Record<string, unknown>;
export declare function hasToJSON(value: unknown): value is {
    toJSON(): unknown;
};
