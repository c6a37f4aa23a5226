// Keeps a signed-in page the same as a reload would show it, or else says that it is out of date.

import { NoAnswer, POLL_MS, post, request } from "./http.js";
import { keepingPlace, morph } from "./morph.js";
import { resume } from "./session.js";

const TRUSTED_MS = 10_000;
const NEWS_MS = 6000;
// On a busy ledger, a page rests for this many times as long as it took to fetch.
const REST = 4;
const UNAVAILABLE = [429, 502, 503, 504];

const [live, news, stale] = ["#live", "#news", "#stale"].map((id) => document.querySelector(id));
let { mark } = document.querySelector("main").dataset;
// The audit's notice counts the entries of the whole ledger, which is no news about this page.
const wording = (area) => [...area.querySelectorAll(":scope > :not(#audit-notice)")].map((part) => part.textContent).join();
let rendered = wording(live);
let restsUntil = 0;
let confirmedAt, distrust, oldNews;

function outOfDate(cause) {
  document.body.classList.add("stale");
  const text = `This page may be out of date: ${cause}. It was last checked at ${confirmedAt.toLocaleString()}.`;
  if (stale.textContent !== text) stale.textContent = text;
}

function upToDate() {
  confirmedAt = new Date();
  document.body.classList.remove("stale");
  stale.textContent = "";
  clearTimeout(distrust);
  distrust = setTimeout(() => stale.textContent || outOfDate("it is waiting for the server"), TRUSTED_MS);
}

function tell(text) {
  news.textContent = text;
  clearTimeout(oldNews);
  oldNews = setTimeout(() => (news.textContent = ""), NEWS_MS);
}

// A refusal replaces the page too: what was erased, or no longer verifies, must not stay on the screen.
async function refresh() {
  const [address, started] = [location.href, performance.now()];
  const { ok, status, body } = await request(address);
  const page = new DOMParser().parseFromString(body, "text/html");
  const fresh = page.querySelector("#live");
  if (!fresh || status === 401 || UNAVAILABLE.includes(status)) throw new Error("the server cannot show it just now");
  // The header hides a user who has signed out or been replaced. Another's page must not be drawn in place of theirs.
  if (document.querySelector("#who").hidden) {
    leave();
    throw new Error("you are no longer signed in");
  }
  if (wording(fresh) !== rendered) tell(`Updated at ${new Date().toLocaleTimeString()}.`);
  rendered = wording(fresh);
  keepingPlace(live, () => {
    morph(live, fresh);
    document.dispatchEvent(new Event("refreshed"));
  });
  for (const script of page.querySelectorAll("script[src]:not([data-first-load])")) import(script.getAttribute("src"));
  mark = ok ? page.querySelector("main").dataset.mark : undefined;
  restsUntil = performance.now() + REST * (performance.now() - started);
}

// The sign-in page takes this one's place and says why, unless that would take away what somebody is writing.
function leave() {
  if ([...live.querySelectorAll("textarea")].some((field) => field.value)) outOfDate("you are no longer signed in");
  else location.reload();
}

async function compare(urgently) {
  let { status, body } = await request("/changes");
  if (status === 401) {
    if (!(await resume())) return leave();
    ({ body } = await request("/changes"));
  }
  if (body !== mark) {
    if (!urgently && performance.now() < restsUntil) return;
    await refresh();
  }
  if (!document.hidden) upToDate();
}

const explain = (error) => outOfDate(error instanceof NoAnswer ? "the server does not answer" : error.message);

// One at a time, so that an older answer never replaces a newer one.
let checking = Promise.resolve();
const check = (urgently) => (checking = checking.then(() => compare(urgently)).catch(explain));

export function refreshNow() {
  checking = checking.then(() => (mark = undefined));
  return check(true);
}

// A page that is out of sight asks nothing, so it comes back grey until it has been checked.
const suspend = () => document.body.classList.add("stale");
document.addEventListener("visibilitychange", () => (document.hidden ? suspend() : check(true)));
addEventListener("pagehide", suspend);
addEventListener("pageshow", (event) => event.persisted && check(true));

live.addEventListener("click", (event) => {
  if (event.target.id === "audit") post("/audit").then(refreshNow, (error) => tell(error.message));
});

async function poll() {
  if (!document.hidden) await check(false);
  setTimeout(poll, POLL_MS);
}

upToDate();
if (document.hidden) suspend();
// Back and Forward may show a copy that the browser kept.
setTimeout(poll, performance.getEntriesByType("navigation")[0]?.type === "back_forward" ? 0 : POLL_MS);
