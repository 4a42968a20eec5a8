// The frame around the views: navigation, the verdict, and opening another export.

import { el, fill, refill } from "../common/dom.js";
import { icon, notice } from "../common/parts.js";
import { go, linkTo, linkWith, route } from "../common/route.js";
import { FILTERS } from "./filters.js";
import { parseKey } from "./keys.js";
import { Ledger } from "./ledger.js";
import { fileLines } from "./sources.js";
import { drawVerdict } from "./verdict.js";

/** A view is `{ name, label, element, update(ledger, parameters) }`, and may have `count()`.
    One that shows nothing of the ledger is `apart`, and has the verdict only when that is bad.
    One that is `unlisted` has no tab. */
export class Shell {
  #views;
  #own;
  #usualKey;
  /** Another export, and its file's name. */
  #opened = null;
  #complaint = null;
  #tabs = el("nav.tabs", { "aria-label": "Views" });
  #verdict = el("div", { role: "status" });
  #fileNotice = el("div");
  #stage = el("div");
  /** For what concerns every view, such as a lost connection. */
  alerts = el("div");
  current = null;

  constructor(views, ledger, usualKey = () => null) {
    this.#usualKey = usualKey;
    this.#views = views;
    const picker = el("input", { type: "file", hidden: true, onchange: () => this.#pick(picker) });
    const main = el("main.width", { tabindex: -1 }, this.alerts, this.#fileNotice, this.#stage);
    fill(
      document.getElementById("app"),
      el("button.skip", { onclick: () => main.focus() }, "Skip to the content"),
      el(
        "header.top",
        null,
        el(
          ".width",
          null,
          el(".brand", null, icon("gate"), "Gateseal"),
          this.#tabs,
          el(
            "button.small",
            { onclick: () => picker.click(), title: "Or drop one onto this page" },
            "Open an export",
          ),
          picker,
        ),
      ),
      this.#verdict,
      main,
    );
    addEventListener("hashchange", () => this.draw());
    addEventListener("keydown", focusSearch);
    this.#acceptDrops();
    this.show(ledger);
  }

  get ledger() {
    return route().get("export") === this.#opened?.name ? this.#opened.ledger : this.#own;
  }

  /** Make this the page's own ledger. */
  show(ledger) {
    this.#own = this.#watch(ledger);
    this.draw();
  }

  draw() {
    const parameters = this.#parameters();
    this.ledger.trust(parseKey(parameters.get("key").trim()));
    this.#drawFileNotice();
    const name = parameters.get("view") ?? impliedView(parameters);
    const view = this.#views.find((each) => each.name === name) ?? this.#views[0];
    if (view !== this.current) {
      this.current = view;
      fill(this.#stage, view.element);
      scrollTo(0, 0);
    }
    const waiting = this.#views.find((each) => each.count)?.count();
    document.title = `${waiting ? `(${waiting}) ` : ""}${view.label} · Gateseal`;
    refill(
      this.#tabs,
      this.#views.filter((each) => !each.unlisted).map((each) => tab(each, each === view)),
    );
    drawVerdict(this.#verdict, this.ledger, parameters);
    this.#verdict.hidden = Boolean(view.apart) && this.ledger.verdict !== "broken";
    view.update(this.ledger, parameters);
  }

  /** The route as it applies to the ledger on show. `key` is the one to check that against. */
  #parameters() {
    const parameters = route();
    const isOwn = this.ledger === this.#own;
    if (isOwn && parameters.has("export")) parameters.delete("record");
    const theirs = !isOwn && parameters.get("export_key");
    parameters.set("key", theirs || parameters.get("key") || this.#usualKey() || "");
    return parameters;
  }

  #drawFileNotice() {
    const name = route().get("export");
    const isOpen = this.ledger !== this.#own;
    const about = isOpen
      ? ["Showing the export", el("strong", null, name)]
      : ["This link is for the export", el("strong", null, name), "Open that file to follow it."];
    const close = el(
      "button.small",
      { onclick: () => this.#close() },
      isOpen ? "Close it" : "Stay with this ledger",
    );
    refill(
      this.#fileNotice,
      this.#complaint && notice("bad", this.#complaint),
      name !== null && notice(isOpen ? "plain" : "warn", el(".inline", null, about, close)),
    );
  }

  #watch(ledger) {
    ledger.addEventListener("change", () => ledger === this.ledger && this.draw());
    ledger.addEventListener(
      "progress",
      () => ledger === this.ledger && drawVerdict(this.#verdict, ledger, this.#parameters()),
    );
    return ledger;
  }

  #pick(picker) {
    this.#open(picker.files[0]);
    picker.value = "";
  }

  async #open(file) {
    if (!file) return;
    const ledger = this.#watch(new Ledger(null, { openedFile: true }));
    try {
      const lines = await fileLines(file);
      const isLinkedTo = route().get("export") === file.name && this.ledger === this.#own;
      this.#opened = { ledger, name: file.name };
      this.#complaint = null;
      go(
        isLinkedTo
          ? linkWith({})
          : linkTo({ view: "timeline", export: file.name, export_key: null }),
      );
      this.draw();
      await ledger.append(lines);
    } catch (error) {
      // The verdict on show must not be taken for a verdict on this file.
      const cause = error instanceof TypeError ? "it is not valid text" : error.message;
      this.#close(
        `${file.name} was not opened: ${cause}. The verdict above is not about that file.`,
      );
    }
  }

  #close(complaint = null) {
    this.#opened = null;
    this.#complaint = complaint;
    go(linkTo({ view: "timeline", export: null, export_key: null }));
    this.draw();
  }

  #acceptDrops() {
    const hasFiles = (event) => event.dataTransfer.types.includes("Files");
    addEventListener("dragover", (event) => {
      if (!hasFiles(event)) return;
      event.preventDefault();
      document.body.classList.add("dropping");
    });
    addEventListener("dragleave", () => document.body.classList.remove("dropping"));
    addEventListener("drop", (event) => {
      if (!hasFiles(event)) return;
      event.preventDefault();
      document.body.classList.remove("dropping");
      this.#open(event.dataTransfer.files[0]);
    });
  }
}

function impliedView(parameters) {
  if (parameters.has("ticket")) return "approvals";
  return ["record", ...FILTERS].some((name) => parameters.has(name)) ? "timeline" : null;
}

function tab(view, isCurrent) {
  const count = view.count?.();
  const attributes = {
    href: linkTo({ view: view.name }),
    "aria-current": isCurrent && "page",
    "data-focus": view.name,
  };
  return el("a", attributes, view.label, count > 0 && el("span.count", null, count));
}

function focusSearch(event) {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
}
