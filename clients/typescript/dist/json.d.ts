/** JSON that keeps every digit of an integer. */
export declare function stringify(value: unknown): string;
/** Returns undefined for text that is not JSON. */
export declare function parse(json: string): unknown;
export declare function isObject(value: unknown): value is Record<string, unknown>;
/** Says whether a value is an object of no class. One from another realm, as under Jest, counts too. */
export declare function isPlain(value: unknown): value is Record<string, unknown>;
export declare function hasToJSON(value: unknown): value is {
    toJSON(): unknown;
};
