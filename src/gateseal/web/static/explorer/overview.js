// The first page. For each project and session: what waits, what changed, what was refused or
// failed, and which hosts were reached. Each line leads to its action.

import { el, refill } from "../common/dom.js";
import { badge, code, heading, notice, pathIn } from "../common/parts.js";
import { linkTo } from "../common/route.js";
import { countOf, number } from "../common/text.js";
import { filterFor, isAnAction, recordsOf, sessionsOf, stateOf, titleOf } from "./actions.js";
import { describe } from "./list.js";
import { paged, spanOf } from "./sessions.js";

const PAGE = 10;
const MOST_LINES = 6;
const STOPPED = "denied rejected expired failed abandoned unknown ungated changed".split(" ");
// Of a repository's own files, only its refs mean something to a reader.
const GITS_OWN = /\/\.git\/(?!refs\/|HEAD$)/;

export function overviewView() {
  const content = el("div");
  const about = heading("Overview", "What each session did, and what it left for you.");

  function update(ledger, parameters) {
    const now = ledger.now;
    const isWaiting = (row) =>
      row.root === row && row.decision === "ask" && stateOf(row, now) === "waiting";
    const waiting = ledger.rows.filter(isWaiting).length;
    const all = el(
      "a",
      { href: linkTo({ view: "timeline", state: "waiting" }) },
      countOf(waiting, "action"),
    );
    const draw = (sessions) =>
      [...Map.groupBy(sessions, (session) => session.project)].map(([project, its]) => [
        el("h2.project", null, project ? pathIn("", project) : "No project"),
        its.map((session) => card(ledger, session)),
      ]);
    refill(
      content,
      waiting > 0 && notice("warn", all, waiting === 1 ? " waits" : " wait", " for an answer."),
      paged(sessionsOf(ledger), PAGE, parameters, draw),
    );
  }

  return {
    name: "overview",
    label: "Overview",
    element: el("section", null, about, content),
    update,
  };
}

/** Each list has `[action, word, what]`, oldest first. A path or a host is there once. */
function review(ledger, session) {
  const [waiting, stopped, changed, reached] = [[], [], new Map(), new Map()];
  const now = ledger.now;
  for (const action of session.actions) {
    const [state, records] = [stateOf(action, now), recordsOf(action)];
    if (state === "waiting") waiting.push([action, state]);
    if (STOPPED.includes(state)) stopped.push([action, state]);
    if (state === "abandoned") continue;
    for (const row of records) {
      for (const { verb, path } of row.changed) {
        if (!GITS_OWN.test(path)) changed.set(path, [action, verb, path]);
      }
      if (row.decision !== "allow" && row.kind !== "connected") continue;
      for (const host of row.hosts) reached.set(host, [action, null, host]);
      if (records.some((each) => each.changes)) continue;
      // Nothing was seen to change, or nothing was looked at, so only the release can be told of.
      for (const { verb, path } of row.places) {
        const isNews = ["write", "delete"].includes(verb) && !changed.has(path);
        if (isNews && !path.startsWith("/dev/")) changed.set(path, [action, `may ${verb}`, path]);
      }
    }
  }
  return { waiting, stopped, changed: [...changed.values()], reached: [...reached.values()] };
}

function card(ledger, session) {
  const { waiting, stopped, changed, reached } = review(ledger, session);
  const timeline = (more) => linkTo({ view: "timeline", ...filterFor(session), ...more });
  const part = (title, lines, show, rest) => {
    const line = ([action, word, what]) => {
      const isAnswerable = word === "waiting" && ledger.isLocal;
      const place = isAnswerable
        ? linkTo({ view: "approvals", ticket: action.ticket })
        : timeline({ record: action.link });
      const isDoubtful = ["broken", "after"].includes(ledger.standingOf(recordsOf(action).at(-1)));
      const doubt = isDoubtful && el("span.badge.bad", null, "not verified");
      return el(
        "li",
        null,
        el("a.item", { href: place }, word && badge(word), show(what ?? action), doubt),
      );
    };
    const more = lines.length - MOST_LINES;
    return el(
      "section",
      { "aria-label": title },
      el("h3", null, title, el("span.muted", null, ` ${number(lines.length)}`)),
      el("ul", null, lines.slice(-MOST_LINES).reverse().map(line)),
      lines.length === 0 && el("p.muted", null, session.gone ? "None can be told." : "None."),
      more > 0 && el("a", { href: rest }, `and ${number(more)} more`),
    );
  };
  const hasDiff = ledger.isLocal && session.id && changed.length > 0;
  const diffs = linkTo({ view: "changes", session: session.id });
  const actions = countOf([...session.actions].filter(isAnAction).length, "action");
  return el(
    "article.night.card",
    null,
    el(
      "header",
      null,
      el("strong", null, titleOf(session)),
      el("span.muted", null, spanOf(session)),
      el("a", { href: timeline() }, actions),
      hasDiff && el("a", { href: diffs }, "Diffs and undo"),
    ),
    part("Waiting for you", waiting, describe, timeline({ state: "waiting" })),
    part("Changed", changed, (path) => pathIn(session.project, path), hasDiff ? diffs : timeline()),
    part("Refused or failed", stopped, describe, timeline()),
    part("Hosts reached", reached, code, timeline({ effect: "reach" })),
  );
}
