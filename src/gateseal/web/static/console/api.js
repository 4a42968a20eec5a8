// Talking to the console's server, with the token from the link that it printed.

import { linkWith, route } from "../common/route.js";

// Kept for this origin alone, port included, so that a notification's link needs no token.
const TOKEN = "gateseal-token";
const KEY = "gateseal-key";

class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let offered = null;

/** Move the token out of the address bar, where it could be copied along with a link. */
export function takeToken() {
  const parameters = route();
  if (!parameters.has("token")) return;
  offered = { token: parameters.get("token"), key: parameters.get("key") ?? "" };
  // The key goes too. Left in a tab or a bookmark, it would outlast the home that it is for.
  history.replaceState(null, "", linkWith({ token: null, key: null }));
}

/** The key in the link that the console last printed. */
export const printedKey = () => localStorage.getItem(KEY);

/** A link's token is kept only once it has worked, so a stale link cannot lock anyone out. */
export async function openState() {
  try {
    const state = await get("state");
    if (offered) {
      localStorage.setItem(TOKEN, offered.token);
      localStorage.setItem(KEY, offered.key);
    }
    return state;
  } finally {
    offered = null;
  }
}

export async function request(path, options = {}) {
  const token = offered?.token ?? localStorage.getItem(TOKEN);
  const headers = { Authorization: `Bearer ${encodeURIComponent(token)}` };
  let response;
  try {
    response = await fetch(`/api/${path}`, { ...options, headers });
  } catch {
    throw new Refused(0, "The console cannot be reached. Is it still running?");
  }
  if (response.ok) return response;
  const told = await response.json().catch(() => ({}));
  throw new Refused(
    response.status,
    told.error ?? `The console, or a proxy, answered with status ${response.status}.`,
  );
}

export const get = async (path, options) => (await request(path, options)).json();
export const post = (path, body) => get(path, { method: "POST", body: JSON.stringify(body) });
