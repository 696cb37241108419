// Requests to perfd. Paths are relative, so the page also works below a proxy's prefix.

/** @typedef {Record<string, string | number | undefined>} Parameters */

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if there was no answer
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {string} token kept for as long as the tab is open; empty forgets it */
export function setToken(token) {
  sessionStorage.setItem("token", encodeURIComponent(token));
}

/**
 * @param {string} path
 * @param {Parameters} parameters
 * @param {AbortSignal} [signal]
 */
async function send(path, parameters, signal) {
  const url = new URL(path, location.origin + location.pathname);
  for (const [name, value] of Object.entries(parameters))
    if (value !== undefined) url.searchParams.set(name, String(value));

  // Without credentials, the browser does not answer a wrong token with a password dialog of its own.
  const token = sessionStorage.getItem("token");
  /** @type {RequestInit} */
  const options = token ? { headers: { Authorization: `Bearer ${token}` }, credentials: "omit" } : {};
  const response = await fetch(url, { ...options, signal }).catch(() => {
    throw new ApiError("Check that it is running: systemctl status perfd", 0);
  });
  if (response.ok) return response;

  const reply = await response.json().catch(() => ({}));
  throw new ApiError(reply.error ?? `The answer was HTTP status ${response.status}.`, response.status);
}

/**
 * @param {string} path
 * @param {Parameters} parameters
 * @param {AbortSignal} [signal]
 */
export async function get(path, parameters, signal) {
  return (await send(path, parameters, signal)).json();
}

/**
 * With the time by perfd's clock, which the browser's need not agree with.
 * @param {AbortSignal} signal
 * @returns {Promise<import("./types.js").Status>}
 */
export async function getStatus(signal) {
  const response = await send("status", {}, signal);
  return {
    ...(await response.json()),
    now: (Date.parse(response.headers.get("Date") ?? "") || Date.now()) / 1000,
  };
}

/**
 * @param {string} path
 * @param {Parameters} parameters
 * @param {string} name of the file
 */
export async function download(path, parameters, name) {
  const href = URL.createObjectURL(await (await send(path, parameters)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
