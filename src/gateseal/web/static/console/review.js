// Reading one proposal and answering it. The server keeps the time and makes every check.

import { sha256 } from "../common/bytes.js";
import { el, fill, refill } from "../common/dom.js";
import {
  block,
  code,
  copyButton,
  empty,
  exactInput,
  facts,
  field,
  form,
  icon,
  notice,
} from "../common/parts.js";
import { linkTo } from "../common/route.js";
import { duration, shorten } from "../common/text.js";
import { post } from "./api.js";
import { describeOutcome, isAnErrand, outcomeOf } from "./errands.js";
import { passkeyChoice, sign } from "./passkeys.js";
import { isAsShown, waiverChoice } from "./waivers.js";

const GRANT_PREFIX = "gateseal.grant/1 ";
const LONGER_GRANTS = [2, 12, 24].map((hours) => hours * 3600);
const LONGEST_BRIEFED = 400;
const DIFF_ROLES = { "+": "added", "-": "removed" };
const ROUTINE_LINE = /^(format|nonce|session|policy)$/;
const CALLERS = {
  waiting: "Its caller is waiting.",
  "moved on": "Its caller has moved on, and may try again.",
  gone: "Its cycle has ended. Give the approval time to wait for the next.",
};

export class Review {
  element = el("article.review.card.padded", { tabindex: -1 });
  over = false;
  #live;
  #busy = false;
  #shownAt = 0;
  /** What the ticket is for, which is said again with its answer. */
  #subject = null;
  // These outlast a fresh reading, so that nothing that the person typed or chose is lost.
  #message = el("input", { name: "message", autocomplete: "off", maxlength: 2000 });
  #signer;
  #callers = el("div");

  constructor(live, ticket) {
    this.#live = live;
    this.ticket = ticket;
    this.#signer = passkeyChoice(live.passkeys);
    this.#show();
  }

