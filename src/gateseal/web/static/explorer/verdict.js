// The verdict: a line above every view, and the page that explains it and takes the reader's key.

import { el, fill, refill } from "../common/dom.js";
import { code, exactInput, facts, field, form, heading, icon, notice } from "../common/parts.js";
import { go, linkTo, linkWith } from "../common/route.js";
import { countOf, number } from "../common/text.js";
import { parseKey } from "./keys.js";

const NOT_A_KEY = "is not an Ed25519 public key. Give a did:key:z6Mk… or 64 hex digits.";

/** The tone, the headline, what follows it, and where to go next. */
function verdictOf(ledger, parameters) {
  const { rows, chain } = ledger;
  const more = (label) => [label, linkTo({ view: "verification" })];
  switch (ledger.verdict) {
    case "verified":
      return [
        isWhole(chain) ? "good" : "warn",
        isWhole(chain) ? "Ledger verified:" : "Ledger verified, but not whole:",
        `${countOf(chain.checked, "record")}, against the key that you gave.${absences(chain)}`,
        more("What this proves"),
      ];
    case "unpinned": {
      const why = parameters.get("key")
        ? `The key that you gave ${NOT_A_KEY}`
        : "It agrees with its own key, as a forgery would.";
      return [
        "warn",
        "This ledger is self-consistent.",
        why + absences(chain),
        more("Give a key that you trust"),
      ];
    }
    case "broken": {
      if (ledger.failure) return ["bad", "Cannot be checked:", `${ledger.failure}.`, more("More")];
      const jump = [
        "Go to the broken record",
        linkTo({ view: "timeline", rows: "records", record: rows[chain.checked]?.link }),
      ];
      return ["bad", `Broken at record ${chain.size}:`, `${chain.problem}.`, jump];
    }
    default:
      return [
        "plain",
        "Checking the ledger:",
        `${number(chain?.checked ?? 0)} of ${countOf(rows.length, "record")}`,
        null,
      ];
  }
}

const isWhole = ({ withheld, gaps }) => !(withheld.size || gaps.holes.length || gaps.repairs.length);

function absences({ withheld, erased, archived, lost, gaps }) {
  const told = [
    gaps.repairs.length && ` It has a sealed gap, with ${countOf(lost, "record")} lost.`,
    archived && ` ${countOf(archived, "record")} in an archive, and not checked here.`,
    withheld.size && ` ${countOf(withheld.size, "detail")} withheld, with no record of an erasure.`,
    erased && ` ${countOf(erased, "detail")} erased, as the ledger says.`,
  ];
  return told.filter(Boolean).join("");
}

export function drawVerdict(element, ledger, parameters) {
  const [tone, headline, text, next] = verdictOf(ledger, parameters);
  document.body.dataset.verdict = ledger.verdict;
  element.className = `verdict ${tone}`;
  element.setAttribute("aria-busy", ledger.verdict === "checking");
  const link =
    next && next[1] !== location.hash && el("a", { href: next[1], "data-focus": "next" }, next[0]);
  refill(
    element,
    el(
      ".width",
      null,
      icon(tone),
      el("p", null, el("strong", null, headline), " ", text, " ", link),
    ),
  );
}

export function verificationView() {
  const key = exactInput({ id: "key", placeholder: "did:key:z6Mk…" });
  const [complaint, findings] = [el("div"), el("div")];

  let isAnExport = false;

  function pin() {
    const text = key.value.trim();
    const refused = text !== "" && parseKey(text) === null;
    fill(complaint, refused && notice("bad", `That ${NOT_A_KEY}`));
    go(linkWith({ [isAnExport ? "export_key" : "key"]: text }));
  }

  const card = (title, ...content) => el(".card.padded", null, el("h2", null, title), content);
  const points = (...items) =>
    el(
      "ul.points",
      null,
      items.map((item) => el("li", null, item)),
    );
  const element = el(
    "section",
    null,
    heading("Verification", "Everything is checked in this browser. Nothing is sent anywhere."),
    el(
      ".columns",
      null,
      card(
        "The key that you trust",
        el(
          "p.muted",
          null,
          "A ledger cannot vouch for itself. Get the key from its owner by another way than this page: ",
          code("gateseal key show"),
          " prints it.",
        ),
        form(
          pin,
          field("The ledger's first record key", key),
          el("button.primary", null, "Verify"),
        ),
        complaint,
      ),
      card("This ledger", findings),
      card(
        "What is checked",
        points(
          "Every record matches its hash, and links to the one before it.",
          "Every record is signed by that key, or by one that it handed over to.",
          "Every detail that is here is the one that was sealed.",
          "Every grant, waiver and change of approvers is signed by an approver who was enrolled then.",
          "Every grant was spent at most once, and every grant and waiver was used in its time.",
        ),
      ),
      card(
        "What is not",
        points(
          [
            "That a released action is the one in its proposal, or is within its waiver's terms. ",
            code("gateseal verify"),
            " checks those.",
          ],
          "That the end was not cut off, or the whole rewritten by the key's holder. That takes a checkpoint kept elsewhere.",
          "This page's own code, which its sender could have changed. Drop a stranger's export onto a page that you made yourself.",
        ),
      ),
    ),
  );
  let pinned;

  function update(ledger, parameters) {
    if (pinned !== parameters.get("key")) key.value = pinned = parameters.get("key");
    const { chain } = ledger;
    isAnExport = ledger.isOpenedFile;
    const known = chain && ledger.verdict !== "checking";
    fill(
      findings,
      known
        ? facts([
            ["Records", `${number(chain.checked)} of ${number(ledger.rows.length)} passed`],
            [ledger.trustedKey ? "Your key" : "Its own key", code(chain.firstKey)],
            ["Ledger", chain.ledger && code(chain.ledger)],
            ["Last good hash", chain.head && code(chain.head)],
            ["Approvers on trust", chain.approvals.onTrust.join("\n")],
            ["Released by a grant", number(chain.approvals.releasedByGrant)],
            ["Released under a waiver", number(chain.approvals.releasedUnderWaiver)],
            ["Releases whose approval is in a gap", chain.approvals.unchecked.size || null],
            ["Gaps", chain.gaps.repairs.join("\n")],
            ["Key rotations", number(chain.rotations)],
            ["Details", `${number(chain.erased)} erased, ${number(chain.withheld.size)} withheld`],
          ])
        : el("p.muted", null, "Nothing has been checked yet."),
    );
  }

  return { name: "verification", label: "Verification", element, update };
}
