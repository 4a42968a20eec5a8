// A verifier that follows "The chain" in ../ledger.md, and shares no code with Gateseal.
//
// Usage: node verify.mjs ledger.jsonl KEY
//
// It needs Node 20 or later. It takes an export in UTF-8 with no gap, and the `hex` that
// `gateseal key show --json` prints. It prints the number of records and the Merkle root, which are
// the second and third lines of a checkpoint of that size. It checks no approval.

import { createHash, createPublicKey, verify } from "node:crypto";
import { readFileSync } from "node:fs";

const BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
const sha256 = (...parts) => parts.reduce((h, part) => h.update(part), createHash("sha256")).digest();
const need = (holds, what) => { if (!holds) throw `FAILED at record ${leaves.length}: ${what}`; };
const canonical = (value) =>
  Array.isArray(value) ? `[${value.map(canonical)}]`
  : value === null || typeof value !== "object" ? JSON.stringify(value)
  : `{${Object.keys(value).sort().map((name) => `${JSON.stringify(name)}:${canonical(value[name])}`)}}`;
function keyOf(did) {
  const hex = [...did.slice(9)].reduce((n, digit) => n * 58n + BigInt(BASE58.indexOf(digit)), 0n).toString(16);
  need(did.startsWith("did:key:z") && /^ed01.{64}$/.test(hex), "key");
  return hex.slice(4);
}
function root(hashes) {
  if (hashes.length === 1) return hashes[0];
  const split = 2 ** (31 - Math.clz32(hashes.length - 1));
  return sha256("\x01", root(hashes.slice(0, split)), root(hashes.slice(split)));
}

let key = process.argv[3].toLowerCase(), ledger, previous = null;
const leaves = [];
for (const line of readFileSync(process.argv[2], "utf8").split("\n").filter((each) => each.trim())) {
  const { canonical: text, hash, signature, detail } = JSON.parse(line), body = JSON.parse(text);
  need(sha256(text).toString("hex") === hash, "hash");
  need(canonical(body) === text, "form");
  const jwk = { kty: "OKP", crv: "Ed25519", x: Buffer.from(key, "hex").toString("base64url") };
  const signer = createPublicKey({ key: jwk, format: "jwk" });
  need(verify(null, Buffer.from(`gateseal.record/1 ${hash}`), signer, Buffer.from(signature, "hex")), "signature");
  ledger ??= body.ledger;
  need(body.format === "gateseal/1" && body.ledger === ledger, "format or ledger");
  need(body.seq === leaves.length && body.previous === previous, "link");
  need(detail === null || sha256(detail).toString("hex") === body.detail_hash, "detail");
  need((body.kind === "opened") === (leaves.length === 0), "opening");
  need(leaves.length || keyOf(body.data.key) === key, "first key");
  if (body.kind === "rotated") key = keyOf(body.data.key);
  previous = hash;
  leaves.push(sha256("\x00", text));
}
need(leaves.length, "the ledger is empty");
console.log(`${leaves.length}\n${root(leaves).toString("base64")}`);
