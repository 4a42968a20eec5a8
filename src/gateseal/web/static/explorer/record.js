// One record: whether it can be believed, the story around it, and its exact bytes.

import { el, fill } from "../common/dom.js";
import { badge, block, code, copyButton, empty, facts, notice } from "../common/parts.js";
import { linkTo } from "../common/route.js";
import { asText, dayAndTime, sentence, shorten } from "../common/text.js";
import { stateOf } from "./actions.js";
import { readLoosely } from "./records.js";
import { story } from "./story.js";

const LONGEST_SHOWN = 1024 * 1024;

export function recordPanel() {
  const element = el("article.record.card", { tabindex: -1, "aria-label": "Record", hidden: true });
  let shown = { chosen: null };

  function update(ledger, chosen, row, closed) {
    const state =
      row &&
      String([
        ledger.verdict,
        stateOf(row.root, ledger.now),
        (row.root.related ?? [row]).map((each) => ledger.standingOf(each)),
      ]);
    const moved = chosen !== shown.chosen;
    const before = shown;
    shown = { chosen, row, state };
    element.hidden = chosen === null;
    if (chosen === null) {
      if (moved) (listed(before.row) ?? listed(before.row?.root))?.focus();
    } else if (moved || row !== before.row || state !== before.state || !row) {
      fill(element, row ? contents(ledger, row) : missing(ledger, chosen));
      if (moved || !before.row) reveal();
    }
    element.querySelector("[data-focus=close]")?.setAttribute("href", closed);
  }

  function reveal() {
    element.scrollTop = 0;
    const current = document.querySelector(".row[aria-current]");
    // On a phone the record takes the list's place.
    if (current?.checkVisibility()) current.scrollIntoView({ block: "nearest" });
    else element.focus();
  }

  return { element, update };
}

const listed = (row) => document.querySelector(`[data-focus="row-${row?.position}"]`);
const closeLink = () => el("a.button.small", { "data-focus": "close" }, "Close");

function missing(ledger, chosen) {
  if (ledger.verdict === "checking") return empty("plain", "Opening the ledger");
  return empty("search", `There is no record ${shorten(chosen, 20)}`, closeLink());
}

function contents(ledger, row) {
  const { record, body } = readLoosely(row.line);
  const link = () => location.href.split("#")[0] + linkTo({ record: row.link });
  const text = (value) => block(shorten(asText(value), LONGEST_SHOWN));
  return [
    el(
      "header",
      null,
      el("h2", null, `Record ${row.seq}`),
      copyButton("Copy link", link),
      closeLink(),
      el(
        "p.inline.muted",
        null,
        badge(stateOf(row.root, ledger.now)),
        dayAndTime(row.time),
        row.time !== row.sealed &&
          row.kind === "transcript" &&
          `(sealed ${dayAndTime(row.sealed)})`,
      ),
    ),
    doubt(ledger, row),
    story(ledger, row),
    el(
      "details",
      null,
      el("summary", null, "The sealed bytes"),
      facts([
        ["Hash", code(asText(record.hash))],
        ["Previous", code(asText(body.previous) || "none")],
        ["Signature", code(asText(record.signature))],
      ]),
      el("h3", null, "Canonical text"),
      text(record.canonical ?? row.line),
      record.detail != null && [el("h3", null, "Detail"), text(record.detail)],
    ),
  ];
}

function doubt(ledger, row) {
  switch (ledger.standingOf(row)) {
    case "broken":
      return notice(
        "bad",
        el("strong", null, "The ledger breaks here. "),
        sentence(ledger.failure ?? ledger.chain.problem),
      );
    case "after":
      return notice("warn", "This comes after the broken record, so nothing vouches for it.");
    case "waiting":
      return notice("plain", "This record has not been checked yet.");
    default:
      return null;
  }
}
