// The story of an action, from all the records about it: prompt, action, effects, rule, approval
// and outcome. A record about something else is told as its facts.

import { el, lines } from "../common/dom.js";
import { badge, block, code, facts, pathIn, toneOf } from "../common/parts.js";
import { linkTo, linkWith } from "../common/route.js";
import { effectList, reasonList } from "../common/ruling.js";
import { asList, asObject, asText, countOf, dayAndTime, duration, time } from "../common/text.js";
import { stateOf } from "./actions.js";
import { readLoosely } from "./records.js";
import {
  FAILED_ANSWERS,
  WHY_WITHDRAWN,
  actionIn,
  summaryOf,
  tellingMember,
  wordsOf,
} from "./rows.js";

const MOST_EVENTS = 50;
const ANSWERS = ["approved", "rejected", "withdrawn", ...FAILED_ANSWERS];
const OUTCOMES = {
  succeeded: "It ran and succeeded.",
  failed: "It ran and failed.",
  abandoned: "It was released, but never started.",
  unknown: "Nobody knows whether it took effect.",
  changed: "What ran is not what was judged.",
  ungated: "It ran although the gate never released it.",
};
const LAPSES = {
  attention: "the wrong word was typed",
  floor: "it came too fast",
  budget: "the hour's budget was used up",
};

const read = (row) => ({ row, ...readLoosely(row.line) });
const muted = (...content) => el("p.muted", null, content);
const step = (title, tone, ...content) =>
  el(`li.step.${tone}`, null, el("h3", null, title), content);

export function story(ledger, row) {
  if (row.waiver) return waiverStory(ledger, row);
  const first = read(row.root);
  const action = actionIn(first.detail);
  if (!action && first.row.kind !== "decided") return plainly(ledger, read(row));
  const related = row.root.related ?? [row];
  // An agent may ask thousands of times while it waits. What came of it is at the end.
  const told =
    related.length > MOST_EVENTS ? [related[0], ...related.slice(-MOST_EVENTS)] : related;
  const records = told.map(read);
  const [answers, outcomes] = [approval(ledger, records), outcome(ledger, records)];
  return el(
    "ol.story",
    null,
    step("Prompt", "plain", prompt(ledger, records)),
    step("Action", "plain", action ? describeAction(action) : gone(ledger, first.row)),
    first.detail.effects &&
      step("Effects", "plain", effectList(first.detail.effects, first.row.project)),
    first.row.decision && step("Rule", toneOf(first.row.word), ruling(ledger, first)),
    first.row.decision === "ask" && step("Approval", answers.tone, answers.content),
    asList(first.data.waivers).map((id) => step("Waiver", "good", signing(ledger, asText(id)))),
    step("Outcome", outcomes.tone, outcomes.content),
    changes(ledger, related),
  );
}

function changes(ledger, records) {
  const count = records.reduce((sum, row) => sum + row.changes, 0);
  const line = ({ verb, path }) =>
    el("li.item", null, badge(verb), pathIn(records[0].project, path));
  const listed = records.flatMap((row) => row.changed);
  const diff = el(
    "a",
    { href: linkTo({ view: "changes", of: records[0].seq }) },
    "See the diff, or undo it",
  );
  return (
    count > 0 &&
    step(
      "Changes",
      "plain",
      el("ul", null, listed.map(line)),
      count > listed.length && muted(`${countOf(count - listed.length, "path")} not listed here.`),
      ledger.isLocal && el("p", null, diff),
    )
  );
}

/** A transcript has each try as a call of its own. The one that ran is the one to tell of. */
function callIn(records) {
  const calls = records.filter(({ row }) => row.kind === "transcript");
  return calls.findLast(({ row }) => row.ending || row.alarming) ?? calls.at(-1);
}

function waiverStory(ledger, { waiver: id }) {
  const revoked = ledger.rows.find((each) => each.kind === "revoked" && each.waiver === id);
  return el(
    "ol.story",
    null,
    step("Waiver", "good", signing(ledger, id)),
    step("Use", "plain", el("a", { href: linkTo({ view: "timeline", q: id }) }, "See its records")),
    revoked && step("End", "plain", event(ledger, revoked, "It was revoked.")),
  );
}

