// Wording, and reading values that nobody has vouched for.

// Control, bidirectional and invisible characters, and every space but the plain one.
export const HIDDEN = /((?:(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc])+)/gu;

const SHORT_ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "long",
  hourCycle: "h23",
});
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });
const ZONE = new Intl.DateTimeFormat(undefined, { timeZoneName: "short" });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

export function escapes(hidden) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return hidden.replace(/[^]/g, (unit) => SHORT_ESCAPES[unit] ?? escape(unit));
}

export const visible = (text) => text.replace(HIDDEN, escapes);

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value);
export const asObject = (value) => (isObject(value) ? value : {});
export const asList = (value) => (Array.isArray(value) ? value : []);
export const asText = (value) =>
  typeof value === "string" ? value : value == null ? "" : JSON.stringify(value);

export const shorten = (text, width) =>
  text.length <= width ? text : `${text.slice(0, width - 1)}…`;
export const relativeTo = (project, path) =>
  project && path.startsWith(`${project}/`) ? path.slice(project.length + 1) : path;
export const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
export const number = (count) => count.toLocaleString("en");
export const countOf = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

const zoneAt = (moment) =>
  ZONE.formatToParts(moment).find((part) => part.type === "timeZoneName").value;
export const dayAndTime = (moment) => (Number.isNaN(moment) ? "" : DAY_AND_TIME.format(moment));
export const day = (moment) =>
  Number.isNaN(moment) ? "No date" : `${DAY.format(moment)} (${zoneAt(moment)})`;
export const time = (moment) => (Number.isNaN(moment) ? "" : TIME.format(moment));

export function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800
    ? `${Math.round(seconds / 3600)} h`
    : `${Math.round(seconds / 86400)} days`;
}
