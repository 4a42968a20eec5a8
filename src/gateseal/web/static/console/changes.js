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

    async function undo() {
      const answer = await post("changes/undo", chosen);
      const { ticket } = answer;
      if (ticket)
        fill(undoing, waitingNotice("Not undone yet.", ticket), new Review(live, ticket).element);
      fill(undoing, describeOutcome(ticket ? await ending(live, answer) : answer), offer);
    }

    const plan = async () =>
      fill(
        undoing,
        describePlan(await post("changes/plan", chosen), () => undo().catch(fail)),
      );
    const offer = form(() => plan().catch(fail), el("button", null, "Plan an undo"));
    post("changes/show", chosen).then(({ changes, more }) => {
      const nothing = empty(
        "plain",
        "No change is known",
        "None was seen, or its copy has been pruned or erased.",
      );
      fill(undoing, changes.length > 0 && offer);
      fill(
        diffs,
        changes.map((change) => describeChange(ledger, change, changes.length <= MOST_UNFOLDED)),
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

function describeChange(ledger, { path, change, seq, how, diff, is_cut: isCut }, open) {
  const record = el("a", { href: linkTo({ view: "timeline", record: seq }) }, `Record ${seq}`);
  return el(
    "details.card.file",
    { open },
    el("summary.item", null, badge(change), pathIn(ledger.find(seq)?.project, path)),
    el("p.muted", null, record, ". ", DOUBTS[how]),
    diff.some(Boolean) && difference(diff, 2),
    isCut && el("p.muted", null, code("gateseal changes --diff"), " has the rest."),
  );
}

function describePlan({ steps, conflicts, left, beyond }, undo) {
  const part = (title, lines) =>
    lines.length > 0 && [el("h3", null, title), block(lines.join("\n"))];
  const advice = [
    "To overwrite those, or to choose files, use ",
    code("gateseal undo"),
    " in a terminal.",
  ];
  return el(
    ".card.padded",
    null,
    el("h2", null, steps.length ? "What an undo would do" : "There is nothing to put back"),
    part("Steps", steps),
    part("Left as it is", left),
    part("Undo cannot take back", beyond),
    part("Later edits that are in the way", conflicts),
    conflicts.length > 0
      ? notice("warn", advice)
      : steps.length > 0 && form(undo, el("button.primary", null, "Undo")),
  );
}
