// Small pieces that several views use.

import { el, lines } from "./dom.js";
import { asText, relativeTo } from "./text.js";

const SVG = "http://www.w3.org/2000/svg";
const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const ICONS = {
  gate: "M7.5 17v-5.5a4.5 4.5 0 0 1 9 0V17M12 11.5V17",
  good: `${RING}M8 12.5l2.8 2.8L16 9.5`,
  warn: `${RING}M12 7.5v5.5M12 16.4v.1`,
  bad: `${RING}M9 9l6 6M15 9l-6 6`,
  plain: `${RING}M12 11v5.5M12 7.6v.1`,
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM16 16l4.5 4.5",
  key: "M8 11a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM11.3 12.2L20 3.5M16.5 7l3 3",
};
const TONES = new Map([
  ...["allow", "approved", "waiver", "ran", "added"].map((word) => [word, "good"]),
  ...["ask", "lapsed", "refused", "unknown", "drifted", "warning"].map((word) => [word, "warn"]),
  ["waiting", "warn"],
  ...["denied", "failed", "deleted"].map((word) => [word, "bad"]),
  ...["deny", "rejected", "ungated", "changed", "unreadable", "error"].map((word) => [word, "bad"]),
]);

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", ICONS[name]);
  return svg;
}

export const toneOf = (word) => TONES.get(word) ?? "plain";
export const badge = (word) => el(`span.badge.${toneOf(word)}`, null, word);
export const code = (text) => el("code", null, text);
/** A path, within its project if it is in one. A long one loses its start, and keeps its name. */
export const pathIn = (project, path) =>
  el("code.path", { title: path }, el("bdi", { dir: "ltr" }, relativeTo(project, path)));
export const block = (text) => el("pre.block", { tabindex: 0 }, lines(text));

export const notice = (tone, ...content) =>
  el(
    `.notice.${tone}`,
    { role: tone === "bad" ? "alert" : "status" },
    icon(tone),
    el("div", null, content),
  );

export const empty = (name, title, ...content) =>
  el(".empty", null, icon(name), el("h2", null, title), el("p", null, content));

export const heading = (title, ...about) =>
  el(".heading", null, el("h1", null, title), el("p", null, about));

export const field = (label, control) => el("label.field", null, el("span", null, label), control);

/** For commands, keys and codes, which a phone must not correct. */
export const exactInput = (attributes) =>
  el("input.exact", {
    autocomplete: "off",
    autocapitalize: "off",
    autocorrect: "off",
    spellcheck: "false",
    ...attributes,
  });

/** It is not sent again while `onsubmit` is at work, so a double click counts once. */
export function form(onsubmit, ...children) {
  let busy = false;
  const submit = async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    try {
      await onsubmit();
    } finally {
      busy = false;
    }
  };
  return el("form", { onsubmit: submit }, children);
}

/** Names and values. A pair without a value is left out. */
export function facts(pairs) {
  const told = pairs.filter(([, value]) => value !== "" && value != null && value !== false);
  const shown = (value) => (value instanceof Node ? value : lines(asText(value)));
  const pair = ([name, value]) => [el("dt", null, name), el("dd", null, shown(value))];
  return told.length > 0 && el("dl.facts", null, told.map(pair));
}

export function copyButton(label, text) {
  const copy = () =>
    navigator.clipboard.writeText(text()).then(
      () => (button.textContent = "Copied"),
      () => (button.textContent = "Could not copy"),
    );
  const onblur = () => (button.textContent = label);
  const button = el("button.small", { type: "button", onclick: copy, onblur }, label);
  return button;
}
