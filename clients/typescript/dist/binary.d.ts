/** Finds the `belay` program. */
/** The optional dependency that holds the binary for this machine. */
export declare const platformPackage: string;
/** Returns the path of the binary that was installed with this package, if there is one. */
export declare function carriedBinary(): string | undefined;
