// The two WebAuthn ceremonies. Both need the person's PIN or biometrics, not just a touch.

import { fromHex, sha256, toHex } from "../common/bytes.js";
import { el } from "../common/dom.js";
import { field } from "../common/parts.js";
import { post } from "./api.js";

const AT_HAND = "gateseal-passkey";

/** The passkeys that were made or used in this browser, the latest first. */
const atHand = () => localStorage.getItem(AT_HAND)?.split(" ") ?? [];
const noteAtHand = (key) =>
  localStorage.setItem(AT_HAND, [...new Set([key, ...atHand()])].join(" "));

/** Answers `{ key, code }`. With a code, an existing approver has yet to sign for it. */
export async function createPasskey(name) {
  const begun = await post("approvers/begin", { name, origin: location.origin });
  const credential = await ceremony("create", {
    challenge: fromHex(begun.challenge),
    rp: { name: "Gateseal" },
    // A new handle each time, or the device would overwrite a passkey that is still enrolled.
    user: {
      id: crypto.getRandomValues(new Uint8Array(16)),
      name,
      displayName: `${name} (Gateseal)`,
    },
    pubKeyCredParams: begun.algorithms.map((alg) => ({ type: "public-key", alg })),
    authenticatorSelection: { residentKey: "preferred", userVerification: "required" },
  });
  const made = await post("approvers/register", {
    ceremony: begun.ceremony,
    credential: toHex(credential.rawId),
    client_data: toHex(credential.response.clientDataJSON),
    attestation: toHex(credential.response.attestationObject),
  });
  noteAtHand(made.key);
  return made;
}

export async function sign(passkey, message) {
  const { response } = await ceremony("get", {
    challenge: fromHex(await sha256(message)),
    rpId: passkey.rpId,
    allowCredentials: [{ type: "public-key", id: fromHex(passkey.credential) }],
    userVerification: "required",
  });
  noteAtHand(passkey.key);
  return {
    type: "webauthn",
    authenticator_data: toHex(response.authenticatorData),
    client_data: toHex(response.clientDataJSON),
    signature: toHex(response.signature),
  };
}

/** A grant names its approver, so with several passkeys the choice comes before the signature. */
export function passkeyChoice(passkeys) {
  const usual = atHand().find((key) => passkeys.some((passkey) => passkey.key === key));
  const selected = (passkey) => passkey.key === usual;
  const menu = el(
    "select",
    null,
    passkeys.map((passkey) => el("option", { selected: selected(passkey) }, passkey.name)),
  );
  return {
    element: passkeys.length > 1 && field("Sign as", menu),
    chosen: () => passkeys[menu.selectedIndex],
  };
}

async function ceremony(kind, publicKey) {
  if (!window.PublicKeyCredential)
    throw new Error("This browser has no passkeys. Use a current one, or the terminal.");
  try {
    return await navigator.credentials[kind]({ publicKey });
  } catch (error) {
    if (error.name !== "NotAllowedError") throw error;
    throw new Error(
      "The passkey was not used: it was cancelled, timed out, is not on this device, or could not verify you.",
    );
  }
}