  /** Call this when the queue changes: someone else may have answered. */
  update() {
    const { sessions = [] } = this.#live.state.tickets.find(({ id }) => id === this.ticket) ?? {};
    const who = `${sessions.length} sessions have asked for this: ${sessions.join(", ")}.`;
    const shared = `${who} An approval lets it run once, for the first that comes.`;
    refill(this.#callers, sessions.length > 1 && notice("plain", shared));
    if (!this.#busy && !this.over && this.#live.isSettled(this.ticket, this.#shownAt)) this.#gone();
  }

  async #show(complaint) {
    this.#busy = true;
    // Reading time should not pass in a tab that nobody is looking at.
    while (document.hidden)
      await new Promise((resolve) =>
        document.addEventListener("visibilitychange", resolve, { once: true }),
      );
    try {
      const shown = await post("tickets/show", { ticket: this.ticket });
      this.#shownAt = shown.now;
      const told = shown.briefing.facts.filter(([name]) => ["Project", "Target"].includes(name));
      this.#subject = told.map(([name, text]) => [name, shorten(text, LONGEST_BRIEFED)]);
      this.#ask(shown, complaint);
    } catch (error) {
      if (error.status === 400 && this.#live.isSettled(this.ticket, 0)) this.#gone();
      else this.#failed(error);
    }
    this.#busy = false;
    this.update();
  }

  #failed(error) {
    const again = el("button.small", { onclick: () => this.#busy || this.#show() }, "Try again");
    const feedback = el("div");
    const complaint = notice("bad", el(".inline", null, error.message, again));
    fill(this.element, complaint, feedback, this.#rejection(feedback));
  }

  #ask(shown, complaint) {
    const feedback = el("div", null, complaint && notice("bad", complaint));
    fill(
      this.element,
      el(
        "header",
        null,
        el("h2", null, "Ticket ", code(this.ticket), shown.gate && ` at ${shown.gate}`),
        el("p.muted", null, CALLERS[shown.caller]),
      ),
      this.#callers,
      briefing(shown.briefing),
      el("p.muted", null, "You sign for exactly this text."),
      el("pre.proposal", null, shown.text.split("\n").slice(0, -1).map(proposalLine)),
      feedback,
      this.#live.passkeys.length ? this.#approval(shown, feedback) : this.#withoutAPasskey(),
      this.#rejection(feedback),
    );
    if (complaint) this.element.querySelector("[name=word]")?.focus();
  }

  #approval(shown, feedback) {
    const word = exactInput({ name: "word", required: true });
    const choice = this.#signer;
    const [waiver, span] = [waiverChoice(shown.waivers), spanChoice(shown)];
    const button = el(
      "button.primary.timed",
      { disabled: true },
      icon("key"),
      "Approve with passkey",
    );
    button.style.setProperty("--floor", `${shown.floor_ms}ms`);
    setTimeout(() => (button.disabled = false), shown.floor_ms);
    let drafted = null;

    const approve = async () => {
      const passkey = choice.chosen();
      const wishes = { approver: passkey.key, scope: waiver.chosen(), seconds: span.chosen() };
      const signed = (message) =>
        sign(passkey, message).catch((error) => fill(feedback, notice("bad", error.message)));
      try {
        // A cancelled passkey can be tried again. Anything else starts the reading over.
        if (drafted?.wishes !== JSON.stringify(wishes))
          drafted = { wishes: JSON.stringify(wishes), ...(await draft(shown, word.value, wishes)) };
        shown.showing = drafted.showing;
        const proof = (drafted.proof ||= await signed(drafted.message));
        const waiver_proof = proof && wishes.scope && (await signed(drafted.waiver));
        if (!proof || (wishes.scope && !waiver_proof)) return;
        const sealed = await post("tickets/approve", { draft: drafted.draft, proof, waiver_proof });
        const isOurs = isAnErrand(shown.tool) && !shown.gate;
        const outcome = isOurs && (await outcomeOf(this.ticket).catch(() => null));
        this.#approved(shown, wishes, sealed, outcome);
      } catch (error) {
        await this.#show(error.message);
      }
    };
    return form(
      () => this.#alone(approve),
      waiver.element,
      field(shown.question, word),
      span.element,
      choice.element,
      button,
    );
  }

  #rejection(feedback) {
    const message = this.#message;
    const reject = async () => {
      try {
        const { seq } = await post("tickets/reject", {
          ticket: this.ticket,
          message: message.value,
        });
        this.#end(
          empty("bad", "Rejected", "The agent is told, and it does not run. ", recordLink(seq)),
        );
      } catch (error) {
        fill(feedback, notice("bad", error.message));
      }
    };
    const label = "Or turn it down, with a message for the agent if you like:";
    return form(
      () => this.#alone(reject),
      field(label, message),
      el("button.danger", null, "Reject"),
    );
  }

