// Calls the REST API. The token lives as long as the tab, and is never put in a URL.

const TOKEN = "inferry-token";

export class Refusal extends Error {
  /** @param {string} reason @param {string} message */
  constructor(reason, message) {
    super(message);
    this.reason = reason;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @param {string | null} token */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

/**
 * A GET, or a POST if there is a message.
 * @template Reply @param {string} route @param {object} [message] @returns {Promise<Reply>}
 */
export async function call(route, message) {
  const headers = new Headers({ "content-type": "application/json" });
  if (hasToken()) headers.set("authorization", `Bearer ${encodeURI(sessionStorage.getItem(TOKEN) ?? "")}`);
  const request = { method: message ? "POST" : "GET", headers, body: message && JSON.stringify(message) };
  const response = await fetch(`v1/${route}`, request).catch(() => {
    throw new Refusal("UNREACHABLE", "The server cannot be reached.");
  });
  const reply = await response.json().catch(() => {
    throw new Refusal("BAD_REPLY", `The server answered with status ${response.status}.`);
  });
  if (!response.ok) throw new Refusal(reply.reason, reply.message);
  return reply;
}
