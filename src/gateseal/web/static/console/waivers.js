// Waivers: choosing one to sign with a grant, and listing those in force.

import { sha256 } from "../common/bytes.js";
import { el, fill } from "../common/dom.js";
import { code, notice } from "../common/parts.js";
import { post } from "./api.js";

const WAIVER_PREFIX = "gateseal.waiver/1 ";

/** `offered` has each scope's words. The choice is null until the person picks one. */
export function waiverChoice(offered) {
  const option = (scope, title, words) =>
    el(
      "label",
      null,
      el("input", { type: "radio", name: "scope", value: scope, checked: !scope }),
      el("span", null, el("strong", null, title), el("span.muted", null, words)),
    );
  const scopes = ["session", "project"].filter((scope) => scope in offered);
  const element =
    scopes.length > 0 &&
    el(
      "fieldset.scopes",
      null,
      el("legend", null, "Approve it"),
      option("", "Just this once", "The next one like it asks again."),
      scopes.map((scope) => option(scope, `With a waiver for this ${scope}`, offered[scope])),
      el("p.muted", null, "A waiver is a second signature, so your passkey asks twice."),
    );
  return { element, chosen: () => (element && element.querySelector(":checked").value) || null };
}

/** Whether the waiver to be signed holds these very words, and comes with this proposal. */
export async function isAsShown({ waiver, terms }, words, proposal) {
  if (!waiver.startsWith(WAIVER_PREFIX)) return false;
  const signed = JSON.parse(waiver.slice(WAIVER_PREFIX.length));
  return (
    signed.proposal === proposal &&
    signed.terms === (await sha256(terms)) &&
    JSON.parse(terms).words === words
  );
}

export function waiverList(live) {
  const [list, feedback] = [el("ul.roster.card", { "aria-label": "Waivers" }), el("div")];
  const title = el("h2", null, "Waivers in force");
  const element = el("section.waivers", { hidden: true }, title, feedback, list);
  // Another gate's stays in force until that gate has collected the revocation.
  const revoked = new Set();
  let drawn = null;

  async function revoke(id) {
    try {
      await post("waivers/revoke", { waiver: id });
      revoked.add(id);
      fill(feedback, notice("good", "Revoked ", code(id), ". Its like will be asked about again."));
    } catch (error) {
      fill(feedback, notice("bad", error.message));
    }
    update();
  }

  function entry({ id, words, approver, gate }) {
    const name = live.state.approvers.find((each) => each.key === approver)?.name ?? approver;
    return el(
      "li",
      null,
      el(
        "div",
        null,
        el("p", null, words),
        el("p.muted", null, code(id), `, signed by ${name}`, gate && ` at ${gate}`),
      ),
      el("button.small.danger", { onclick: () => revoke(id), "data-focus": id }, "Revoke"),
    );
  }

  function update() {
    const waivers = live.state.waivers.filter(({ id }) => !revoked.has(id));
    const ids = String(waivers.map(({ id }) => id));
    if (ids !== drawn) fill(list, waivers.map(entry));
    drawn = ids;
    list.hidden = waivers.length === 0;
    element.hidden = list.hidden && !feedback.hasChildNodes();
  }

  return { element, update };
}
