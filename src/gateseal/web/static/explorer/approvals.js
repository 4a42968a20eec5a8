// What the gate's key alone cannot forge: approvers' signatures, and the use that was made of them.
// These are the checks of "The story" in docs/ledger.md, but for those that compare two actions.

import { sha256 } from "../common/bytes.js";
import { asList } from "../common/text.js";
import { checkProof, readApprover } from "./proofs.js";
import { canonicalForm, hasShape, isText, need, parseUnambiguous } from "./records.js";
import { WAIVER_ID_LENGTH } from "./rows.js";

const CLOCK_SKEW_MS = 30_000;
const LONGEST_WAIVER_MS = 30 * 86_400_000;
const RFC_3339_UTC = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,6})?Z$/;

const areTexts = (value) => Array.isArray(value) && value.every(isText);
const SIGNED = {
  ledger: isText,
  proposal: isText,
  approver: isText,
  issued: isText,
  expires: isText,
};
const ATTENTION = {
  elapsed_ms: Number.isInteger,
  floor_ms: Number.isInteger,
  word: Number.isInteger,
};
const GRANT = { ...SIGNED, masked: isText, attention: (value) => hasShape(value, ATTENTION) };
const WAIVER = { ...SIGNED, terms: isText, rules: areTexts };

export class Approvals {
  /** The approvers whom no other approver signed for. */
  onTrust = [];
  releasedByGrant = 0;
  releasedUnderWaiver = 0;
  /** The releases that rest on a record in a gap, and so cannot be checked. */
  unchecked = new Set();
  #gaps;
  #everWaived = new Set();
  #approvers = new Map();
  #lastChange = null;
  #holds = new Map();
  #everApproved = new Set();
  #grants = new Map();
  #waivers = new Map();
  #passes = new Map();
  #reaching = new Map();
  #released = new Set();
  #nextExpiry = Infinity;

  constructor(gaps) {
    this.#gaps = gaps;
  }

  /** Take the next record, or throw `Broken`. A kind that is not known here passes. */
  async follow(record, body) {
    const { data } = body;
    const moment = timeIn(body.time);
    if (moment >= this.#nextExpiry) this.#expire(moment);
    switch (body.kind) {
      case "decided":
        if (data.decision === "allow") return this.#release(body, moment);
        if (data.decision === "ask") return "joins" in data || this.#hold(record, data);
        return need(data.decision === "deny", "its decision is none of allow, ask and deny");
      case "finished":
        return need(
          this.#released.has(data.decided) || this.#isAbsent(data.decided),
          "it is the outcome of an action that was never released",
        );
      case "approved":
        return this.#approve(body, moment);
      case "waiver":
        return this.#waive(record, body, moment);
      case "revoked":
        this.#everWaived.add(textIn(data, "waiver"));
        return this.#waivers.delete(data.waiver);
      case "rejected":
      case "withdrawn":
        this.#holds.delete(textIn(data, "proposal"));
        return this.#grants.delete(data.proposal);
      case "approver":
        return this.#changeApprovers(record, body);
    }
  }

  /** Once any record is dated past the end of something, no earlier date brings that back. */
  #expire(moment) {
    this.#nextExpiry = Infinity;
    for (const live of [this.#grants, this.#waivers, this.#reaching]) {
      for (const [name, { until }] of live) {
        if (until <= moment) live.delete(name);
        else this.#nextExpiry = Math.min(this.#nextExpiry, until);
      }
    }
  }

  #isAbsent(seq) {
    return this.#gaps.has(seq) || this.unchecked.has(seq);
  }

  #restsOnAGap(data) {
    const { waivers = [] } = data;
    need(areTexts(waivers), "its waivers are malformed");
    return (
      [data.approved, data.pass, data.part_of].some((seq) => this.#isAbsent(seq)) ||
      waivers.some((id) => !this.#everWaived.has(id))
    );
  }

  async #hold(record, data) {
    const masked = textIn(data, "masked");
    if (record.detail !== null) {
      const text = parseUnambiguous(record.detail)?.proposal;
      need(
        isText(text) && (await sha256(text)) === masked,
        "the proposal in its detail is not the one that it names",
      );
    }
    this.#holds.set(textIn(data, "proposal"), { masked, until: timeIn(data.expires) });
  }

  async #approve(body, moment) {
    const { grant } = body.data;
    need(hasShape(grant, GRANT), "its grant is malformed");
    const { proposal, attention } = grant;
    need(!this.#everApproved.has(proposal), "it approves a proposal that has been approved before");
    const unseen = this.#isAbsent(body.data.held) ? { ...grant, until: Infinity } : undefined;
    const hold = this.#holds.get(proposal) ?? unseen;
    need(moment < hold?.until, "it approves a proposal that was not waiting for an answer");
    need(grant.masked === hold.masked, "the grant is for another proposal");
    const opened = await this.#open("grant", body, moment);
    need(
      attention.elapsed_ms >= attention.floor_ms,
      "the grant was given faster than the proposal can be read",
    );
    this.#holds.delete(proposal);
    this.#everApproved.add(proposal);
    this.#grants.set(proposal, opened);
  }

