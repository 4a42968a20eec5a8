// One page of rows, newest first. However long the ledger, only a page is ever in the document.

import { el } from "../common/dom.js";
import { badge, pathIn } from "../common/parts.js";
import { go, linkWith } from "../common/route.js";
import { day, number, time } from "../common/text.js";
import { recordsOf, stateOf } from "./actions.js";
import { summaryOf } from "./rows.js";

const PAGE = 50;

/** Unless a page is named, it is the one with the chosen row. */
export function pageOf(rows, chosen, namedPage) {
  const chosenAt = rows.lastIndexOf(chosen);
  const ownPage = chosenAt < 0 ? 1 : Math.floor((rows.length - 1 - chosenAt) / PAGE) + 1;
  return Math.max(1, Math.min(namedPage || ownPage, Math.ceil(rows.length / PAGE)));
}

/** `rows` are oldest first. */
export function list(ledger, rows, chosen, page, folded) {
  const pages = Math.ceil(rows.length / PAGE);
  const end = rows.length - (page - 1) * PAGE;
  const shown = rows.slice(Math.max(0, end - PAGE), end).reverse();
  const items = shown.map((row, index) => [
    (index === 0 || day(row.time) !== day(shown[index - 1].time)) &&
      el("li.day", null, day(row.time)),
    el("li", null, item(ledger, row, row === chosen, folded)),
  ]);
  const first = (page - 1) * PAGE + 1;
  const turn = (label, to) =>
    el(
      "button.small",
      { "data-focus": label, disabled: to < 1 || to > pages, onclick: () => turnTo(to) },
      label,
    );
  return [
    el("ol.rows", { onkeydown: moveAlong, "aria-label": "Records" }, items),
    el(
      "nav.pager",
      { "aria-label": "Pages" },
      el(
        "span.muted",
        null,
        `${number(first)}–${number(first + shown.length - 1)} of ${number(rows.length)}`,
      ),
      pages > 1 && [turn("Newer", page - 1), turn("Older", page + 1)],
    ),
  ];
}

function turnTo(page) {
  go(linkWith({ page }));
  document.querySelector(".rows").scrollIntoView();
}

function item(ledger, row, isChosen, folded) {
  const records = folded ? recordsOf(row) : [row];
  // An action is only as sure as the least sure of its records.
  const standings = records.map((each) => ledger.standingOf(each));
  const standing = standings.includes("broken") ? "broken" : standings.at(-1);
  const mark = { broken: "broken", after: "not verified" }[standing];
  return el(
    `a.row.${standing}`,
    {
      href: linkWith({ record: row.link, page: null }),
      "aria-current": isChosen && "true",
      "data-focus": `row-${row.position}`,
      "data-follows": row.root !== row && !row.decision && !row.alarming,
    },
    el("span.seq", null, row.seq),
    el("time", null, time(row.time)),
    el("span.word", null, badge(folded ? stateOf(row, ledger.now) : row.word)),
    describe(row),
    el("span.why", null, mark ?? grounds(records)),
  );
}

export function describe(row) {
  const summary = summaryOf(row);
  const isAPath = row.root.places.some((place) => place.path === summary);
  const what = isAPath ? pathIn(row.project, summary) : el("code", null, summary);
  return el("span.what", null, row.tool && el("b", null, row.tool), what);
}

function grounds(records) {
  if (records.some((row) => row.granted)) return "by approval";
  return records[0].waived ? "by waiver" : records[0].rules.join(", ");
}

function moveAlong(event) {
  const links = [...event.currentTarget.querySelectorAll("a")];
  const next =
    links[links.indexOf(event.target) + { ArrowUp: -1, ArrowDown: 1, k: -1, j: 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
}
