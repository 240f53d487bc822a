/** The program's part in undoing a run: it calls the undos and checks that the gateway asks for, and reports. */
import { type Grant } from "./attempt.js";
import { type Options } from "./options.js";
import { type Scope, type Start } from "./scope.js";
/** A wrapped function that has an undo or a check. */
export interface Undoable {
    name: string;
    isStep: boolean;
    options: Options;
}
export declare const undoables: WeakMap<object, Undoable>;
/** Makes a function that has just been wrapped known to later undoings. */
export declare function register(wrapped: object, undoable: Undoable): void;
/** Sends a claim. A program with no scope to end does its part of an undoing as soon as it hears of that. */
export declare function claim(start: Start, body: object, patience: number, maxWait?: number): Promise<Grant>;
/** Takes the undoing as far as it goes, and throws {@link Undone} or {@link Paused}. */
export declare function takePart(start: Start & Pick<Scope, "status">, thrown?: ErrorOptions): Promise<never>;
