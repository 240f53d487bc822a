/** Turns a function's value into JSON for the journal, and back. */
export interface Recorded {
    result?: unknown;
    memo?: unknown;
}
/** Records a tool's value as the JSON that the model sees. The effect has happened, so what JSON can't hold is text. */
export declare function recordForModel(value: unknown): Recorded;
/** Records a step's value. The memo lists the places whose types JSON has lost, the inner ones first. */
export declare function recordTyped(value: unknown): Recorded;
/** Makes a recorded value again. */
export declare function restore({ result, memo }: Recorded): unknown;
/** Names the class of a value, such as a Response or a stream, that has been recorded with none of its content. */
export declare function opaqueClass(value: unknown, { result }: Recorded): string | undefined;
