// What the console's server does itself once an approver has signed: a policy save, or an undo.

import { el } from "../common/dom.js";
import { notice } from "../common/parts.js";
import { linkTo } from "../common/route.js";
import { post } from "./api.js";

export const isAnErrand = (tool) => ["gateseal:save-policy", "gateseal:undo"].includes(tool);

/** It has `done` and `seq`, or `error`, or the `ticket` if that is still waiting. */
export const outcomeOf = (ticket) => post("errands/outcome", { ticket });

export function describeOutcome({ error, done, seq }) {
  if (error) return notice("bad", error);
  const record = el("a", { href: linkTo({ view: "timeline", record: seq }) }, "See the record");
  return notice("good", done, " ", record);
}

/** Wait for the ticket to be answered, here or anywhere else, or to expire. */
export function ending(live, { ticket, now }) {
  return new Promise((resolve) => {
    async function look() {
      if (!live.isSettled(ticket, now)) return;
      // After a failed request, the next change asks again.
      const told = await outcomeOf(ticket).catch(() => ({ ticket }));
      if (told.ticket) return;
      live.removeEventListener("change", look);
      resolve(told);
    }
    live.addEventListener("change", look);
    look();
  });
}

export function waitingNotice(words, ticket) {
  const cancel = () =>
    post("tickets/reject", { ticket, message: "It was cancelled." }).catch(
      () => (button.textContent = "Try again to cancel"),
    );
  const button = el("button.small", { onclick: cancel }, "Cancel");
  const how = " Approve it below, or in a terminal, while the console runs.";
  return notice("warn", el(".inline", null, words + how, button));
}
