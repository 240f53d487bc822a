#!/usr/bin/env node
/** The `belay` command of the built package. It runs the carried binary as if it were that program itself. */
export {};
