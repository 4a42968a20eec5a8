// Where the reader is. It is all in the URL's fragment, so any view can be linked to.

// An export that the reader has opened has a key of its own, which ends when it is closed.
const LASTING = ["key", "export", "export_key"];

export const route = () => new URLSearchParams(location.hash.slice(1));

/** A link to here, with these parameters changed. An empty one is dropped. */
export function linkWith(changes) {
  const parameters = route();
  for (const [name, value] of Object.entries(changes)) {
    if (value == null || value === "") parameters.delete(name);
    else parameters.set(name, value);
  }
  return `#${parameters.toString().replaceAll("%3A", ":")}`;
}

/** A link to somewhere else. Only the ledger and its key go along. */
export function linkTo(parameters) {
  const dropped = [...route().keys()]
    .filter((name) => !LASTING.includes(name))
    .map((name) => [name, null]);
  return linkWith({ ...Object.fromEntries(dropped), ...parameters });
}

export function go(link) {
  location.hash = link;
}

/** Go without leaving a step for the Back button, as when typing in a search. */
export function replace(link) {
  history.replaceState(null, "", link);
  dispatchEvent(new Event("hashchange"));
}
