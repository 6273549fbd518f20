// Calls the API.

import { UNREACHABLE } from "./parts.js";
import { request } from "./session.js";

export const ROOT = "/api/v1";

/** An error from the server, or a failure to reach it. */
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
  const options = {
    method: "POST",
    // The server then words its hints as buttons, not as routes.
    headers: { "Content-Type": "application/json", "Withy-Client": "dashboard" },
    body: JSON.stringify(body),
  };
  const answer = await request(address, options).catch(() => {
    throw new Refusal(UNREACHABLE);
  });
  const result = await answer.json();
  if (!answer.ok) throw new Refusal(result.error);
  return result;
}
