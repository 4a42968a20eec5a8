// Approvers, and the proof that one of them signed a message, as docs/ledger.md sets them out.

import { digest, fromHex, sha256, toHex, utf8 } from "../common/bytes.js";
import { importKey, parseKey } from "./keys.js";
import { Broken, hasShape, isText, need, parseUnambiguous } from "./records.js";

const FLAGS_AT = 32;
const SHORTEST_AUTHENTICATOR_DATA = 37;
const PRESENT_AND_VERIFIED = 0x01 | 0x04;
const FEWEST_RSA_BITS = 2048;
const P256_BYTES = 32;
const PASSKEY_MEMBERS = ["public_key", "credential", "rpId", "origin"];
const ALGORITHMS = new Map([
  ["ES256", { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" }],
  ["EdDSA", { name: "Ed25519" }],
  ["RS256", { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" }],
]);

const isHex = (value) => isText(value) && value.length <= 8192 && /^([0-9a-f]{2})+$/.test(value);
const BY_PASSPHRASE = { type: (type) => type === "ed25519", signature: isHex };
const BY_PASSKEY = {
  type: (type) => type === "webauthn",
  authenticator_data: isHex,
  client_data: isHex,
  signature: isHex,
};

/** The approver's own members of an `approver` record. */
export async function readApprover(data) {
  const { key, algorithm } = data;
  const given = PASSKEY_MEMBERS.filter((name) => data[name] != null);
  const isValid =
    algorithm === "ed25519"
      ? isText(key) && key.startsWith("did:key:") && given.length === 0
      : ALGORITHMS.has(algorithm) &&
        [data.public_key, data.credential].every(isHex) &&
        [data.rpId, data.origin].every((each) => isText(each) && each) &&
        key === `passkey:${toHex(await digest(fromHex(data.public_key)))}`;
  need(isValid, "its approver is neither a passphrase's key nor a passkey");
  return { key, algorithm, ...Object.fromEntries(given.map((name) => [name, data[name]])) };
}

export async function checkProof(approver, message, proof) {
  const isPasskey = approver.algorithm !== "ed25519";
  need(
    hasShape(proof, isPasskey ? BY_PASSKEY : BY_PASSPHRASE),
    "the proof is not of the type that its approver's key makes",
  );
  if (isPasskey) return checkAssertion(approver, message, proof);
  need(parseKey(approver.key) === approver.key, "the approver's key is not an Ed25519 key");
  const [key, signature] = [await importKey(approver.key), fromHex(proof.signature)];
  need(
    await crypto.subtle.verify("Ed25519", key, signature, utf8(message)),
    `the signature was not made by ${approver.key}`,
  );
}

async function checkAssertion(approver, message, proof) {
  const [authenticator, client] = [proof.authenticator_data, proof.client_data].map(fromHex);
  const told = parseUnambiguous(new TextDecoder().decode(client));
  need(told?.type === "webauthn.get", "the passkey's client data is not that of an assertion");
  need(
    told.challenge === base64url(await digest(utf8(message))),
    "the passkey signed for something else",
  );
  need(
    told.origin === approver.origin && [undefined, false].includes(told.crossOrigin),
    "the passkey was used on another page than it was enrolled for",
  );
  need(
    authenticator.length >= SHORTEST_AUTHENTICATOR_DATA &&
      proof.authenticator_data.startsWith(await sha256(approver.rpId)),
    "the passkey signed for another site than it was enrolled for",
  );
  need(
    (authenticator[FLAGS_AT] & PRESENT_AND_VERIFIED) === PRESENT_AND_VERIFIED,
    "the passkey did not verify its user by PIN or biometrics",
  );
  const algorithm = ALGORITHMS.get(approver.algorithm);
  const key = await importPasskey(approver, algorithm);
  const signed = new Uint8Array([...authenticator, ...(await digest(client))]);
  const given = fromHex(proof.signature);
  const signature = approver.algorithm === "ES256" ? fromDer(given) : given;
  need(
    signature && (await crypto.subtle.verify(algorithm, key, signature, signed)),
    "the signature was not made by that passkey",
  );
}

async function importPasskey(approver, algorithm) {
  const unfit = `the passkey's key is not fit for ${approver.algorithm}`;
  const key = await crypto.subtle
    .importKey("spki", fromHex(approver.public_key), algorithm, false, ["verify"])
    .catch((error) => Promise.reject(error.name === "DataError" ? new Broken(unfit) : error));
  need((key.algorithm.modulusLength ?? Infinity) >= FEWEST_RSA_BITS, unfit);
  return key;
}

/** A passkey gives ECDSA's two numbers in DER, and WebCrypto takes them side by side. */
function fromDer(der) {
  if (der[0] !== 0x30 || der[1] !== der.length - 2) return null;
  const pair = new Uint8Array(2 * P256_BYTES);
  let at = 2;
  for (const end of [P256_BYTES, 2 * P256_BYTES]) {
    const integer = der.subarray(at + 2, at + 2 + der[at + 1]);
    const digits = integer[0] === 0 ? integer.subarray(1) : integer;
    // A zero comes first exactly when the number would otherwise be negative.
    const isMinimal = (integer[0] === 0) === digits[0] >= 0x80;
    if (der[at] !== 0x02 || !isMinimal || digits.length > P256_BYTES) return null;
    pair.set(digits, end - digits.length);
    at += 2 + der[at + 1];
  }
  return at === der.length ? pair : null;
}

const base64url = (bytes) =>
  btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
