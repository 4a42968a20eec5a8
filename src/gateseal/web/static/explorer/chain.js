// The verifier: hashes, links, signatures, key rotations, details and approvals. It touches no page.

import { fromHex, sha256, utf8 } from "../common/bytes.js";
import { Approvals } from "./approvals.js";
import { Gaps, requireEarlierRuns } from "./gaps.js";
import { importKey, parseKey } from "./keys.js";
import { Broken, readBody, readLoosely, readStrictly } from "./records.js";

const SIGNATURE_PREFIX = "gateseal.record/1 ";

export class Chain {
  /** How many records have passed. */
  checked = 0;
  /** The `seq` that comes next. Unlike `checked`, it counts the records in gaps. */
  size = 0;
  /** Why the record at `checked` is broken, once one is. */
  problem = null;
  head = null;
  ledger = null;
  rotations = 0;
  erased = 0;
  /** The position, by `seq`, of each record whose detail is missing with nothing to say why. */
  withheld = new Map();
  gaps = new Gaps();
  archived = 0;
  lost = 0;
  approvals = new Approvals(this.gaps);
  #signer;
  #usedKeys = new Set();

  constructor(firstKey) {
    this.firstKey = firstKey;
    this.#signWith(firstKey);
  }

  /** Check the next lines, stopping at the first broken one. It throws only if it cannot check. */
  async extend(lines) {
    // Reading is in order, since a record can change the key. The arithmetic then runs at once.
    const opened = lines.map((line) => this.#open(line));
    for (const result of await Promise.allSettled(opened)) {
      try {
        if (result.status === "rejected") throw result.reason;
        await this.#follow(result.value);
      } catch (error) {
        if (!(error instanceof Broken)) throw error;
        this.problem = error.message;
        return;
      }
    }
  }

  /** A `gap` record comes after its gap. So this is for when there are no more `rows`. */
  requireGapsSealed(rows) {
    // This only chooses which fault to name: a hole, or the record that broke after it.
    for (const { line } of this.problem && this.gaps.holes.length ? rows.slice(this.checked) : []) {
      const { body, data } = readLoosely(line);
      try {
        if (body.kind === "gap") this.gaps.read({ seq: body.seq, data });
      } catch (error) {
        if (!(error instanceof Broken)) throw error;
      }
    }
    const { archived, lost, first, hole } = this.gaps.account();
    Object.assign(this, { archived, lost });
    if (!hole) return;
    [this.size, this.checked, this.head] = [first, hole[2], null];
    this.problem = `it is missing or out of order: record ${hole[1] + 1} is in its place`;
  }

  /** An export may withhold details. The gate's own store may not. */
  requireDetails() {
    if (this.problem || this.withheld.size === 0) return;
    [[this.size, this.checked]] = this.withheld;
    this.problem = "its detail is gone, and no record says it was erased";
    this.head = null;
  }

  async #open(line) {
    const signer = this.#signer;
    const record = readStrictly(line);
    const body = readBody(record.canonical);
    if (body.kind === "rotated") this.#signWith(keyIn(body, "key"));
    const [hash, detailHash, signed] = await Promise.all([
      sha256(record.canonical),
      record.detail === null ? body.detail_hash : sha256(record.detail),
      isSigned(record, signer),
    ]);
    if (hash !== record.hash) throw new Broken("its content does not match its hash");
    if (detailHash !== body.detail_hash) {
      throw new Broken("its detail does not match the hash that was sealed");
    }
    return { record, body, signer, signed };
  }

  #signWith(did) {
    if (this.#usedKeys.has(did)) throw new Broken("it brings back a key that has been used before");
    this.#usedKeys.add(did);
    this.#signer = { did, key: importKey(did) };
  }

  async #follow({ record, body, signer, signed }) {
    if (body.seq > this.size && this.checked > 0) {
      // No link crosses a hole. The records on both sides of it have their own signatures.
      this.gaps.holes.push([this.size, body.seq - 1, this.checked]);
      [this.size, this.head] = [body.seq, body.previous];
    }
    const seq = this.size;
    if (body.seq !== seq) {
      throw new Broken(`it is missing or out of order: record ${body.seq} is in its place`);
    }
    if (body.previous !== this.head) throw new Broken("it does not link to the record before it");
    if ((body.kind === "opened") !== (seq === 0))
      throw new Broken("a ledger is opened once, by its first record");
    if (seq === 0) checkOpening(body, this.firstKey);
    if (!signed) throw new Broken(`the signature was not made by ${signer.did}`);
    if (seq > 0 && body.ledger !== this.ledger) throw new Broken("it belongs to another ledger");
    await this.approvals.follow(record, body);
    if (body.kind === "erased") {
      requireEarlierRuns(body.data.records, seq);
      this.erased += this.#excuse(body.data.records);
    }
    if (body.kind === "gap") this.#excuse(this.gaps.read(body));
    if (body.kind === "rotated") this.rotations++;
    if (record.detail === null && body.detail_hash !== null) this.withheld.set(seq, this.checked);
    this.ledger = body.ledger;
    this.head = record.hash;
    this.checked++;
    this.size++;
  }

  /** Counts the missing details that these runs account for. A run can be of any length. */
  #excuse(runs) {
    const { withheld } = this;
    const before = withheld.size;
    for (const [first, last] of runs) {
      if (last - first < withheld.size) for (let seq = first; seq <= last; seq++) withheld.delete(seq);
      else for (const seq of withheld.keys()) if (first <= seq && seq <= last) withheld.delete(seq);
    }
    return before - withheld.size;
  }
}

function checkOpening(body, firstKey) {
  if (keyIn(body, "key") !== firstKey) {
    throw new Broken(`the ledger was opened by ${body.data.key}, and not by the trusted key`);
  }
  keyIn(body, "checkpoint_key");
  if (!/^[A-Za-z0-9_-]{1,128}$/.test(body.ledger)) throw new Broken("the ledger's id is malformed");
}

function keyIn(body, member) {
  const named = body.data[member];
  if (typeof named === "string" && parseKey(named) === named) return named;
  throw new Broken(`its ${member} is not an Ed25519 did:key`);
}

async function isSigned(record, signer) {
  if (!/^[0-9a-f]{128}$/.test(record.signature)) return false;
  const message = utf8(SIGNATURE_PREFIX + record.hash);
  return crypto.subtle.verify("Ed25519", await signer.key, fromHex(record.signature), message);
}
