// What one action or session changed, as diffs, and putting it back.

import { el, fill } from "../common/dom.js";
import { badge, block, code, empty, form, heading, notice, pathIn } from "../common/parts.js";
import { linkTo } from "../common/route.js";
import { countOf } from "../common/text.js";
import { post } from "./api.js";
import { describeOutcome, ending, waitingNotice } from "./errands.js";
import { Review, difference } from "./review.js";

const MOST_UNFOLDED = 10;
const DOUBTS = {
  during: "It changed while that call ran. An editor may have done it instead.",
  shared: "Several calls were running, and any of them may have done it.",
};

export function changesView(live) {
  const element = el("section");
  let shown = null;

  function update(ledger, parameters) {
    const session = parameters.get("session");
    const chosen = session ? { session } : { seq: parseInt(parameters.get("of")) };
    if (shown === JSON.stringify(chosen)) return;
    shown = JSON.stringify(chosen);
    const [undoing, diffs] = [el(".undoing"), el(".column")];
    const of = session ? ["session ", code(session)] : `record ${chosen.seq}`;
    fill(element, heading("Changes", "What was seen to change during ", of, "."), undoing, diffs);
    const fail = (error) => fill(undoing, notice("bad", error.message));

    async function undo(request) {
      const answer = await post("changes/undo", request);
      const { ticket } = answer;
      if (ticket)
        fill(undoing, waitingNotice("Not undone yet.", ticket), new Review(live, ticket).element);
      fill(undoing, describeOutcome(ticket ? await ending(live, answer) : answer), offer);
    }

    async function plan(request) {
      const planned = await post("changes/plan", request);
      const carryOut = (force) => undo({ ...request, force }).catch(fail);
      fill(undoing, describePlan(planned, carryOut), request.path && offer);
      undoing.scrollIntoView({ block: "nearest" });
    }

    const offer = form(() => plan(chosen).catch(fail), el("button", null, "Plan an undo"));
    const offerFor = (path) =>
      form(() => plan({ ...chosen, path }).catch(fail), el("button.small", null, "Undo only this"));
    post("changes/show", chosen).then(({ changes, more }) => {
      const nothing = empty(
        "plain",
        "No change is known",
        "None was seen, or its copy has been pruned or erased.",
      );
      fill(undoing, changes.length > 0 && offer);
      fill(
        diffs,
        changes.map((change) =>
          describeChange(
            ledger,
            change,
            changes.length <= MOST_UNFOLDED,
            changes.length > 1 && offerFor(change.path),
          ),
        ),
        changes.length === 0 && el(".card", null, nothing),
        more > 0 &&
          el("p", null, code("gateseal changes"), ` lists ${countOf(more, "more path")}.`),
      );
    }, fail);
  }

  // A session may go on changing things, so each visit asks again.
  addEventListener("hashchange", () => element.isConnected || (shown = null));
  return { name: "changes", label: "Changes", apart: true, unlisted: true, element, update };
}

function describeChange(ledger, { path, change, seq, how, diff, is_cut: isCut }, open, offer) {
  const record = el("a", { href: linkTo({ view: "timeline", record: seq }) }, `Record ${seq}`);
  return el(
    "details.card.file",
    { open },
    el("summary.item", null, badge(change), pathIn(ledger.find(seq)?.project, path)),
    el("p.muted", null, record, ". ", DOUBTS[how]),
    diff.some(Boolean) && difference(diff, 2),
    isCut && el("p.muted", null, code("gateseal changes --diff"), " has the rest."),
    offer,
  );
}

function describePlan({ steps, conflicts, left, beyond }, undo) {
  const part = (title, lines) =>
    lines.length > 0 && [el("h3", null, title), block(lines.join("\n"))];
  const force = conflicts.length > 0;
  const advice = "Choose single files below, or overwrite those edits. Undo keeps a copy of them.";
  const button = el("button.primary", null, force ? "Undo, and overwrite them" : "Undo");
  return el(
    ".card.padded",
    null,
    el("h2", null, steps.length ? "What an undo would do" : "There is nothing to put back"),
    part("Steps", steps),
    part("Left as it is", left),
    part("Undo cannot take back", beyond),
    part("Later edits that are in the way", conflicts),
    force && notice("warn", advice),
    steps.length > 0 && form(() => undo(force), button),
  );
}
