/** Finds the HTTP response, or the failure to connect, that is behind an error. */

import { subscribe } from "node:diagnostics_channel";

import { isObject, stringify } from "./json.js";

export interface Evidence {
  response?: { status: number; headers: Record<string, string>; body: string };
  unsent?: true;
}

type Link = Record<string, unknown>;

const maxBody = 64 * 1024;
const bodyTimeout = 2000;
const redirectStatuses = [301, 302, 303, 307, 308];

/** The codes that only a dial or a TLS handshake fails with. */
const connectCodes =
  /^(UND_ERR_CONNECT_TIMEOUT|CERT_\w+|\w*SELF_SIGNED_CERT\w*|UNABLE_TO_(GET_ISSUER_CERT\w*|VERIFY_LEAF_SIGNATURE)|ERR_TLS_CERT_ALTNAME_INVALID|ERR_SSL_\w*(HANDSHAKE_FAILURE|ALERT_PROTOCOL_VERSION))$/;

let redirects: number | undefined;

/**
 * Returns a function that says whether any request of the process has been redirected since. An error of fetch or of an
 * SDK does not tell whether it followed a redirect, and the request before that may have had its effect. Node does not
 * reliably say whose request it was, so every redirect counts.
 */
export function watchRedirects(): () => boolean {
  if (redirects === undefined) {
    const count = (message: unknown) => {
      const { response } = message as { response: { statusCode: number } };
      if (redirectStatuses.includes(response.statusCode)) redirects = (redirects ?? 0) + 1;
    };
    subscribe("undici:request:headers", count);
    subscribe("http.client.response.finish", count);
  }
  const before = (redirects ??= 0);
  return () => redirects !== before;
}

/** Says whether a value is a Response, of Node's fetch or of another. */
export function isResponse(value: unknown): value is Response {
  return (
    isObject(value) && typeof value.clone === "function" && typeof value.status === "number" && "redirected" in value
  );
}

/** Looks through an error and its causes. It leaves them as they were. */
export async function evidenceOf(chain: Link[], redirected: boolean): Promise<Evidence> {
  try {
    for (const link of chain) {
      const fetched = [link, link.response].find(isResponse);
      if (fetched) {
        return fetched.redirected ? {} : response(fetched.status, fetched.headers, (await peek(fetched)) ?? link.data);
      }
      const found = carried(link);
      if (found.response) return redirected ? {} : found;
    }
    return !redirected && chain.some(isConnectError) ? { unsent: true } : {};
  } catch {
    return {};
  }
}

/** Reads the responses that libraries copy into their errors. */
function carried(error: Link): Evidence {
  // Axios, and got.
  if (isObject(error.response)) {
    const { status, statusCode, headers, data, body } = error.response;
    return response(status ?? statusCode, headers, data ?? body);
  }
  // The AI SDK.
  if (error.responseHeaders) return response(error.statusCode, error.responseHeaders, error.responseBody);
  // Google's SDK keeps only the status and the body.
  if (error.name === "ApiError" && !error.headers) return response(error.status, {}, error.message);
  // OpenAI's SDK keeps the body's member `error`, and Anthropic's the whole body.
  const body = error.error && !(isObject(error.error) && "error" in error.error) ? { error: error.error } : error.error;
  return response(error.status ?? error.statusCode, error.headers, body ?? error.body ?? error.message);
}

function response(status: unknown, headers: unknown, body: unknown): Evidence {
  // A function that throws after a success has had its effect, whatever the response's body says.
  if (typeof status !== "number" || !Number.isInteger(status) || status < 300 || status > 599) return {};
  if (!isObject(headers)) return {};
  const entries = Symbol.iterator in headers ? [...(headers as Iterable<[string, unknown]>)] : Object.entries(headers);
  const kept = entries.filter(([name]) => name.toLowerCase() !== "set-cookie");
  const bytes = Buffer.isBuffer(body)
    ? body
    : Buffer.from(typeof body === "string" ? body : stringify(body ?? undefined));
  return {
    response: {
      status,
      headers: Object.fromEntries(kept.map(([name, value]) => [name, String(value)])),
      body: body === undefined ? "" : bytes.toString("utf8", 0, maxBody),
    },
  };
}

/** Reads the start of a body from a copy, so that the caller can still read all of it. */
async function peek(original: Response): Promise<Buffer | undefined> {
  if (original.bodyUsed || !(original.body instanceof ReadableStream) || original.body.locked) return undefined;
  const reader = (original.clone().body as ReadableStream<Uint8Array>).getReader();
  const stop = () => void reader.cancel().catch(() => {});
  const timer = setTimeout(stop, bodyTimeout);
  const chunks: Uint8Array[] = [];
  for (let size = 0; size < maxBody;) {
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    if (!value) break;
    chunks.push(value);
    size += value.length;
  }
  clearTimeout(timer);
  stop();
  return Buffer.concat(chunks);
}

function isConnectError(error: unknown): boolean {
  if (!isObject(error)) return false;
  // Node tries each address of a host, and gathers the errors.
  if (Array.isArray(error.errors)) return error.errors.length > 0 && error.errors.every(isConnectError);
  if (error.syscall === "connect" || error.syscall === "getaddrinfo") return true;
  if (error.code === "ECONNRESET")
    return String(error.message).includes("before secure TLS connection was established");
  return typeof error.code === "string" && connectCodes.test(error.code);
}