  #withoutAPasskey() {
    const enrol = el("a", { href: linkTo({ view: "approvers" }) }, "Add a passkey");
    return notice(
      "plain",
      enrol,
      " to approve here, or run ",
      code(`gateseal approve ${this.ticket}`),
      " in a terminal.",
    );
  }

  async #alone(work) {
    if (this.#busy) return;
    this.#busy = true;
    await work();
    this.#busy = false;
    this.update();
  }

  #approved(shown, { seconds, scope }, { seq, waiver }, outcome) {
    const within = seconds ? duration(seconds * 1000) : `${shown.grant_seconds} s`;
    this.#end(
      empty("good", "Approved", `It is good for one run, within ${within}. `, recordLink(seq)),
      outcome && describeOutcome(outcome),
      waiver && notice("good", "Signed waiver ", code(waiver), `. ${shown.waivers[scope]}`),
      !waiver &&
        !outcome &&
        shown.exception &&
        el(
          "details",
          null,
          el("summary", null, "Stop being asked this"),
          el(
            "p.muted",
            null,
            `Add this exception to ${shown.gate ? "that gate's" : "your"} policy.`,
          ),
          block(shown.exception),
          copyButton("Copy", () => shown.exception),
        ),
    );
  }

  #gone() {
    const records = el(
      "a",
      { href: linkTo({ view: "timeline", q: this.ticket }) },
      "See its records",
    );
    this.#end(
      empty(
        "plain",
        "This ticket is not waiting",
        "It has been answered, or has expired. ",
        records,
      ),
    );
  }

  #end(...content) {
    const hadFocus = this.element.contains(document.activeElement);
    this.over = true;
    const [answer, ...more] = content;
    const subject = facts([["Ticket", code(this.ticket)], ...(this.#subject ?? [])]);
    fill(this.element, el(".answered", { role: "status" }, answer, subject, more));
    if (hadFocus) this.element.focus();
  }
}

async function draft(shown, typed, wishes) {
  const drafted = await post("tickets/draft", { showing: shown.showing, typed, ...wishes });
  const grant = JSON.parse(drafted.message.slice(GRANT_PREFIX.length));
  if (!drafted.message.startsWith(GRANT_PREFIX) || grant.proposal !== (await sha256(shown.text))) {
    throw new Error("The grant is not for the text that you were shown, so nothing was signed.");
  }
  if (wishes.scope && !(await isAsShown(drafted, shown.waivers[wishes.scope], grant.proposal))) {
    throw new Error("The waiver is not the one that you were shown, so nothing was signed.");
  }
  return drafted;
}

/** How long the grant waits for its agent. A caller that is waiting uses it at once. */
function spanChoice({ caller, grant_seconds: usual, longest_grant_seconds: longest }) {
  const longer = [...LONGER_GRANTS.filter((each) => each < longest), longest];
  const spans = [usual, ...longer.filter((each) => each > usual)];
  const menu = el(
    "select",
    null,
    spans.map((each) => el("option", null, duration(each * 1000))),
  );
  return {
    element: caller !== "waiting" && spans.length > 1 && field("To be used within", menu),
    chosen: () => (menu.selectedIndex ? spans[menu.selectedIndex] : null),
  };
}

/** A reading aid, which the server draws from the proposal. It is not what is signed. */
function briefing({ facts: told, diff, diff_is_cut: isCut }) {
  const fact = ([name, text], index) => [
    el("dt", null, name !== told[index - 1]?.[0] && name),
    el("dd", null, shorten(text, LONGEST_BRIEFED)),
  ];
  return [
    el("dl.facts.briefing", null, told.map(fact)),
    diff.length > 0 && difference(diff, 1),
    isCut && el("p.muted", null, "The rest is in the text below."),
  ];
}

/** A unified diff, whose first few lines name its file. */
export function difference(lines, headings) {
  const line = (text, index) =>
    el(
      "span",
      { "data-role": index >= headings && DIFF_ROLES[text[0]] },
      shorten(text, LONGEST_BRIEFED),
      new Text("\n"),
    );
  return el("pre.difference", null, lines.map(line));
}

/** The styling adds nothing to the text and hides none of it: copied out, it is the same bytes. */
function proposalLine(line) {
  const at = line.indexOf(": ") + 2;
  const name = line.slice(0, at - 2);
  return el(
    "span",
    { "data-role": roleOf(name, line[at]) },
    el("b", null, line.slice(0, at)),
    el("span", null, line.slice(at), new Text("\n")),
  );
}

function roleOf(name, firstCharacter) {
  if (ROUTINE_LINE.test(name)) return "routine";
  if (name.startsWith("input.changes[")) return DIFF_ROLES[firstCharacter] ?? "context";
  return name.startsWith("input.") ? "input" : name.split(" ")[0];
}

const recordLink = (seq) =>
  seq === null
    ? "Its own gate will seal the record."
    : el("a", { href: linkTo({ view: "timeline", record: seq }) }, "See the record");
