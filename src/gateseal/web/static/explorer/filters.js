// Which rows the timeline shows, as the route says: one for each action, or one for each record.

import { isWorthARow, stateOf } from "./actions.js";
import { touching } from "./paths.js";

export const FILTERS = "q show rows state project effect tool kind session gone path from to".split(
  " ",
);

/** The values of `show`, each with its label and its test. */
export const GROUPS = [
  ["", "All", () => true],
  ["allow", "Allowed", (row) => row.decision === "allow"],
  ["ask", "Held", (row) => row.decision === "ask"],
  ["deny", "Denied", (row) => row.decision === "deny"],
  ["alarms", "Warnings", (row) => row.alarming],
];

export const isFolded = (parameters) => parameters.get("rows") !== "records";

/** The matching rows, oldest first, and how many each group would have. */
export function select(rows, parameters, now) {
  const folded = isFolded(parameters);
  const passes = (row, test) => (folded && row.related ? row.related.some(test) : test(row));
  const matching = testsOf(parameters, now).reduce(
    (left, test) => left.filter((row) => passes(row, test)),
    folded ? rows.filter(isWorthARow) : rows,
  );
  // What a transcript tells of goes where it happened, and not where it was sealed.
  if (folded && matching.some((row) => row.kind === "transcript")) {
    matching.sort((one, other) => one.time - other.time || one.position - other.position);
  }
  // An action is in the group of its first decision, and is a warning if any of its records is.
  const groups = GROUPS.map(([name, , test]) =>
    name ? matching.filter(name === "alarms" ? (row) => passes(row, test) : test) : matching,
  );
  const chosen = GROUPS.findIndex(([name]) => name === parameters.get("show"));
  return { rows: groups[Math.max(0, chosen)], counts: groups.map((group) => group.length) };
}

/** An action matches when each of these is true of one of its records. */
function testsOf(parameters, now) {
  const equals = (name) => (value) => (row) => row[name] === value;
  const makers = {
    ...Object.fromEntries(
      ["project", "tool", "kind", "session", "gone"].map((name) => [name, equals(name)]),
    ),
    state: (state) => (row) => row.root === row && stateOf(row, now) === state,
    effect: (effect) => (row) => row.effects.includes(effect),
    path: touching,
    from: (from) => (row) => row.time >= Number(from),
    to: (to) => (row) => row.time < Number(to),
  };
  const given = Object.keys(makers).filter((name) => parameters.get(name));
  const words = (parameters.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const has = (word) => (row) =>
    row.words.includes(word) ||
    (row.root !== row && row.root.words.includes(word)) ||
    (row.gone !== null && `(detail ${row.gone})`.includes(word));
  return [...given.map((name) => makers[name](parameters.get(name))), ...words.map(has)];
}
