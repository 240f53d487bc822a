// Times, numbers and JSON as text.

/** Returns milliseconds, with the fraction that Date drops. @param {string} time in RFC 3339 */
export function instant(time) {
  return Date.parse(time) + Number(`0.${/\.\d{3}(\d+)/.exec(time)?.[1] ?? 0}`);
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1) return ms > 0 ? "<1ms" : "0ms";
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 59_500) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 2 : 0))}s`;
  const s = Math.round(ms / 1000);
  /** @param {number} large @param {number} small @param {string} units */
  const two = (large, small, units) => `${Math.floor(large)}${units[0]}${small >= 1 ? ` ${Math.floor(small)}${units[1]}` : ""}`;
  if (s < 3600) return two(s / 60, s % 60, "ms");
  return s < 86_400 ? two(s / 3600, (s % 3600) / 60, "hm") : two(s / 86_400, (s % 86_400) / 3600, "dh");
}

/** @param {number} ms since something happened */
export function ago(ms) {
  return ms < 60_000 ? "just now" : `${duration(ms - (ms % 60_000))} ago`;
}

const timeOfDay = /** @type {const} */ ({ hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
export const clock = new Intl.DateTimeFormat(undefined, timeOfDay).format;
export const date = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", ...timeOfDay }).format;
export const exact = new Intl.DateTimeFormat(undefined, {
  year: "numeric", month: "short", day: "numeric", ...timeOfDay, fractionalSecondDigits: 3, timeZoneName: "short",
}).format;
export const number = new Intl.NumberFormat().format;

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** Capitalises the first word, unless it looks like a name such as openai/gpt. @param {string} text */
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]*( |$))/, (letter) => letter.toUpperCase());

const deepestIndent = 20;

/**
 * Indents JSON, and leaves other text alone. It moves only white space: parsing and printing would round long
 * numbers and hide a repeated key.
 * @param {string} text
 */
export function indent(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, deepestIndent))}`;
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") depth++;
    else if (token === "}" || token === "]") depth--;
    if ("{[,".includes(token)) return token + newline();
    if ("}]".includes(token)) return newline() + token;
    return token === ":" ? ": " : token.trim();
  });
}
