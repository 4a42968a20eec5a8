// The console: the explorer, live, with approvals, the policy studio and the approvers.

import { el, fill } from "../common/dom.js";
import { code, empty, notice } from "../common/parts.js";
import { route } from "../common/route.js";
import { overviewView } from "../explorer/overview.js";
import { sessionsView } from "../explorer/sessions.js";
import { Shell } from "../explorer/shell.js";
import { timelineView } from "../explorer/timeline.js";
import { verificationView } from "../explorer/verdict.js";
import { openState, printedKey, takeToken } from "./api.js";
import { approvalsView } from "./approvals.js";
import { approversView } from "./approvers.js";
import { changesView } from "./changes.js";
import { Live } from "./live.js";
import { studioView } from "./studio.js";

const NEEDS_THE_LINK = [
  "Open the link that ",
  code("gateseal console"),
  " printed. It is new each time the console starts.",
];

function start(live) {
  const views = [
    overviewView(),
    approvalsView(live),
    timelineView(),
    sessionsView(),
    studioView(live),
    approversView(live),
    verificationView(),
    changesView(live),
  ];
  const shell = new Shell(views, live.ledger, printedKey);
  const suitTheView = () => {
    if (!shell.current.apart) live.wantLedger();
  };
  let told = null;
  addEventListener("hashchange", suitTheView);
  live.addEventListener("ledger", () => shell.show(live.ledger));
  live.addEventListener("change", () => {
    const { trouble } = live;
    if (trouble?.message !== told?.message) {
      fill(
        shell.alerts,
        trouble &&
          notice(
            "bad",
            "This page is not live. ",
            trouble.status === 401 ? NEEDS_THE_LINK : trouble.message,
          ),
      );
    }
    told = trouble;
    shell.draw();
  });
  suitTheView();
  live.follow();
}

function refuse(error) {
  const why =
    error.status === 401
      ? empty("key", "This page needs its link", NEEDS_THE_LINK)
      : empty("bad", "The console cannot be opened", error.message);
  fill(document.getElementById("app"), el("main.width", null, why));
}

let started = false;
// Pasting a new link over an old one changes only the fragment, which loads nothing.
addEventListener("hashchange", () => {
  if (!route().has("token")) return;
  takeToken();
  openState().then(
    () => started || location.reload(),
    (error) => started || refuse(error),
  );
});
takeToken();
openState().then((state) => {
  started = true;
  start(new Live(state));
}, refuse);
