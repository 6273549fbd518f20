// Requests to the server, each with the key. That is in the storage of this port, and in no cookie:
// a browser sends its cookies to every port.

export const UNAUTHORIZED = 401;

// The exchange of the token ends at an address with the key. Any site can link to such an address, so
// the key that works is replaced only by another that does.
const inAddress = location.hash.match(/^#key=(\w+)$/)?.[1];
if (inAddress) {
  localStorage.setItem("offered-key", inAddress);
  history.replaceState(null, "", location.pathname);
}

/**
 * @param {string} address
 * @param {{ method?: string, headers?: Record<string, string>, body?: string }} [options]
 * @returns {Promise<Response>}
 */
export async function request(address, options = {}) {
  const send = (/** @type {string | null} */ key) =>
    fetch(address, { ...options, headers: { ...options.headers, Authorization: `Bearer ${key}` } });
  const offered = localStorage.getItem("offered-key");
  if (offered) {
    const answer = await send(offered);
    const isRight = answer.status !== UNAUTHORIZED;
    if (isRight) localStorage.setItem("key", offered);
    localStorage.removeItem("offered-key");
    if (isRight) return answer;
  }
  return send(localStorage.getItem("key"));
}
