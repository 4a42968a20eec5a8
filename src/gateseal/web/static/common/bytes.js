// Hex, UTF-8 and SHA-256.

const ENCODER = new TextEncoder();
const PAIRS = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));

export const utf8 = (text) => ENCODER.encode(text);

export function toHex(buffer) {
  let hex = "";
  for (const byte of new Uint8Array(buffer)) hex += PAIRS[byte];
  return hex;
}

export function fromHex(hex) {
  const bytes = new Uint8Array(hex.length / 2);
  for (let at = 0; at < bytes.length; at++) bytes[at] = parseInt(hex.slice(2 * at, 2 * at + 2), 16);
  return bytes;
}

export const digest = async (bytes) => new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
export const sha256 = async (text) => toHex(await digest(utf8(text)));
