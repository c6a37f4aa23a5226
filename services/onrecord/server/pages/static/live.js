// Keeps a signed-in page current without a reload.

import { SIGNED_OUT, post } from "./http.js";

const POLL_MS = 2000;
const main = document.querySelector("main");
const news = document.querySelector("#news");
const live = document.querySelector("#live");
let { mark } = main.dataset;
let rendered = live?.innerHTML;
let searching = 0;

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function fetchPage(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// The server searches a bounded stretch of the ledger for each request; this asks for more until the page is full.
async function keepSearching() {
  const turn = ++searching;
  const list = document.querySelector("#experiments[data-wanted]");
  let older;
  while (list && list.children.length < list.dataset.wanted && (older = document.querySelector("#older"))) {
    const page = await fetchPage(older.href).catch(() => pause(POLL_MS));
    if (turn !== searching) return;
    if (!page) continue;
    list.append(...page.querySelector("#experiments").children);
    older.replaceWith(page.querySelector("#older") ?? "");
    document.querySelector("#nothing")?.replaceWith(page.querySelector("#nothing") ?? "");
  }
}

async function refresh() {
  const fresh = (await fetchPage(location.href)).querySelector("#live");
  if (fresh.innerHTML === rendered) return;
  rendered = fresh.innerHTML;
  const focused = live.contains(document.activeElement) && document.activeElement.getAttribute("href");
  live.replaceChildren(...fresh.childNodes);
  if (focused) live.querySelector(`a[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  tell(`Updated at ${new Date().toLocaleTimeString()}.`, true);
  keepSearching();
}

function tell(text, briefly) {
  news.textContent = text;
  if (briefly) pause(3 * POLL_MS).then(() => news.textContent === text && tell(""));
}

const CUT_OFF = "The server does not answer, so this page may be out of date.";

async function check() {
  const response = await fetch(`/changes?${new URLSearchParams({ experiment: main.dataset.experiment })}`);
  // A page that holds a form is never replaced under its writer.
  if (response.status === 401) return live && location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const newest = await response.text();
  if (news.textContent === CUT_OFF) tell("");
  if (newest === mark) return;
  if (live) await refresh();
  else tell("The record has changed since this page was loaded.");
  mark = newest;
}

document.querySelector("#sign-out").addEventListener("click", async () => {
  localStorage.setItem(SIGNED_OUT, "yes");
  await post("/sign-out");
  location.assign("/sign-in");
});
document.querySelector("#audit")?.addEventListener("click", () => {
  post("/audit").then(check).catch((error) => tell(error.message));
});

keepSearching();
for (;;) {
  await pause(POLL_MS);
  if (!document.hidden) await check().catch(() => tell(CUT_OFF));
}
