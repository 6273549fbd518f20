// Calls of the API.

import { UNREACHABLE } from "./parts.js";

export const ROOT = "/api/v1";

// The exchange of the token ends at an address with the key, which no later page holds.
if (location.hash.startsWith("#key=")) {
  localStorage.setItem("key", location.hash.slice("#key=".length));
  history.replaceState(null, "", location.pathname);
}

/** The server has said no, or nothing. */
export class Refusal extends Error {
  /** @param {import("./notices.js").Problem} problem */
  constructor({ code, message, hint }) {
    super(message);
    this.code = code;
    this.hint = hint;
  }
}

/**
 * @param {string} address
 * @param {unknown} body
 * @returns {Promise<unknown>}
 */
export async function post(address, body) {
  const request = {
    method: "POST",
    headers: { "Content-Type": "application/json", "Withy-Key": localStorage.getItem("key") ?? "" },
    body: JSON.stringify(body),
  };
  const answer = await fetch(address, request).catch(() => {
    throw new Refusal(UNREACHABLE);
  });
  const result = await answer.json();
  if (!answer.ok) throw new Refusal(result.error);
  return result;
}
