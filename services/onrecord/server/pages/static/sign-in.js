import { Refusal, SIGNED_OUT, attempt, post } from "./http.js";
import { dropKey, invitationKey, keysFor, makeKey, nonce, sign, signIn } from "./keys.js";

const area = document.querySelector("#sign-in");
const form = area.querySelector("form");
const returning = area.querySelector("#returning");
const { ledger } = area.dataset;

// This page stands in for whichever one was asked for, so signing in ends by asking again.
async function enter() {
  if (!(await fetch("/changes")).ok) throw new Error("this browser did not keep the session's cookie");
  localStorage.removeItem(SIGNED_OUT);
  if (location.pathname === "/sign-in") location.replace("/");
  else location.reload();
}

// The key that signed in, if there is one to try.
async function withOwnKey() {
  let refusal;
  for (const key of await keysFor(ledger)) {
    try {
      await signIn(key);
      return key;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      refusal ??= error;
    }
  }
  if (refusal) throw refusal;
}

async function withNewKey(enrol) {
  const key = await makeKey(ledger);
  try {
    if (!(await enrol(key)).enrolled) await dropKey(key);
  } catch (error) {
    if (error instanceof Refusal) await dropKey(key);
    throw error;
  }
}

async function withLink(link) {
  const own = await withOwnKey().catch(() => undefined);
  // The link is spent even where it was not needed; one that was spent already does no harm then.
  if (own) await signIn(own, link).catch(() => undefined);
  else await withNewKey((key) => signIn(key, link));
  await enter();
}

async function withInvitation(text) {
  const invitation = await invitationKey(text);
  let enrolled;
  await withNewKey(async (key) => {
    const request = { ledger, key: nonce(), command: { type: "rotate/1", key: key.public } };
    await post("/sign-in/enrol", await sign(invitation, "request", request));
    return { enrolled: (enrolled = key) };
  });
  await signIn(enrolled);
  await enter();
}

const resume = async () => (await withOwnKey()) && enter();

// A secret travels in the fragment, which a browser never sends, and is taken out of the history at once.
async function start() {
  const secret = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  if (!isSecureContext) throw new Error("a browser can hold a key only over HTTPS, or on localhost");
  if (!ledger) throw new Error("there is no ledger here yet");
  returning.hidden = !(await keysFor(ledger)).length;
  if (secret.startsWith("local=")) await withLink(secret.slice("local=".length));
  // An invitation waits for a click, so that a link preview cannot use it up.
  else if (secret.startsWith("onrecord-secret-")) form.invitation.value = secret;
  else if (!localStorage.getItem(SIGNED_OUT)) await resume();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(area, () => withInvitation(form.invitation.value));
});
returning.addEventListener("click", () => attempt(area, resume));
addEventListener("hashchange", () => location.hash !== "#content" && attempt(area, start));
attempt(area, start);
