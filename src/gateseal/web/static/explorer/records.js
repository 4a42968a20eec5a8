// Reading one line of an export: strictly for the verifier, and forgivingly for the views.

import { asObject, isObject } from "../common/text.js";

export const isText = (value) => typeof value === "string" && value.isWellFormed();
const isTextOrNull = (value) => value === null || isText(value);

const RECORD = { canonical: isText, hash: isText, signature: isText, detail: isTextOrNull };
const BODY = {
  data: isObject,
  detail_hash: isTextOrNull,
  format: isText,
  kind: isText,
  ledger: isText,
  previous: isTextOrNull,
  seq: Number.isSafeInteger,
  time: isText,
};

/** What is wrong with a record, worded to follow "Record 7:". */
export class Broken extends Error {}

export function need(condition, problem) {
  if (!condition) throw new Broken(problem);
}

export function readStrictly(line) {
  const record = parse(line);
  if (!hasShape(record, RECORD) || countMembers(line) !== Object.keys(RECORD).length) {
    throw new Broken("it is not a Gateseal record");
  }
  return record;
}

export function readBody(canonical) {
  const body = parse(canonical);
  if (!hasShape(body, BODY)) throw new Broken("it is not a Gateseal record");
  if (canonicalForm(body) !== canonical) throw new Broken("its content is not in canonical form");
  if (body.format !== "gateseal/1") {
    throw new Broken("its format is not gateseal/1; a newer Gateseal may read it");
  }
  return body;
}

/** Whatever can be made of a line. A broken record is shown too, so this never throws. */
export function readLoosely(line) {
  const record = asObject(parse(line));
  const body = asObject(parse(record.canonical));
  const withheld = record.detail === null && body.detail_hash != null;
  return {
    record,
    body,
    data: asObject(body.data),
    detail: asObject(parse(record.detail)),
    withheld,
  };
}

function parse(text) {
  try {
    return typeof text === "string" ? JSON.parse(text) : null;
  } catch {
    return null;
  }
}

export function hasShape(value, shape) {
  const names = Object.keys(shape);
  return (
    isObject(value) &&
    Object.keys(value).length === names.length &&
    names.every((name) => shape[name](value[name]))
  );
}

/** JSON in which no object has a key twice, or null. */
export function parseUnambiguous(text) {
  const value = parse(text);
  return value && countMembers(text) === countMembers(JSON.stringify(value)) ? value : null;
}

/** Colons outside strings. `JSON.parse` keeps the last of two equal keys, and says nothing. */
function countMembers(json) {
  let count = 0;
  for (let at = 0; at < json.length; at++) {
    if (json[at] === ":") count++;
    else if (json[at] === '"') while (json[++at] !== '"') if (json[at] === "\\") at++;
  }
  return count;
}

/** RFC 8785, within the format's limits: ASCII keys, and safe integers for numbers. */
export function canonicalForm(value, depth = 0) {
  const inner = (member) => canonicalForm(member, depth + 1);
  const names = isObject(value) ? Object.keys(value).sort() : [];
  if (
    depth > 100 ||
    (typeof value === "number" && !Number.isSafeInteger(value)) ||
    (typeof value === "string" && !value.isWellFormed()) ||
    names.some((name) => /[^\0-\x7f]/.test(name))
  ) {
    throw new Broken("its content is not in canonical form");
  }
  if (Array.isArray(value)) return `[${value.map(inner)}]`;
  if (!isObject(value)) return JSON.stringify(value);
  return `{${names.map((name) => `${JSON.stringify(name)}:${inner(value[name])}`)}}`;
}
