// The timeline: search and filters, the chart, the list, and the chosen record beside it.

import { debounced, el, fill, refill } from "../common/dom.js";
import { empty, exactInput, icon } from "../common/parts.js";
import { go, linkTo, linkWith, replace } from "../common/route.js";
import { dayAndTime, number, shorten } from "../common/text.js";
import { STATES } from "./actions.js";
import { chart } from "./chart.js";
import { FILTERS, GROUPS, isFolded, select } from "./filters.js";
import { list, pageOf } from "./list.js";
import { recordPanel } from "./record.js";

const MOST_CHOICES = 200;
const MENUS = ["state", "project", "effect", "tool", "kind"];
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
  const path = exactInput({
    placeholder: "A file or folder",
    "aria-label": "Filter by path",
    oninput: debounced(() => replace(narrowed({ path: path.value })), 120),
  });
  const everyRecord = el("input", {
    type: "checkbox",
    onchange: () => go(narrowed({ rows: everyRecord.checked ? "records" : null })),
  });
  const menus = Object.fromEntries(MENUS.map((name) => [name, menu(name, `Any ${name}`)]));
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
    el(
      ".filters",
      null,
      path,
      Object.values(menus),
      el("label", null, everyRecord, "Every record"),
    ),
  );
  const element = el(
    "section.timeline",
    {
      onkeydown: (event) => event.key === "Escape" && event.target !== search && go(closed),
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
      const known = last.ledger === ledger ? last.known : noChoicesYet();
      last = { ledger, question, known, ...select(ledger.rows, parameters, ledger.now) };
      const learn = (name, value) => known[name].size < MOST_CHOICES && known[name].add(value);
      for (const row of ledger.rows.slice(known.rows)) {
        for (const name of ["project", "tool", "kind"]) learn(name, row[name]);
        for (const effect of row.effects) learn("effect", effect);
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
    if (document.activeElement !== path) path.value = parameters.get("path") ?? "";
    const folded = isFolded(parameters);
    everyRecord.checked = !folded;
    const chosen = parameters.get("record");
    element.classList.toggle("reading", chosen !== null);
    const row = ledger.linked(chosen);
    const listed = folded ? row?.root : row;
    const page = pageOf(last.rows, listed, parseInt(parameters.get("page")));
    closed = linkWith({ record: null, page: page > 1 ? page : null });
    refill(
      rows,
      last.rows.length ? list(ledger, last.rows, listed, page, folded) : nothing(ledger),
    );
    panel.update(ledger, chosen, row, closed);
  }

  return { name: "timeline", label: "Timeline", element, update };
}

const noChoicesYet = () => ({
  ...Object.fromEntries(MENUS.map((name) => [name, new Set()])),
  state: new Set(STATES),
  rows: 0,
});

function menu(name, label) {
  const onchange = (event) => go(narrowed({ [name]: event.target.value }));
  return el("select", { "aria-label": `Filter by ${name}`, onchange }, new Option(label, ""));
}

function offer(control, values, chosen) {
  const sorted = [...new Set([chosen, ...values])].filter(Boolean).sort();
  // Drawing it again would close it under the reader's hand.
  if (String(sorted) !== String([...control.options].slice(1).map((option) => option.value))) {
    const option = (value) =>
      Object.assign(el("option", null, value.length > 40 ? `…${value.slice(-39)}` : value), {
        value,
      });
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
    parameters.get("gone") &&
      chip(`Details ${shorten(parameters.get("gone"), 40)}`, { gone: null }),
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
