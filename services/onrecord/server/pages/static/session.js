// Who this browser is signed in as. All tabs share one user, and a page acts only for the user that it was made for.

import { dropDrafts } from "./drafts.js";
import { Refusal, post } from "./http.js";
import { dropKey, keysFor, nonce, prove, sign, storeUser, storedUser } from "./keys.js";

const page = document.querySelector("#who, #sign-in").dataset;
const tabs = new BroadcastChannel("onrecord user");

// A sign-in that was under way in one tab must not undo a sign-out in another.
const inTurn = (action) => navigator.locks.request("onrecord user", action);
const keyOf = async (user) => (await keysFor(user.ledger)).find((key) => key.public === user.key);

async function change(user) {
  await storeUser(user);
  tabs.postMessage(null);
}

export const onChange = (listener) => tabs.addEventListener("message", listener);

// How this page's user stands now: "present" (with a `key`, unless a guest), "signed out", "replaced" or "keyless".
export async function standing() {
  const user = await storedUser().catch(() => undefined);
  if (user?.signedOut) return { state: "signed out", problem: "This browser has signed out, so nothing can be signed here." };
  // The sign-in page is made for nobody, and stands in for anyone's page.
  if (user && (user.ledger !== page.ledger || user.name !== (page.name ?? user.name))) {
    const now = user.ledger === page.ledger ? `as ${user.name || "a guest"}` : "to another ledger";
    return { state: "replaced", problem: `This browser has since signed in ${now}, so nothing can be signed here.` };
  }
  const key = user && (await keyOf(user));
  if (key || !page.name) return { state: "present", key };
  return { state: "keyless", problem: `This browser no longer holds the key of ${page.name}, so it cannot sign. ${page.recovery}` };
}

// Only for a click or a link of the user's. It signs out whoever was signed in, and gives the name; a guest has none.
export const signIn = (key, link) =>
  inTurn(async () => {
    const { name } = await prove("/sign-in", key, link);
    await change({ ledger: page.ledger, name: name ?? "", key: key.public });
    return name;
  });

// Renews the session of this page's user, and gives their key. Throws a Refusal that says why it may not.
const renew = () =>
  inTurn(async () => {
    const { key, problem } = await standing();
    if (!key) throw new Refusal(problem ?? "Sign in first.");
    await prove("/sign-in", key);
    return key;
  });

// Signs in again unasked, after a restart or an expiry. False where the user has to do that; throws if the server is away.
export const resume = () =>
  renew().then(
    () => true,
    (error) => {
      if (!(error instanceof Refusal)) throw error;
      document.dispatchEvent(new CustomEvent("sign-in-refused", { detail: error }));
      return false;
    },
  );

// Signs { key, command, after } as this page's user, whose session may have ended while they wrote.
export const signRequest = async (request) => sign(await renew(), "request", { ledger: page.ledger, ...request });

// The browser stops signing first, so that this holds even if the server is away.
export const signOut = () => inTurn(() => change({ signedOut: true }).finally(() => post("/sign-out"))).finally(dropDrafts);

// Ends a session that outlived its sign-out, because the server was away.
export const finishSignOut = () => inTurn(async () => (await storedUser()).signedOut && post("/sign-out"));

export const holderOf = (key) => prove("/sign-in/member", key);

export const revocation = (name, key, reason) => ({ key: nonce(), command: { type: "revoke/1", name, key, reason } });

// The key is deleted only once the ledger no longer accepts it.
export async function forget(key) {
  const { name, refusal } = await holderOf(key);
  const request = { ledger: page.ledger, ...revocation(name, key.public, "Its browser was told to forget it.") };
  if (!refusal) await post("/keys/forget", await sign(key, "request", request));
  await dropKey(key);
  if ((await storedUser())?.key === key.public) await signOut();
}

export const confirmForgetting = (what) =>
  confirm(`Forget ${what}? It is revoked for good, which also voids any override that it signed and that still waits for a cosigner.`);
