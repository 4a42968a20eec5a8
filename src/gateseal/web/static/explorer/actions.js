// Actions and sessions. An action is known by its first record, which has all the others.

const ENDINGS = new Map([
  ["succeeded", "ran"],
  ["failed", "failed"],
  ["abandoned", "abandoned"],
]);
const ANSWERS = ["approved", "rejected", "withdrawn"];
const SLIPS = ["ungated", "changed"];

/** `released` is an action whose outcome is not recorded. */
export const STATES =
  "waiting expired approved rejected withdrawn denied released ran failed".split(" ");

export const recordsOf = (row) => row.root.related ?? [row];
export const isAnAction = (row) =>
  Boolean(row.decision) || ["call", "undo", "ungated"].includes(row.word);
/** A transcript's replies and token counts are left to the list of every record. */
export const isWorthARow = (row) =>
  row.root === row && (row.kind !== "transcript" || row.word === "prompt" || isAnAction(row));

/** How an action stands at the time `now`. Any other record has only its own word. */
export function stateOf(action, now) {
  if (!isAnAction(action)) return action.word;
  const records = recordsOf(action);
  const slip = records.find((row) => SLIPS.includes(row.word));
  if (slip) return slip.word;
  // The gate's own word on the outcome comes before a transcript's.
  const ends = records.filter((row) => row.ending && !row.isPart);
  const end = ends.findLast((row) => row.kind !== "transcript") ?? ends.at(-1);
  if (end) return ENDINGS.get(end.ending) ?? "unknown";
  if (records.some((row) => row.decision === "allow")) return "released";
  if (action.decision !== "ask") return action.decision ? "denied" : action.word;
  const answer = records.findLast((row) => ANSWERS.includes(row.kind));
  if (answer && answer.kind !== "approved") return answer.kind;
  if (now >= (answer ?? action).expires) return "expired";
  return answer ? "approved" : "waiting";
}

const gathered = new WeakMap();

/** The latest first. A session's id is in the detail, so records without one are kept together. */
export function sessionsOf(ledger) {
  if (gathered.get(ledger)?.size !== ledger.rows.length) {
    gathered.set(ledger, { size: ledger.rows.length, sessions: gather(ledger.rows) });
  }
  return gathered.get(ledger).sessions;
}

function gather(rows) {
  const [named, nameless] = [new Map(), new Map()];
  for (const row of rows) {
    const { session: id, root } = row;
    if (!id && !isAnAction(root) && root.kind !== "connected") continue;
    const gone = id ? null : root.gone;
    const [sessions, name] = id ? [named, id] : [nameless, gone ?? root.project];
    if (!sessions.has(name)) sessions.set(name, newSession(id, gone, row.position));
    const session = sessions.get(name);
    session.project ||= row.project;
    session.alarms += row.alarming;
    if (row.word === "prompt") session.prompt ||= row.summary;
    if (row.decision || (row === root && row.kind !== "transcript") || row.alarming) {
      session.actions.add(root);
    }
    // An answer may come the next morning, and an undated part of a transcript at any time.
    const isItsOwn =
      row.kind === "transcript" ? row.time !== row.sealed : !row.ticket || row.decision;
    if (isItsOwn || Number.isNaN(session.from)) {
      if (!(session.from <= row.time)) session.from = row.time;
      if (!(session.to >= row.time)) session.to = row.time;
    }
  }
  return [...named.values(), ...nameless.values()].sort(
    (one, other) => other.to - one.to || other.position - one.position,
  );
}

const newSession = (id, gone, position) => ({
  id,
  gone,
  position,
  project: "",
  prompt: "",
  alarms: 0,
  from: NaN,
  to: NaN,
  actions: new Set(),
});

export function titleOf({ id, gone, prompt }) {
  if (gone) return `Actions whose details are ${gone}`;
  return prompt || (id ? `Session ${id}` : "Outside any session");
}

/** The timeline's filter for a session. */
export const filterFor = ({ id, gone, project }) => (id ? { session: id } : { gone, project });