  async #waive(record, body, moment) {
    const { waiver } = body.data;
    need(hasShape(waiver, WAIVER), "its waiver is malformed");
    if (this.#isAbsent(body.seq - 1)) return; // so whatever rests on it is left unchecked
    const grant = this.#grants.get(waiver.proposal);
    need(grant?.seq === body.seq - 1, "its waiver does not come with the approval just before it");
    need(
      grant.approver === waiver.approver,
      "the waiver is not from the approver who gave the grant",
    );
    const opened = await this.#open("waiver", body, moment);
    need(opened.until - opened.from <= LONGEST_WAIVER_MS, "a waiver lasts for 30 days at most");
    if (record.detail !== null) {
      const terms = parseUnambiguous(record.detail)?.terms;
      need(
        isText(terms) && (await sha256(terms)) === waiver.terms,
        "the waiver's terms are not the ones that were signed",
      );
      const excused = asList(parseUnambiguous(terms)?.offer?.excuses).map((each) => each?.rule);
      need(
        isAmong(excused, waiver.rules) && isAmong(waiver.rules, excused),
        "the waiver's terms are for other rules than it names",
      );
    }
    this.#waivers.set(waiver.terms.slice(0, WAIVER_ID_LENGTH), opened);
    this.#everWaived.add(waiver.terms.slice(0, WAIVER_ID_LENGTH));
  }

  /** What a grant and a waiver share: this ledger, an enrolled approver's proof, and a lifetime. */
  async #open(what, { ledger, seq, data }, moment) {
    const signed = data[what];
    need(signed.ledger === ledger, `the ${what} is for another ledger`);
    const message = `gateseal.${what}/1 ${canonicalForm(signed)}`;
    await checkProof(this.#enrolled(signed.approver), message, data.proof);
    const opened = { ...signed, seq, from: timeIn(signed.issued), until: timeIn(signed.expires) };
    need(
      opened.from < opened.until && isLive(opened, moment),
      `the ${what} has expired, or is dated in the future`,
    );
    this.#nextExpiry = Math.min(this.#nextExpiry, opened.until);
    return opened;
  }

  #release({ seq, data }, moment) {
    if (this.#gaps.holes.length > 0 && this.#restsOnAGap(data)) {
      this.unchecked.add(seq);
    } else if ("approved" in data || "proposal" in data) {
      this.#spend(seq, data, moment);
    } else if ("pass" in data) {
      need(
        moment < this.#passes.get(data.pass),
        "it was released by a pass that was used up, or never left",
      );
      this.#passes.delete(data.pass);
    } else if ("part_of" in data) {
      const call = this.#reaching.get(data.part_of);
      need(
        moment < call?.until && call.cycle === data.cycle,
        "it is part of a call that had ended, or was never signed for",
      );
    }
    if ("waivers" in data && !this.unchecked.has(seq)) this.#useWaivers(data, moment);
    if ("reach_expires" in data) {
      need(
        ("approved" in data || "waivers" in data) && Number.isInteger(data.cycle),
        "it lets connections follow, but nobody has signed for it",
      );
      const until = timeIn(data.reach_expires);
      this.#reaching.set(seq, { until, cycle: data.cycle });
      this.#nextExpiry = Math.min(this.#nextExpiry, until);
    }
    this.#released.add(seq);
  }

  #spend(seq, data, moment) {
    const grant = this.#grants.get(data.proposal);
    need(
      grant && grant.seq === data.approved && isLive(grant, moment),
      "it was released by a grant that was spent, had expired, or was never given",
    );
    this.#enrolled(grant.approver);
    this.#grants.delete(data.proposal);
    this.releasedByGrant++;
    if ("pass_expires" in data) this.#passes.set(seq, timeIn(data.pass_expires));
  }

  #useWaivers(data, moment) {
    const used = asList(data.waivers).map((id) => this.#waivers.get(id));
    need(
      used.length > 0 && used.every((waiver) => waiver && isLive(waiver, moment)),
      "it rests on a waiver that had ended, or was never signed",
    );
    const waived = used.flatMap((waiver) => waiver.rules);
    need(
      areTexts(data.rules) && isAmong(data.rules, waived),
      "it rests on a waiver of other rules",
    );
    this.releasedUnderWaiver++;
  }

  async #changeApprovers(record, { ledger, seq, data }) {
    const { change, signer, proof } = data;
    const approver = await readApprover(data);
    const isSigned = signer != null || proof != null;
    if (isSigned) {
      const statement = canonicalForm({ ...approver, change, ledger, after: this.#lastChange });
      await checkProof(this.#enrolled(signer), `gateseal.approver/1 ${statement}`, proof);
    }
    need(
      isSigned || change === "reset" || this.#approvers.size === 0,
      "the change of approvers is not signed by an existing one",
    );
    if (change === "added") {
      need(!this.#approvers.has(approver.key), "that approver is enrolled already");
    } else if (change === "removed") {
      this.#enrolled(approver.key);
      need(this.#approvers.size > 1, "the last approver cannot be removed");
    } else {
      need(change === "reset", "its change is none of added, removed and reset");
      this.#approvers.clear();
      this.#waivers.clear();
    }
    if (change === "removed") this.#remove(approver.key);
    else this.#approvers.set(approver.key, approver);
    if (change === "reset" || !isSigned) this.onTrust.push(`${approver.key}, at record ${seq}`);
    this.#lastChange = record.hash;
  }

  #remove(key) {
    this.#approvers.delete(key);
    for (const [id, { approver }] of this.#waivers) if (approver === key) this.#waivers.delete(id);
  }

  #enrolled(key) {
    need(
      this.#approvers.has(key),
      `${isText(key) ? key : "its signer"} is not an enrolled approver`,
    );
    return this.#approvers.get(key);
  }
}

const isLive = ({ from, until }, moment) => from - CLOCK_SKEW_MS <= moment && moment < until;
const isAmong = (some, all) => some.every((each) => all.includes(each));

function textIn(data, name) {
  need(isText(data[name]), `its ${name} is missing, or is not text`);
  return data[name];
}

function timeIn(text) {
  const moment = isText(text) && RFC_3339_UTC.test(text) ? Date.parse(text) : NaN;
  // `Date.parse` takes 30 February for a day in March.
  need(
    new Date(moment).getUTCDate() === Number(text?.slice?.(8, 10)),
    "a time is not RFC 3339 in UTC",
  );
  return moment;
}
