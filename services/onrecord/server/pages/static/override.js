// Signs an override, a cosignature or a refusal to cosign. A form's named fields are exactly the command's.

import { dropDraft, keepDraft, readDraft } from "./drafts.js";
import { NoAnswer, Refusal, post, showProblem } from "./http.js";
import { refreshNow } from "./live.js";
import { signRequest } from "./session.js";

const UNKNOWN =
  "no answer came from the server, so this may or may not be on record. Your words are kept. " +
  "Sign again when the server is back: it will not be recorded twice";

const who = document.querySelector("#who");
const forms = () => document.querySelectorAll("form[data-type]");
const fieldsOf = (form) => form.querySelectorAll("[name]:not([type=hidden])");
const draftName = (form) => JSON.stringify([who.dataset.ledger, who.dataset.name, form.dataset.draft]);

// The server puts in words what is at stake. These are the words that the reader started from, or has since ticked.
const stakes = () => JSON.parse(document.querySelector("#signing").dataset.stakes);
const changes = () => Object.entries(stakes()).filter(([name, now]) => seen[name] !== now);
let seen, ticked;
let sending = false;
const problems = new Map();

function saveDraft(form) {
  // A choice that is not on offer just now is kept for when it returns.
  const fields = { ...readDraft(draftName(form))?.fields, ...Object.fromEntries(new FormData(form)) };
  // Nothing is left behind for whoever uses the browser after a sign-out.
  if (!who.hidden) keepDraft(draftName(form), { seen, fields });
}

function restoreDraft(form) {
  const draft = readDraft(draftName(form));
  if (!draft) return;
  seen ??= draft.seen;
  for (const field of fieldsOf(form)) {
    const value = draft.fields[field.name];
    if (field.type === "radio") field.checked ||= field.value === value && !form.querySelector(":checked[type=radio]");
    else if (value && !field.value) field.value = value;
  }
  const disclosure = form.closest("details");
  if (disclosure && draft.fields.reason) disclosure.open = true;
}

function showChanges(form) {
  const notice = form.querySelector(".changed");
  if (!notice) return;
  const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  const rows = changes().map(([name, now]) => [element("dt", name), element("dd", `Was: ${seen[name]}\nNow: ${now}`)]);
  notice.querySelector("dl").replaceChildren(...rows.flat());
  notice.hidden = !rows.length;
  const box = notice.querySelector("input");
  box.required = rows.length > 0;
  box.checked = ticked === JSON.stringify(stakes());
}

// Puts back what is this browser's own, each time the server has drawn the page.
function show() {
  const signing = document.querySelector("#signing");
  if (!signing) return;
  // From here on the address names the candidate, so that a run of another commit cannot take over the form.
  history.replaceState(null, "", signing.dataset.address + location.hash);
  forms().forEach(restoreDraft);
  seen ??= stakes();
  for (const form of forms()) {
    showChanges(form);
    showProblem(form, problems.get(form.id) ?? "");
    form.querySelector("button").disabled = sending || "closed" in form.dataset;
  }
}

async function digest(text) {
  const bytes = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text)));
  return btoa(String.fromCharCode(...bytes));
}

async function send(form) {
  // Read before anything is awaited: the page may change under the request.
  const { seq, hash, to, then } = document.querySelector("#signing").dataset;
  const command = { type: form.dataset.type, ...Object.fromEntries(new FormData(form)) };
  const draft = draftName(form);
  // The same words on the same facts are the same request, however often they are sent.
  const key = await digest(JSON.stringify([to, command]));
  const signed = await signRequest({ key, command, after: { seq: Number(seq), hash } });
  await post(to, signed).catch((error) => Promise.reject(error instanceof NoAnswer ? new Error(UNKNOWN) : error));
  dropDraft(draft);
  form.reset();
  location.assign(then);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.type) return;
  event.preventDefault();
  if (sending) return;
  sending = true;
  problems.clear();
  show();
  try {
    await send(form);
  } catch (error) {
    problems.set(form.id, error.message);
    if (error instanceof Refusal) await refreshNow();
    sending = false;
    show();
  }
});

document.addEventListener("input", ({ target }) => {
  if (!target.form?.dataset.type) return;
  if (target.closest(".changed")) ticked = target.checked && JSON.stringify(stakes());
  else saveDraft(target.form);
});
document.addEventListener("refreshed", show);
addEventListener("pageshow", () => {
  sending = false;
  show();
});
show();
