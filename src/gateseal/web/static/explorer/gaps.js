// Runs of records that a ledger lacks, and the `gap` records that say why. See docs/ledger.md.

import { countOf } from "../common/text.js";
import { need } from "./records.js";

const REASONS = ["archive", "repair", "restore"];

export class Gaps {
  /** Each run that was found absent: its first and last `seq`, and the next record's position. */
  holes = [];
  /** Each repair and restore, in words. */
  repairs = [];
  #archived = [];
  #lost = [];

  has(seq) {
    return Number.isInteger(seq) && this.holes.some(([first, last]) => first <= seq && seq <= last);
  }

  /** Take a `gap` record. Returns the runs whose details it says are lost. */
  read({ seq, data }) {
    const { why, records, roots = [], details = [], before = 0, open_ended = false } = data;
    need(
      REASONS.includes(why) &&
        Array.isArray(roots) &&
        roots.every((root) => typeof root === "string" && /^[0-9a-f]{64}$/.test(root)) &&
        Number.isInteger(before) &&
        typeof open_ended === "boolean",
      "it is not a valid gap record",
    );
    requireEarlierRuns(records, seq);
    requireEarlierRuns(details, seq);
    if (why === "archive") {
      // An archive is not shown as a loss, so it must not be able to excuse one.
      need(!details.length && !open_ended, "it is not a valid gap record: an archive loses nothing");
      need(
        roots.length === records.length && records.every(isWholeSubtree),
        "it does not give a whole subtree for each archived run",
      );
      this.#archived = this.#archived.concat(records);
    } else {
      this.#lost = this.#lost.concat(records);
      this.repairs.push(`A ${why}, at record ${seq}: ${describeGap(data)}`);
    }
    return details;
  }

  /** How many absent records are archived and how many lost, and the first that is neither. */
  account() {
    const absent = this.holes.map(([first, last]) => [first, last]);
    const notArchived = without(absent, this.#archived);
    const unexplained = without(notArchived, this.#lost);
    const first = unexplained[0]?.[0];
    return {
      archived: count(absent) - count(notArchived),
      lost: count(notArchived) - count(unexplained),
      first,
      hole: this.holes.find(([, last]) => last >= first),
    };
  }
}

export function describeGap({ why, records, details, open_ended }) {
  if (why === "archive") return `${countOf(count(records), "record")} moved to an archive`;
  const told = [
    count(records) && `${countOf(count(records), "record")} lost`,
    count(details) && `${countOf(count(details), "detail")} lost`,
    open_ended && "an unknown number lost at the end",
  ];
  return told.filter(Boolean).join(", and ") || "nothing lost";
}

export function requireEarlierRuns(runs, seq) {
  let end = -1;
  for (const run of Array.isArray(runs) ? runs : [null]) {
    const [first, last] = isRun(run) ? run : [];
    need(end < first && first <= last && last < seq, "it does not list earlier records, in order");
    end = last;
  }
}

const isRun = (run) => Array.isArray(run) && run.length === 2 && run.every(Number.isInteger);

const count = (runs) =>
  (Array.isArray(runs) ? runs : []).filter(isRun).reduce((sum, [a, b]) => sum + b - a + 1, 0);

function isWholeSubtree([first, last]) {
  const width = last - first + 1;
  return 2 ** Math.round(Math.log2(width)) === width && first % width === 0;
}

/** `runs` are in order. `others` may be in any, and may overlap. */
function without(runs, others) {
  const sorted = others.toSorted(([a], [b]) => a - b);
  const left = [];
  let [at, covered] = [0, -1];
  for (const [first, last] of runs) {
    let from = Math.max(first, covered + 1);
    for (; at < sorted.length && sorted[at][0] <= last; at++) {
      if (from < sorted[at][0]) left.push([from, sorted[at][0] - 1]);
      covered = Math.max(covered, sorted[at][1]);
      from = Math.max(from, covered + 1);
    }
    if (from <= last) left.push([from, last]);
  }
  return left;
}
