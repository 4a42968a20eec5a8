// The policy studio: the editor and its problems, and saving, which an approver signs for.

import { debounced, el, fill } from "../common/dom.js";
import { badge, code, heading, notice } from "../common/parts.js";
import { countOf } from "../common/text.js";
import { get, post } from "./api.js";
import { Editor, explain } from "./editor.js";
import { describeOutcome, ending, waitingNotice } from "./errands.js";
import { Review } from "./review.js";
import { asker, replayPanel, trialPanel } from "./trials.js";

export function studioView(live) {
  const editor = new Editor(edited);
  const [trial, replay] = [trialPanel(editor), replayPanel(editor, live)];
  const [file, problems, feedback] = [
    el("code"),
    el(".problems", { id: "problems", "aria-live": "polite" }),
    el("div"),
  ];
  const staleness = el("div");
  const unsaved = el("span.badge.warn", { hidden: true }, "not saved");
  const saveButton = el("button.primary.small", { onclick: save, disabled: true }, "Save");
  const revertButton = el("button.small", { onclick: revert }, "Revert");
  const templateButton = el("button.small", { onclick: startAfresh, hidden: true }, "Template");
  const element = el(
    "section",
    { onkeydown: saveByKey },
    heading(
      "Policy",
      "Edit it, see what the edit would do, then save. An approver signs for each save.",
    ),
    feedback,
    staleness,
    el(
      ".studio",
      null,
      el(
        ".card",
        null,
        el("header", null, file, unsaved, templateButton, revertButton, saveButton),
        editor.element,
        problems,
      ),
      el(".column", null, replay.element, trial.element),
    ),
  );
  let saved = null;
  let template = null;
  let valid = false;
  /** The save that waits for a signature: its ticket, and the server's time then. */
  let held = null;
  let stamp = null;

  const check = asker(
    () => post("policy/check", { text: editor.text }),
    (found, error) => {
      valid = Boolean(found?.ok);
      editor.mark(found?.problems ?? []);
      fill(problems, error ? notice("bad", error.message) : describeCheck(found, editor));
      drawButtons();
      trial.refresh();
      replay.refresh();
    },
  );
  const checkSoon = debounced(check, 250);
  const isEdited = () => saved?.text !== undefined && editor.text !== saved.text;

  function edited() {
    drawButtons();
    checkSoon();
  }

  function drawButtons() {
    unsaved.hidden = !isEdited();
    saveButton.disabled = !isEdited() || !valid || held !== null;
    revertButton.disabled = templateButton.disabled = held !== null;
    templateButton.hidden = !template;
    editor.lock(held !== null);
  }

  function tell(...content) {
    fill(feedback, content);
    feedback.scrollIntoView({ block: "nearest" });
    drawButtons();
  }

  function revert() {
    if (isEdited() && !confirm("Drop your edit, and load the file again?")) return;
    tell();
    load({ dropEdit: true });
  }

  function startAfresh() {
    if (isEdited() && !confirm("Drop your edit, and start from the contract template?")) return;
    editor.text = template;
    edited();
  }

  async function load({ dropEdit }) {
    stamp = live.state.policy;
    try {
      const opened = await get("policy");
      if (held || (!dropEdit && opened.base === saved?.base)) return fill(staleness);
      if (isEdited() && !dropEdit) {
        const advice = "Your edit began from the old one. Copy it, and choose Revert.";
        fill(staleness, notice("warn", `The file has changed on disk. ${advice}`));
        return replay.refresh();
      }
      editor.text = opened.text;
      saved = { text: editor.text, base: opened.base };
      template = opened.template;
      if (template && !opened.text) {
        editor.text = template;
        tell(notice("plain", "This is a new contract, from the template. Saving it writes the file."));
      }
      fill(staleness);
      fill(file, opened.file);
      trial.startIn(opened.cwd);
      if (opened.held) {
        editor.text = opened.held.text;
        conclude(opened.held, editor.text);
      }
      check();
    } catch (error) {
      fill(staleness, notice("bad", error.message));
    }
  }

  async function save() {
    const text = editor.text;
    saveButton.disabled = true;
    try {
      await conclude(await post("policy/save", { text, base: saved.base }), text);
    } catch (error) {
      tell(notice("bad", error.message));
    }
  }

  async function conclude(answer, text) {
    if (answer.ticket) {
      held = answer;
      tell(waitingNotice("Not saved yet.", held.ticket), new Review(live, held.ticket).element);
    }
    const outcome = held ? await ending(live, held) : answer;
    held = null;
    if (!outcome.error) saved = { text, base: outcome.base };
    tell(describeOutcome(outcome));
    replay.refresh();
    load({ dropEdit: false });
  }

  function saveByKey(event) {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    saveButton.click();
  }

  addEventListener("beforeunload", (event) => isEdited() && !held && event.preventDefault());

  return {
    name: "policy",
    label: "Policy",
    apart: true,
    element,
    update: () => stamp !== live.state.policy && load({ dropEdit: false }),
  };
}

function describeCheck(found, editor) {
  if (found.problems.length === 0) {
    const examples = found.examples ? `, and ${countOf(found.examples, "example")} passed` : "";
    return notice("good", `Valid: ${countOf(found.rules, "rule")}${examples}.`);
  }
  const item = (problem) =>
    el(
      "button.problem",
      { onclick: () => editor.goTo(problem.line ?? 1, problem.column ?? 1) },
      badge(problem.severity),
      el(
        "span",
        null,
        problem.line && el("strong", null, `Line ${problem.line}. `),
        explain(problem),
        " ",
        problem.place && code(problem.place),
      ),
    );
  return found.problems.map(item);
}
