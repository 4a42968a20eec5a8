// The exported page.

import { Ledger } from "./ledger.js";
import { overviewView } from "./overview.js";
import { sessionsView } from "./sessions.js";
import { Shell } from "./shell.js";
import { embeddedBlocks, embeddedLines } from "./sources.js";
import { timelineView } from "./timeline.js";
import { verificationView } from "./verdict.js";

// 10,000 records take a few seconds. A longer ledger counts as loaded while it is being checked.
const MOST_BLOCKS_AWAITED = 21;

/** Whatever prints, captures or dumps a page does so at `load`, which an open frame holds back. */
function loadWithTheVerdict(ledger) {
  const frame = document.head.appendChild(document.createElement("iframe"));
  const content = frame.contentDocument?.open();
  ledger.addEventListener("change", () => {
    if (ledger.verdict === "checking" || !frame.isConnected) return;
    content?.close();
    frame.remove();
  });
}

// This code stands in the body, where it would count as the page's text.
document.querySelector('script[type="module"]').remove();
const ledger = new Ledger(document.querySelector('meta[name="gateseal-key"]').content);
new Shell([overviewView(), timelineView(), sessionsView(), verificationView()], ledger);
if (embeddedBlocks().length <= MOST_BLOCKS_AWAITED) loadWithTheVerdict(ledger);
ledger.append(embeddedLines());
