// The agents' sessions, latest first.

import { el, refill } from "../common/dom.js";
import { empty, heading, pathIn, toneOf } from "../common/parts.js";
import { linkTo, linkWith } from "../common/route.js";
import { countOf, dayAndTime, duration, number } from "../common/text.js";
import { filterFor, sessionsOf, titleOf } from "./actions.js";

const PAGE = 60;
const COUNTED = { allow: "allowed", ask: "held", deny: "denied" };

export function sessionsView() {
  const cards = el("div");
  const about = heading("Sessions", "Choose one to see its timeline.");

  function update(ledger, parameters) {
    const draw = (sessions) => el("ul.sessions", null, sessions.map(card));
    refill(cards, paged(sessionsOf(ledger), PAGE, parameters, draw));
  }

  return {
    name: "sessions",
    label: "Sessions",
    element: el("section", null, about, cards),
    update,
  };
}

/** One page of sessions, as `draw` makes it, and the way to the others. */
export function paged(sessions, size, parameters, draw) {
  if (sessions.length === 0) {
    const why = "One appears when an agent acts through the gate.";
    return el(".card", null, empty("plain", "No session yet", why));
  }
  const page = Math.max(1, parseInt(parameters.get("page")) || 1);
  const turn = (label, to) =>
    el("a.button", { href: linkWith({ page: to }), "data-focus": label }, label);
  return [
    draw(sessions.slice((page - 1) * size, page * size)),
    el(
      ".inline",
      null,
      page > 1 && turn("Newer", page - 1),
      page * size < sessions.length && turn("Older", page + 1),
    ),
  ];
}

export const spanOf = ({ from, to }) => `${dayAndTime(from)} · ${duration(to - from)}`;

function card(session) {
  const counts = { allow: 0, ask: 0, deny: 0 };
  for (const { decision } of session.actions) if (decision) counts[decision]++;
  const present = Object.keys(COUNTED).filter((decision) => counts[decision]);
  const share = (decision) => {
    const part = el(`i.${toneOf(decision)}`);
    part.style.flexGrow = counts[decision];
    return part;
  };
  const count = (decision) =>
    el(
      "span",
      null,
      el(`i.${toneOf(decision)}`),
      `${number(counts[decision])} ${COUNTED[decision]}`,
    );
  const link = el(
    "a.card",
    {
      href: linkTo({ view: "timeline", ...filterFor(session) }),
      "data-focus": `session-${session.position}`,
    },
    el("h2", null, titleOf(session)),
    session.project && pathIn("", session.project),
    session.prompt && el("code.muted", null, session.id),
    el("p.muted", null, spanOf(session)),
    el(".shares", null, present.map(share)),
    el(
      ".legend",
      null,
      present.map(count),
      session.alarms > 0 && el("span.badge.bad", null, countOf(session.alarms, "warning")),
    ),
  );
  return el("li", null, link);
}
