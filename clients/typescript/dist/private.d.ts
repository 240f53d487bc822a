/** The gateway that a process starts for itself when BELAY_URL names none. */
import type { Gateway } from "./gateway.js";
/** Returns the process's gateway, and starts one if none is alive. */
export declare function privateGateway(): Promise<Gateway>;