function signing(ledger, id) {
  const row = ledger.rows.find((each) => each.kind === "waiver" && each.waiver === id);
  if (!row) return muted("Waiver ", code(id), " is not in these records.");
  const { data, detail, withheld } = read(row);
  const ends = dayAndTime(Date.parse(asText(data.waiver.expires)));
  const signer = signedBy(ledger, row, data.waiver.approver, data.proof);
  return [
    withheld ? gone(ledger, row) : el("blockquote", { tabindex: 0 }, wordsOf(detail)),
    event(ledger, row, "Waiver ", code(id), " was signed by ", signer, `, to last until ${ends}.`),
  ];
}

function signedBy(ledger, row, approver, proof) {
  const key = asText(approver);
  const enrolled = ledger.rows.findLast(
    (each) =>
      each.kind === "approver" && each.position < row.position && read(each).data.key === key,
  );
  const name = asText(enrolled && read(enrolled).detail.name) || key;
  const means = proof?.type === "webauthn" ? "a passkey" : "a passphrase";
  return [el("strong", { title: key }, name), ` with ${means}`];
}

function prompt(ledger, records) {
  const call = callIn(records);
  const asked = ledger.find(call?.data.prompt);
  const cycle = ledger.find(records[0].data.cycle);
  const launched = cycle && event(ledger, cycle, "Part of a launch by ", code("gateseal run"), ".");
  if (!asked)
    return (
      launched ||
      muted("None is recorded. ", code("gateseal ingest"), " adds prompts from a transcript.")
    );
  const { detail, withheld } = read(asked);
  return [
    withheld ? gone(ledger, asked) : el("blockquote", { tabindex: 0 }, lines(asText(detail.text))),
    event(ledger, asked, el("span.muted", null, "From the host's transcript, sealed afterwards.")),
    launched,
  ];
}

function describeAction(action) {
  const input = asObject(action.input);
  const main = tellingMember(input);
  const session = asText(action.session);
  return [
    main && block(input[main]),
    facts([
      ["Tool", action.tool],
      ...Object.entries(input)
        .filter(([name]) => name !== main)
        .map(([name, value]) => [
          code(name),
          digest(value) ?? el("code.wrapped", null, lines(asText(value))),
        ]),
      ["Folder", action.cwd && code(asText(action.cwd))],
      ["Asked by", action.principal],
      ["Session", session && el("a", { href: linkTo({ view: "timeline", session }) }, session)],
      ["Agent's words", action.rationale],
      ["Cost", action.cost_cents && countOf(Number(action.cost_cents), "cent")],
      ...asList(action.evidence).map((each) => [
        "Evidence",
        Object.values(asObject(each)).map(asText).join(" "),
      ]),
    ]),
  ];
}

function ruling(ledger, { row, data, detail, withheld }) {
  const rules = asList(data.rules).map(asText).join(", ") || "the default";
  return withheld
    ? event(ledger, row, badge(row.word), ` by ${rules}`)
    : reasonList(detail.reasons);
}

function approval(ledger, records) {
  const [held] = records;
  const sessions = new Set(records.map(({ row }) => row.session).filter(Boolean));
  const answers = records.filter(({ row }) => ANSWERS.includes(row.kind));
  const answer = answers.findLast(({ row }) => !FAILED_ANSWERS.includes(row.kind));
  const content = [
    event(ledger, held.row, "Held as ticket ", code(held.row.ticket), "."),
    answers.map((each) => event(ledger, each.row, describeAnswer(ledger, each))),
    sessions.size > 1 &&
      muted(`Asked for by ${sessions.size} sessions: ${[...sessions].join(", ")}.`),
    !answer && muted("Nobody has answered."),
    stateOf(held.row, ledger.now) === "expired" &&
      muted(answer ? "The approval expired unused." : "The ticket has expired."),
    held.detail.proposal &&
      el(
        "details",
        null,
        el("summary", null, "The proposal, with secrets masked"),
        block(asText(held.detail.proposal)),
      ),
  ];
  return { tone: toneOf(answer?.row.word ?? "ask"), content };
}

