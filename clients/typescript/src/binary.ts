/** Finds the `belay` program. */

import { createRequire } from "node:module";

/** The optional dependency that holds the binary for this machine. */
export const platformPackage = `belay-client-${process.platform}-${process.arch}`;

/** Returns the path of the binary that was installed with this package, if there is one. */
export function carriedBinary(): string | undefined {
  const file = process.platform === "win32" ? "belay.exe" : "belay";
  try {
    return createRequire(import.meta.url).resolve(`${platformPackage}/bin/${file}`);
  } catch {
    return undefined;
  }
}
