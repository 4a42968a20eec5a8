// The gate as it is now: its queue, its approvers, and its ledger as that grows.

import { Ledger } from "../explorer/ledger.js";
import { streamedLines } from "../explorer/sources.js";
import { get, request } from "./api.js";

const RETRY_MS = 2000;
// A phone that only approves should not have to download a long ledger first.
const MOST_FETCHED_UNASKED = 5000;
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** It sends `change` for a new state or a lost connection, and `ledger` when it starts a new one. */
export class Live extends EventTarget {
  ledger;
  /** Why the server cannot be heard, for as long as it cannot. */
  trouble = null;
  #fetching = false;
  #wanted = false;

  constructor(state) {
    super();
    this.ledger = new Ledger(state.key, { local: true });
    this.#take(state);
  }

  /** The server's time, which a phone's need not match. */
  get now() {
    return this.ledger.now;
  }

  /** The approvers that can sign on this page. A passkey works only where it was made. */
  get passkeys() {
    return this.state.approvers.filter((approver) => approver.origin === location.origin);
  }

  /** Whether a ticket has left the queue. A state from before it was shown cannot say. */
  isSettled(ticket, shownAt) {
    return this.state.now > shownAt && !this.state.tickets.some((each) => each.id === ticket);
  }

  wantLedger() {
    this.#wanted = true;
    this.#catchUp();
  }

  /** Held calls wait for as long as this goes on asking. */
  async follow() {
    for (;;) {
      const seen = this.trouble ? "" : this.state.version;
      try {
        this.#take(await get(`state?seen=${seen}&listening`));
        this.dispatchEvent(new Event("change"));
      } catch (error) {
        this.#report(error);
        await pause(RETRY_MS);
      }
    }
  }

  #take(state) {
    // The console has been started on another home, so nothing on this page is about it.
    if (this.state && state.key !== this.state.key) return location.reload();
    this.state = state;
    this.trouble = null;
    this.ledger.skew = state.now - Date.now();
    this.#catchUp();
  }

  /** This runs beside `follow`, so that a long ledger never holds up the queue. */
  async #catchUp() {
    if (this.#fetching || !(this.#wanted || this.state.size <= MOST_FETCHED_UNASKED)) return;
    this.#fetching = true;
    try {
      const reached = () => (this.ledger.rows.at(-1)?.seq ?? -1) + 1;
      for (let fetched = -1; reached() < this.state.size && fetched < this.state.size;) {
        const [start, had] = [reached(), this.ledger.rows.length];
        fetched = this.state.size;
        await this.ledger.append(streamedLines((await request(`records/${start}`)).body));
        // What has been erased, archived or lost must go from this page too.
        const takesAway = (row) => ["erased", "gap"].includes(row.kind);
        if (start > 0 && this.ledger.rows.slice(had).some(takesAway)) {
          this.ledger = new Ledger(this.state.key, { local: true });
          this.dispatchEvent(new Event("ledger"));
          fetched = -1;
        }
      }
    } catch (error) {
      this.#report(error);
    } finally {
      this.#fetching = false;
    }
  }

  #report(error) {
    this.trouble = error;
    this.dispatchEvent(new Event("change"));
  }
}
