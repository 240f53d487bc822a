/** Knows which tools are wrapped, for the header Belay-Wrapped. */
export declare function rememberWrapped(name: string, fn: object): void;
/** Lists the wrapped tools that a model request offers. A function has no description, so only an exact name counts. */
export declare function wrappedHeader(request: Record<string, unknown>): string;
