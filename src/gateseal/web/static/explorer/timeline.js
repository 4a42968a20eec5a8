// The timeline: search and filters, the chart, the list, and the chosen record beside it.

import { debounced, el, fill, refill } from "../common/dom.js";
import { empty, icon } from "../common/parts.js";
import { go, linkTo, linkWith, replace } from "../common/route.js";
import { dayAndTime, number, shorten } from "../common/text.js";
import { chart } from "./chart.js";
import { FILTERS, GROUPS, select } from "./filters.js";
import { list, pageOf } from "./list.js";
import { recordPanel } from "./record.js";

const MOST_CHOICES = 200;
const narrowed = (changes) => linkWith({ ...changes, page: null, record: null });

export function timelineView() {
  const search = el("input", {
    type: "search",
    id: "search",
    placeholder: "Search commands, paths, rules",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
    oninput: debounced(() => replace(narrowed({ q: search.value })), 120),
  });
  const menus = { tool: menu("tool", "Any tool"), kind: menu("kind", "Any kind") };
  const [groups, chips, figure, rows] = [
    el("nav.segments"),
    el(".chips"),
    el("div"),
    el(".list.card"),
  ];
  const panel = recordPanel();
  const toolbar = el(
    ".toolbar",
    null,
    el(".search", null, icon("search"), search),
    groups,
    Object.values(menus),
  );
  const element = el(
    "section.timeline",
    {
      onkeydown: (event) =>
        event.key === "Escape" && event.target !== search && go(closed),
    },
    el("h1.unseen", null, "Timeline"),
    toolbar,
    chips,
    el(".split", null, el(".records", null, figure, rows), panel.element),
  );
  let last = {};
  /** The link that closes the record, and leaves the list where it is. */
  let closed;

  function update(ledger, parameters) {
    const question = JSON.stringify([
      ledger.rows.length,
      ...FILTERS.map((name) => parameters.get(name)),
    ]);
    if (last.ledger !== ledger || last.question !== question) {
      const known =
        last.ledger === ledger ? last.known : { rows: 0, tool: new Set(), kind: new Set() };
      last = { ledger, question, known, ...select(ledger.rows, parameters) };
      for (const row of ledger.rows.slice(known.rows)) {
        for (const name in menus) if (known[name].size < MOST_CHOICES) known[name].add(row[name]);
      }
      known.rows = ledger.rows.length;
      for (const name in menus) offer(menus[name], known[name], parameters.get(name));
      refill(
        groups,
        GROUPS.map((group, index) => segment(group, last.counts[index], parameters)),
      );
      refill(chips, activeChips(parameters));
      fill(figure, chart(last.rows));
    }
    if (document.activeElement !== search) search.value = parameters.get("q") ?? "";
    const chosen = parameters.get("record");
    element.classList.toggle("reading", chosen !== null);
    const row = /^\d+$/.test(chosen) ? ledger.rows[chosen] : undefined;
    const page = pageOf(last.rows, row, parseInt(parameters.get("page")));
    closed = linkWith({ record: null, page: page > 1 ? page : null });
    refill(rows, last.rows.length ? list(ledger, last.rows, row, page) : nothing(ledger));
    panel.update(ledger, chosen, row, closed);
  }

  return { name: "timeline", label: "Timeline", element, update };
}

function menu(name, label) {
  const onchange = (event) => go(narrowed({ [name]: event.target.value }));
  return el("select", { "aria-label": `Filter by ${name}`, onchange }, new Option(label, ""));
}

function offer(control, values, chosen) {
  const sorted = [...new Set([chosen, ...values])].filter(Boolean).sort();
  // Drawing it again would close it under the reader's hand.
  if (String(sorted) !== String([...control.options].slice(1).map((option) => option.value))) {
    const option = (value) => Object.assign(el("option", null, shorten(value, 40)), { value });
    fill(control, control.options[0], sorted.map(option));
  }
  control.value = chosen ?? "";
}

function segment([name, label], count, parameters) {
  const current = name === (parameters.get("show") ?? "");
  const attributes = {
    href: narrowed({ show: name }),
    "aria-current": current && "true",
    "data-focus": label,
  };
  return el("a", attributes, label, el("span.muted", null, number(count)));
}

function activeChips(parameters) {
  const chip = (text, changes) =>
    el(
      "a.chip",
      { href: narrowed(changes), title: "Remove this filter" },
      text,
      el("b", { "aria-hidden": "true" }, "×"),
    );
  const [session, from, to] = ["session", "from", "to"].map((name) => parameters.get(name));
  const moment = (text) => (text ? dayAndTime(new Date(Number(text)).getTime()) : "…");
  return [
    session && chip(`Session ${shorten(session, 40)}`, { session: null }),
    (from || to) && chip(`${moment(from)} to ${moment(to)}`, { from: null, to: null }),
  ];
}

function nothing(ledger) {
  if (ledger.rows.length === 0) {
    return empty(
      "plain",
      ledger.verdict === "checking" ? "Opening the ledger" : "There are no records",
    );
  }
  const all = el("a", { href: linkTo({ view: "timeline" }) }, "show every record");
  return empty("search", "No record matches", "Try fewer words, or ", all, ".");
}
