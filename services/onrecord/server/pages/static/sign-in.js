import { Refusal, attempt, post } from "./http.js";
import { NO_STORAGE, dropKey, invitationKey, keysFor, makeKey, nonce, sign } from "./keys.js";
import { confirmForgetting, forget, holderOf, onChange, resume, signIn, standing } from "./session.js";

const area = document.querySelector("#sign-in");
const form = area.querySelector("form");
const invited = area.querySelector("#invited");
const { ledger } = area.dataset;

// This page stands in for whichever one was asked for, so signing in ends by asking again.
async function enter() {
  if ((await fetch("/changes")).status === 401) throw new Error("this browser did not keep the session's cookie; allow cookies for this address");
  if (location.pathname === "/sign-in") location.replace("/");
  else location.reload();
}

// Each key that this browser holds, with its member. A damaged ledger cannot say, and must still let a guest in.
async function heldKeys() {
  const unknown = (error) => ({ refusal: error.message });
  return Promise.all((await keysFor(ledger)).map(async (key) => ({ key, ...(await holderOf(key).catch(unknown)) })));
}

function keyRow({ key, name, refusal }, current) {
  const row = area.querySelector("template").content.cloneNode(true);
  const [use, remove] = row.querySelectorAll("button");
  use.textContent = `${key.public === current?.public ? "Continue" : "Sign in"} as ${name}`;
  use.hidden = Boolean(refusal);
  row.querySelector(".sentence").textContent = refusal ? `${refusal}.` : "";
  remove.textContent = name ? `Forget ${name} on this browser` : "Forget this key";
  use.addEventListener("click", () => attempt(area, () => signIn(key).then(enter)));
  remove.addEventListener("click", () => {
    if (confirmForgetting("this key")) attempt(area, () => forget(key).then(listKeys));
  });
  return row;
}

async function listKeys() {
  const [held, { key: current }] = await Promise.all([heldKeys(), standing()]);
  area.querySelector("#held").replaceChildren(...held.map((item) => keyRow(item, current)));
}

// `enrol` says whether the ledger took the key. After a lost reply it may have, so the key then stays.
async function withNewKey(enrol) {
  const key = await makeKey(ledger);
  try {
    if (!(await enrol(key))) await dropKey(key);
  } catch (error) {
    if (error instanceof Refusal) await dropKey(key);
    throw error;
  }
  return key;
}

async function withLink(link) {
  const own = (await heldKeys()).find((item) => item.started_ui && !item.refusal)?.key;
  // The link is spent even where it was not needed; one that was spent already does no harm then.
  if (own) await signIn(own, link).catch(() => signIn(own));
  else await withNewKey((key) => signIn(key, link));
  await enter();
}

async function withInvitation(text) {
  const invitation = await invitationKey(text);
  const key = await withNewKey(async (key) => {
    const request = { ledger, key: nonce(), command: { type: "rotate/1", key: key.public } };
    return post("/sign-in/enrol", await sign(invitation, "request", request));
  });
  await signIn(key);
  await enter();
}

async function nameTheInvited() {
  const text = form.invitation.value;
  const { name, refusal } = await invitationKey(text).then(holderOf).catch(() => ({}));
  if (text !== form.invitation.value) return;
  invited.textContent = name && !refusal ? `This invitation is for ${name}. Enrolling signs this browser in as ${name}, and signs out anyone else.` : "";
  // The invited member is not offered another's name to press by mistake.
  area.querySelector("#held").hidden = Boolean(invited.textContent);
}

// A secret travels in the fragment, which a browser never sends, and is taken out of the history at once.
async function start() {
  const secret = location.hash.slice(1);
  history.replaceState(null, "", location.pathname + location.search);
  if (!isSecureContext) throw new Error("a browser can hold a key only over HTTPS, or on localhost");
  if (!navigator.cookieEnabled) throw new Error(NO_STORAGE);
  // A damaged ledger may have no id that can be read.
  if (secret.startsWith("local=")) return withLink(secret.slice("local=".length));
  if (!ledger) throw new Error("there is no ledger here yet");
  if (secret.startsWith("onrecord-secret-")) {
    // An invitation waits for a click, so that a link preview cannot use it up.
    form.invitation.value = secret;
    await nameTheInvited();
  } else if (location.pathname !== "/sign-in" && (await resume())) await enter();
}

// The keys are listed whatever fails, so that a lost reply or a spent link leaves a way in.
const listing = (action) => attempt(area, () => action().catch((error) => listKeys().finally(() => Promise.reject(error))));
const arrive = () => listing(() => start().then(listKeys));

form.addEventListener("submit", (event) => {
  event.preventDefault();
  listing(() => withInvitation(form.invitation.value).catch((error) => nameTheInvited().then(() => Promise.reject(error))));
});
form.addEventListener("input", nameTheInvited);
onChange(listKeys);
addEventListener("hashchange", () => location.hash !== "#content" && arrive());
arrive();
