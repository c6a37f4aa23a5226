// This browser's Ed25519 keys. A private half cannot be exported: scripts can sign with it, and never read it.

import { post } from "./http.js";

const ED25519 = { name: "Ed25519" };
// A seed with this before it is a PKCS #8 private key (RFC 8410).
const PKCS8_PREFIX = "302e020100300506032b657004220420";

const toHex = (data) => Array.from(new Uint8Array(data), (byte) => byte.toString(16).padStart(2, "0")).join("");
const fromHex = (text) => Uint8Array.from(text.match(/../g), (pair) => parseInt(pair, 16));

export const nonce = () => crypto.randomUUID();

export const NO_STORAGE = "this browser does not let these pages store a key; allow cookies and site data for this address, or use another browser";

function inStore(name, action) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("onrecord", 2);
    opening.onupgradeneeded = ({ oldVersion }) => {
      if (oldVersion < 1) opening.result.createObjectStore("keys", { keyPath: "public" });
      opening.result.createObjectStore("user");
    };
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => {
      const transaction = opening.result.transaction(name, "readwrite", { durability: "strict" });
      const request = action(transaction.objectStore(name));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
      opening.result.close();
    };
  }).catch((cause) => {
    throw new Error(NO_STORAGE, { cause });
  });
}

// Who last signed in, as { ledger, name, key }, or { signedOut: true }. In localStorage, other tabs would see a change late.
export const storedUser = () => inStore("user", (store) => store.get("current"));
export const storeUser = (user) => inStore("user", (store) => store.put(user, "current"));

// Newest first.
export async function keysFor(ledger) {
  const keys = await inStore("keys", (store) => store.getAll());
  return keys.filter((key) => key.ledger === ledger).sort((a, b) => b.made - a.made);
}

// It is stored before the ledger hears of it, so that a lost reply cannot lose an enrolled key.
export async function makeKey(ledger) {
  const pair = await crypto.subtle.generateKey(ED25519, false, ["sign", "verify"]);
  const raw = await crypto.subtle.exportKey("raw", pair.publicKey);
  const key = { public: toHex(raw), private: pair.privateKey, ledger, made: Date.now() };
  await inStore("keys", (store) => store.add(key));
  // Asks the browser not to evict it when the disk fills. Some ask their user, so nothing waits for the answer.
  navigator.storage.persist();
  return key;
}

export const dropKey = (key) => inStore("keys", (store) => store.delete(key.public));

export async function invitationKey(text) {
  const seed = text.match(/onrecord-secret-([0-9a-f]{64})(?![0-9a-f])/i)?.[1];
  if (!seed) throw new Error("an invitation is onrecord-secret- and 64 hexadecimal digits");
  const secret = await crypto.subtle.importKey("pkcs8", fromHex(PKCS8_PREFIX + seed), ED25519, true, ["sign"]);
  const { x } = await crypto.subtle.exportKey("jwk", secret);
  const raw = Uint8Array.from(atob(x.replaceAll("-", "+").replaceAll("_", "/")), (char) => char.charCodeAt(0));
  return { public: toHex(raw), private: secret };
}

export async function sign(key, purpose, document) {
  const body = JSON.stringify(document);
  const message = new TextEncoder().encode(`onrecord ${purpose}\n${body}`);
  return { actor: key.public, signature: toHex(await crypto.subtle.sign(ED25519, key.private, message)), body };
}

// Shows the server that this browser holds a key. `link` is the secret of the local link.
export async function prove(path, key, link) {
  const { challenge } = await post("/sign-in/challenge");
  return post(path, await sign(key, "access", { challenge, link }));
}
