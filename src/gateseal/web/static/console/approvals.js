// The queue, and the ticket that is being read.

import { el, fill, refill } from "../common/dom.js";
import { empty, facts, heading, notice, pathIn } from "../common/parts.js";
import { linkTo, linkWith } from "../common/route.js";
import { duration, relativeTo } from "../common/text.js";
import { Review } from "./review.js";
import { waiverList } from "./waivers.js";

export function approvalsView(live) {
  const [queue, desk] = [el("ul.queue", { "aria-label": "Waiting" }), el(".desk")];
  const about = "While the console is open, held actions wait for your answer.";
  const waivers = waiverList(live);
  const element = el(
    "section",
    null,
    heading("Approvals", about),
    el(".approvals", null, queue, desk),
    waivers.element,
  );
  let review = null;
  let passkeys = null;
  let wasEmpty = false;

  function update(_, parameters) {
    const { tickets } = live.state;
    // The choice goes into the link, so that a change in the queue never swaps what is being read.
    const named = parameters.get("ticket");
    const arrived = wasEmpty && review?.over && named === review.ticket && tickets[0]?.id;
    const chosen = arrived || named || tickets[0]?.id;
    wasEmpty = tickets.length === 0;
    if (chosen && chosen !== named) history.replaceState(null, "", linkWith({ ticket: chosen }));
    refill(
      queue,
      tickets.map((ticket) => entry(ticket, ticket.id === chosen, live.now)),
    );
    const usable = String(live.passkeys.map((passkey) => passkey.key));
    if (!chosen) {
      review = null;
      refill(desk, nothingWaiting(live));
    } else if (review?.ticket !== chosen || usable !== passkeys) {
      review = new Review(live, chosen);
      fill(desk, review.element);
      if (named === chosen) revealOnAPhone(desk, queue);
    }
    passkeys = usable;
    review?.update();
    waivers.update();
  }

  return {
    name: "approvals",
    label: "Approvals",
    apart: true,
    element,
    update,
    count: () => live.state.tickets.length,
  };
}

/** There the ticket is below the queue, and not beside it. */
function revealOnAPhone(desk, queue) {
  if (desk.offsetTop > queue.offsetTop && queue.children.length > 1) desk.scrollIntoView();
}

const age = (milliseconds) =>
  milliseconds < 120000 ? "just now" : `${duration(milliseconds)} ago`;

function entry(ticket, isChosen, now) {
  const link = el(
    "a.card",
    {
      href: linkTo({ view: "approvals", ticket: ticket.id }),
      "aria-current": isChosen && "true",
      "data-focus": ticket.id,
    },
    el(
      "p",
      null,
      el("strong", null, ticket.tool),
      el("span.muted", null, age(now - ticket.created)),
    ),
    facts([
      ["Gate", ticket.gate],
      ["Project", ticket.project && pathIn("", ticket.project)],
      ["Target", el("code", null, relativeTo(ticket.project, ticket.summary))],
      ["Effect", ticket.effects.join("; ")],
      ["Rule", ticket.rules.join(", ")],
      [
        `${ticket.sessions.length} sessions`,
        ticket.sessions.length > 1 && ticket.sessions.join(", "),
      ],
    ]),
  );
  return el("li", null, link);
}

function nothingWaiting(live) {
  const enrol = el(
    "a",
    { href: linkTo({ view: "approvers" }), "data-focus": "enrol" },
    "Add a passkey",
  );
  return [
    live.passkeys.length === 0 && notice("warn", enrol, " to approve from this browser."),
    el(
      ".card",
      null,
      empty(
        "good",
        "Nothing is waiting",
        "An action that needs your signature appears here as soon as it is held.",
      ),
    ),
  ];
}
