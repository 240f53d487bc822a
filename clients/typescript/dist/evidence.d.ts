/** Finds the HTTP response, or the failure to connect, that is behind an error. */
export interface Evidence {
    response?: {
        status: number;
        headers: Record<string, string>;
        body: string;
    };
    unsent?: true;
}
type Link = Record<string, unknown>;
/**
 * Returns a function that says whether any request of the process has been redirected since. An error of fetch or of an
 * SDK does not tell whether it followed a redirect, and the request before that may have had its effect. Node does not
 * reliably say whose request it was, so every redirect counts.
 */
export declare function watchRedirects(): () => boolean;
/** Says whether a value is a Response, of Node's fetch or of another. */
export declare function isResponse(value: unknown): value is Response;
/** Looks through an error and its causes. It leaves them as they were. */
export declare function evidenceOf(chain: Link[], redirected: boolean): Promise<Evidence>;
export {};