function describeAnswer(ledger, { row, data, detail }) {
  if (row.kind === "rejected")
    return [el("strong", null, "Rejected"), detail.message ? `: ${asText(detail.message)}` : "."];
  if (row.kind === "lapsed")
    return `An approval was refused: ${LAPSES[asText(data.check)] ?? asText(data.check)}.`;
  if (row.kind === "refused") return row.summary;
  if (row.kind === "withdrawn")
    return `It needed no answer: ${WHY_WITHDRAWN.get(data.why) ?? asText(data.why)}.`;
  const signer = signedBy(ledger, row, data.grant?.approver, data.proof);
  const reading = duration(Number(asText(data.grant?.attention?.elapsed_ms)));
  return ["Approved by ", signer, `, after ${reading} of reading.`];
}

function outcome(ledger, records) {
  const released = records.find(({ row }) => row.decision === "allow");
  const ends = records.filter(({ row }) => Object.hasOwn(OUTCOMES, row.word));
  const call = callIn(records);
  // Its word on a try that was held says nothing of a later one that was released.
  const isOfAnEarlierTry = released && call?.data.gate === "refused";
  const content = [
    released &&
      event(
        ledger,
        released.row,
        released.row.granted ? "Released, which spent the grant." : "Released.",
      ),
    ends.map(({ row, detail }) => [
      event(ledger, row, el(row.alarming ? "strong" : "span", null, OUTCOMES[row.word])),
      row.word === "changed" && actionIn(detail) && describeAction(actionIn(detail)),
      facts(
        membersOf(detail, [
          "changed",
          "executed",
          "summary",
          "tool",
          "input",
          "session",
          "call_id",
          "time",
        ]),
      ),
    ]),
    call &&
      !call.row.alarming &&
      !isOfAnEarlierTry &&
      event(ledger, call.row, `The transcript has it as “${asText(call.data.gate)}”.`),
    ends.length === 0 &&
      (released || !call) &&
      muted(released ? "No outcome is recorded." : "The gate did not release it."),
  ];
  const last = ends.at(-1)?.row.word;
  return { tone: last === "succeeded" ? "good" : toneOf(last), content };
}

function plainly(ledger, { row, data, detail, withheld }) {
  const text = asText(detail.text);
  return el(
    ".plainly",
    null,
    withheld ? gone(ledger, row) : !text && el("p", null, summaryOf(row)),
    row.kind === "approver" && !data.proof && muted("No existing approver signed for this."),
    facts([...membersOf(data, ["proof"]), ...membersOf(detail, ["text", "summary", "changed"])]),
    row.root.related && el("ol", null, changes(ledger, row.root.related)),
    text &&
      (row.kind === "policy"
        ? block(indented(text))
        : el("blockquote", { tabindex: 0 }, lines(text))),
  );
}

/** A line of the story, with a link to the record that says so. */
function event(ledger, row, ...content) {
  const unverified = ["broken", "after"].includes(ledger.standingOf(row));
  const link = el(
    "a",
    { href: linkWith({ record: row.link, page: null }), title: time(row.time) },
    `#${row.seq}`,
  );
  return el(
    "p.event",
    null,
    el("span", null, content),
    unverified && el("span.badge.bad", null, "not verified"),
    link,
  );
}

function gone(ledger, row) {
  if (!row.gone) return muted("The record does not say.");
  if (ledger.verdict === "checking" || ledger.standingOf(row) !== "passed")
    return muted("The detail is not here.");
  const withheld = ledger.chain.withheld.has(row.seq);
  return muted(
    withheld
      ? "The detail was withheld from this export."
      : `The detail was ${row.gone === "erased" ? "erased" : "lost"}, as a later record says.`,
  );
}

const membersOf = (members, omitted) =>
  Object.entries(members)
    .filter(([name]) => name !== "salt" && !omitted.includes(name))
    .map(([name, value]) => [name, digest(value) ?? value]);

function digest(value) {
  if (typeof value?.sha256 !== "string" || !Number.isInteger(value.bytes)) return null;
  // An agent's own input may have these two members, and must not hide the rest behind them.
  if (Object.keys(value).length > 2 || !/^[0-9a-f]{64}$/.test(value.sha256)) return null;
  return el(
    "span",
    { title: value.sha256 },
    `${countOf(value.bytes, "byte")}, kept as hash `,
    code(value.sha256.slice(0, 12)),
  );
}

function indented(json) {
  try {
    return JSON.stringify(JSON.parse(json), null, 2);
  } catch {
    return json; // masking can leave it short of JSON
  }
}
