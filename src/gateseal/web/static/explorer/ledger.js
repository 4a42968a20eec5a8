// A ledger as the views see it: its rows, how they belong together, and how far it is verified.

import { breathe } from "../common/dom.js";
import { asList, asText } from "../common/text.js";
import { Chain } from "./chain.js";
import { parseKey } from "./keys.js";
import { readLoosely } from "./records.js";
import { FAILED_ANSWERS, toRow } from "./rows.js";

// Browsers check signatures on the page's own thread, so a batch has to fit in about a frame.
const BATCH = 40;
const REDRAW_WHILE_LOADING_MS = 1000;
const PROGRESS_MS = 250;

/** It sends `change` when the views should be drawn again, and `progress` as checking goes on. */
export class Ledger extends EventTarget {
  rows = [];
  chain = null;
  /** The reader's key, from outside. Without it the chain is checked against its own. */
  trustedKey = null;
  /** Why nothing can be said: there is no record, no key, or no Ed25519 in this browser. */
  failure = null;
  /** How far the gate's clock is ahead of this browser's, if that is known. */
  skew = 0;
  #embeddedKey;
  #appending = false;
  #loaded = false;
  #settled = false;
  #checking = null;
  #bySeq = new Map();
  #holds = new Map();

  constructor(embeddedKey = null, { local = false, openedFile = false } = {}) {
    super();
    this.isOpenedFile = openedFile;
    this.isLocal = local;
    this.#embeddedKey = embeddedKey;
  }

  get verdict() {
    if (this.failure || this.chain?.problem) return "broken";
    if (!this.#settled) return "checking";
    return this.trustedKey ? "verified" : "unpinned";
  }

  get now() {
    return Date.now() + this.skew;
  }

  find(seq) {
    return this.#bySeq.get(seq);
  }

  linked(link) {
    const [, byLine, number] = /^(line-)?(\d+)$/.exec(link) ?? [];
    return byLine ? this.rows[number] : this.find(Number(number));
  }

  /** `passed`, `broken`, `after` the broken one, or `waiting` its turn. */
  standingOf(row) {
    const checked = this.chain?.checked ?? 0;
    if (row.position < checked) return "passed";
    if (this.verdict !== "broken") return "waiting";
    return row.position === checked ? "broken" : "after";
  }

  trust(key) {
    if (key === this.trustedKey) return;
    this.trustedKey = key;
    if (this.#loaded) this.#check();
    this.#changed();
  }

  /** Take more lines, from an iterable of arrays of them, and check them. */
  async append(batches) {
    let drawn = -Infinity;
    this.#appending = true;
    for await (const lines of batches) {
      for (let at = 0; at < lines.length; at += BATCH) {
        for (const line of lines.slice(at, at + BATCH)) this.#add(line);
        if (!this.#loaded && performance.now() - drawn > REDRAW_WHILE_LOADING_MS) {
          this.#changed();
          drawn = performance.now();
        }
        await breathe();
      }
    }
    this.#appending = false;
    this.#loaded = true;
    this.#check();
    this.#changed();
  }

  #add(line) {
    const row = toRow(line, this.rows.length);
    const earlier = FAILED_ANSWERS.includes(row.kind)
      ? this.#holds.get(row.ticket)
      : this.find(row.refers);
    row.root = earlier?.root ?? row;
    if (earlier) {
      (row.root.related ??= [row.root]).push(row);
      for (const name of ["session", "project", "tool", "summary"]) row[name] ||= row.root[name];
      row.isPart ||= earlier.isPart;
    } else if (row.decision === "ask" && row.ticket) {
      this.#holds.set(row.ticket, row);
    }
    const launch = row.kind === "connected" && this.find(row.cycle);
    if (launch) Object.assign(row, { session: launch.session, project: launch.project });
    this.#noteErased(row.erases);
    // A link names a record by its `seq`, unless a broken ledger has two of those.
    row.link = this.#bySeq.has(row.seq) || row.seq < 0 ? `line-${row.position}` : row.seq;
    if (!this.#bySeq.has(row.seq)) this.#bySeq.set(row.seq, row);
    this.rows.push(row);
  }

  #noteErased(ranges) {
    let at = 0;
    // The ranges are in order, and `at` keeps a broken record's from going over rows again.
    for (const [first, last] of ranges.map(asList)) {
      if (![first, last].every(Number.isInteger)) continue;
      for (at = this.#positionOf(first, at); this.rows[at]?.seq <= last; at++) {
        this.rows[at].gone &&= "erased";
      }
    }
  }

  /** Of the first row at or after `seq`, which a gap may have moved forward. */
  #positionOf(seq, low) {
    for (let high = this.rows.length; low < high;) {
      const middle = (low + high) >> 1;
      if (this.rows[middle].seq < seq) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  async #check() {
    const key = this.trustedKey ?? this.#embeddedKey ?? this.#openingKey();
    try {
      this.failure = null;
      if (this.rows.length === 0) this.failure = "the ledger is empty, which proves nothing";
      else if (key === null) this.failure = "its first record names no key";
      else await this.#checkAgainst(key);
    } catch (error) {
      this.failure = `this browser could not check it (${error.message}). Use a current one, or gateseal verify`;
    }
    this.#changed();
  }

  async #checkAgainst(key) {
    if (this.chain?.firstKey !== key) {
      this.#settled = false;
      this.chain = new Chain(key);
    }
    const chain = this.chain;
    if (this.#checking === chain) return;
    this.#checking = chain;
    let told = performance.now();
    while (this.chain === chain && !chain.problem && chain.checked < this.rows.length) {
      await chain.extend(
        this.rows.slice(chain.checked, chain.checked + BATCH).map((row) => row.line),
      );
      if (performance.now() - told > PROGRESS_MS) {
        this.dispatchEvent(new Event("progress"));
        told = performance.now();
      }
      await breathe();
    }
    if (this.chain !== chain) return;
    // The record of a gap or an erasure comes afterwards, so it may still be on its way.
    if (!this.#appending) chain.requireGapsSealed(this.rows);
    if (this.isLocal && !this.#appending) chain.requireDetails();
    this.#checking = null;
    this.#settled = true;
  }

  #openingKey() {
    return this.rows.length ? parseKey(asText(readLoosely(this.rows[0].line).data.key)) : null;
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
