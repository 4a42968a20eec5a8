// A ruling's effects and rules, as a record keeps them and as the studio works them out.

import { el } from "./dom.js";
import { badge, code } from "./parts.js";
import { asList, asObject, asText, number, relativeTo } from "./text.js";

const MOST_SHOWN = 100;
const SUBJECTS = new Map(
  Object.entries({ call: "tool", reach: "host", run: "program", launch: "engine" }),
);

export function effectList(effects, project = "") {
  // Every action has its call. It is worth a line only alone, or with a risk.
  const all = asList(effects).map(asObject);
  const telling = all.filter((effect) => effect.kind !== "call" || effect.risks);
  return list(telling.length ? telling : all, (effect) => [
    describe(effect, project),
    effect.note && el("p.muted", null, asText(effect.note)),
  ]);
}

export function reasonList(reasons) {
  const all = asList(reasons).map(asObject);
  const stopping = all.filter((reason) => reason.decision !== "allow");
  if (all.length === 0)
    return el("p.muted", null, "No rule matched, so the policy's default applied.");
  return list(stopping.length ? stopping : all, (reason) => [
    el(".inline", null, badge(asText(reason.decision)), el("strong", null, asText(reason.rule))),
    el("p", null, asText(reason.message)),
    el(
      "p.muted",
      null,
      "Matched by ",
      code(asText(reason.effect?.source) || subject(asObject(reason.effect))),
    ),
  ]);
}

function list(items, show) {
  const more = items.length - MOST_SHOWN;
  return el(
    "ul.stack",
    null,
    items.slice(0, MOST_SHOWN).map((item) => el("li", null, show(item))),
    more > 0 && el("li.muted", null, `and ${number(more)} more`),
  );
}

function describe(effect, project) {
  return el(
    ".inline",
    null,
    el("span.verb", null, asText(effect.kind)),
    subject(effect)
      ? code(relativeTo(project, subject(effect)))
      : el("span.muted", null, `an unknown ${SUBJECTS.get(effect.kind) ?? "path"}`),
    effect.real_path && el("span.muted", null, "really ", code(asText(effect.real_path))),
    effect.recursive && el("span.muted", null, "and everything in it"),
    effect.mode && el("span.muted", null, `in mode ${asText(effect.mode)}`),
    asList(effect.risks).map((risk) => el("span.badge.warn", null, asText(risk))),
  );
}

const subject = (effect) =>
  asText(effect.kind === "call" ? effect.source : (effect.path ?? effect.program ?? effect.host));
