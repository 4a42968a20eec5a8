// What lists, filters and search keep of a record. The rest is read from its line when needed.

import { asList, asObject, asText, isObject, shorten } from "../common/text.js";
import { describeGap } from "./gaps.js";
import { readLoosely } from "./records.js";

const TELLING_MEMBERS = ["command", "file_path", "url", "uri", "pattern", "path"];
const DECISIONS = ["allow", "ask", "deny"];
/** Approvals that did not hold. They name their action by its ticket alone. */
export const FAILED_ANSWERS = ["lapsed", "refused"];
const ALARMS = ["ungated", "changed", "drifted", "unknown", "unreadable", ...FAILED_ANSWERS];
// The members by which a record names an earlier one about the same action.
const REFERENCES = "decided held approved rejected joins pass part_of reported undo".split(" ");
const NOTHING = Object.freeze([]);
export const WHY_WITHDRAWN = new Map([
  ["cancelled", "its call was cancelled"],
  ["allowed", "it is now allowed without asking"],
  ["outdated", "the commits that it would push have changed"],
]);
export const WAIVER_ID_LENGTH = 12;
const LONGEST_SUMMARY = 300;

export function toRow(line, position) {
  const { record, body, data, detail, withheld } = readLoosely(line);
  const kind = asText(body.kind) || "unreadable";
  const action = actionIn(detail);
  const word = wordFor(kind, data);
  const summary = withheld ? "" : summarise(kind, data, detail, action);
  const sealed = Date.parse(asText(body.time));
  const effects = asList(detail.effects).map(asObject);
  return {
    line,
    position,
    link: null,
    seq: Number.isInteger(body.seq) ? body.seq : position,
    sealed,
    // A transcript is sealed afterwards, and says when each thing happened.
    time: (kind === "transcript" && Date.parse(asText(detail.time))) || sealed,
    /** If its detail is not here: `withheld`, until a later record says that it was `erased`. */
    gone: withheld ? "withheld" : null,
    erases: kind === "erased" ? asList(data.records) : NOTHING,
    kind,
    word,
    alarming: ALARMS.includes(word),
    decision: (kind === "decided" && DECISIONS.find((each) => each === word)) || null,
    tool: asText(action?.tool),
    session: asText(action?.session ?? detail.session),
    project: asText(detail.project),
    summary: shorten(summary, LONGEST_SUMMARY),
    rules: word === "allow" ? [] : asList(data.rules).map(asText),
    ticket: asText(data.ticket),
    waiver: waiverIn(kind, data),
    waived: kind === "decided" && "waivers" in data,
    granted: kind === "decided" && "approved" in data,
    refers: REFERENCES.map((name) => data[name]).find(Number.isInteger),
    cycle: data.cycle,
    isPart: "part_of" in data,
    expires: Date.parse(asText(data.expires ?? data.grant?.expires)),
    ending: endingIn(kind, data, detail),
    effects: effects.length ? [...new Set(effects.map((each) => asText(each.kind)))] : NOTHING,
    places: placesIn(effects),
    changed: placesIn(asList(detail.changed?.paths).map(asObject)),
    changes: Number.isInteger(data.changes) ? data.changes : 0,
    hosts: hostsIn(effects, detail),
    words: searchable([kind, word, record.hash, data, detail]),
    /** The first record about the same action, and on that one, all of them. */
    root: null,
    related: null,
  };
}

/** The action that a detail tells of: as it was judged, as it ran, or as a transcript has it. */
export function actionIn(detail) {
  const action = detail.action ?? detail.executed ?? ("tool" in detail ? detail : null);
  return isObject(action) ? action : null;
}

export const tellingMember = (input) =>
  TELLING_MEMBERS.find((name) => typeof input[name] === "string");

function endingIn(kind, data, detail) {
  if (kind === "finished" || kind === "undone") return asText(data.outcome);
  if (kind !== "transcript" || !["as judged", "exempt"].includes(data.gate)) return "";
  return detail.failed ? "failed" : "succeeded";
}

/** The paths of some effects or changes, each with what is done to it. */
function placesIn(items) {
  const places = items
    .filter((item) => typeof item.path === "string")
    .map(({ kind, change, path, real_path, wildcard, recursive }) => ({
      verb: asText(change ?? kind),
      path,
      real: asText(real_path),
      wildcard: Boolean(wildcard),
      recursive: Boolean(recursive),
    }));
  return places.length ? places : NOTHING;
}

function hostsIn(effects, detail) {
  const reached = effects.filter((effect) => effect.kind === "reach");
  const hosts = [
    ...reached.map((effect) => asText(effect.host) || "a host that is not named"),
    ...Object.keys(asObject(detail.hosts)).map((name) => name.replace(/:\d+$/, "")),
  ];
  return hosts.length ? hosts : NOTHING;
}

/** What a row says of itself. Only a record whose own detail is gone says so. */
export function summaryOf(row) {
  if (row.gone) return `(detail ${row.gone})`;
  return row.summary || (row.root === row ? "" : `About record ${row.root.seq}`);
}

/** The id of the waiver that a record signs or revokes. */
function waiverIn(kind, data) {
  if (kind === "waiver") return asText(data.waiver?.terms).slice(0, WAIVER_ID_LENGTH);
  return kind === "revoked" ? asText(data.waiver) : "";
}

/** A waiver as its approver was shown it. */
export function wordsOf(detail) {
  try {
    return asText(JSON.parse(detail.terms).words);
  } catch {
    return "";
  }
}

function wordFor(kind, data) {
  if (kind === "decided") return asText(data.decision);
  if (kind === "finished") return data.input_changed ? "changed" : asText(data.outcome);
  if (kind !== "transcript") return kind;
  const slipped = ["ungated", "changed"].includes(data.gate) && !("reported" in data);
  return slipped ? data.gate : asText(data.item);
}

function summarise(kind, data, detail, action) {
  if (action) {
    const input = asObject(action.input);
    const main = tellingMember(input);
    if (main) return input[main];
    const pairs = Object.entries(input).map(([name, value]) => `${name}=${asText(value)}`);
    return pairs.join(" ") || "(no input)";
  }
  switch (kind) {
    case "opened":
      return "The ledger begins";
    case "policy":
      return asText(detail.name);
    case "approver":
      return `${asText(detail.name ?? data.key)} ${asText(data.change)}${data.proof ? "" : ", on trust"}`;
    case "transcript":
      return asText(detail.summary).replace(`${asText(data.item)}: `, "");
    case "waiver":
      return wordsOf(detail);
    case "revoked":
      return `Waiver ${asText(data.waiver)} no longer counts`;
    case "undo":
      return asList(detail.plan).map(asText).join(", ");
    case "gap":
      return `${asText(data.why)}: ${describeGap(data)}`;
    case "rotated":
      return `New record key ${asText(data.key)}`;
    default:
      return asText(detail.summary);
  }
}

function searchable(values) {
  const words = new Set();
  while (values.length > 0) {
    const value = values.pop();
    if (typeof value === "string") words.add(value);
    else if (typeof value === "object" && value !== null) {
      for (const name in value) if (name !== "salt") values.push(value[name]);
    }
  }
  return [...words].join("\n").toLowerCase();
}
