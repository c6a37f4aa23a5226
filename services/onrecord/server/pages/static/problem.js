// A page that opened as an error loads again once the server has something else to show. Any other has live.js.

import { POLL_MS, request } from "./http.js";

const wording = (page) => page.querySelector("#live")?.textContent;
let mark;

async function check() {
  const changes = await request("/changes");
  if (changes.ok && changes.body === mark) return;
  const fresh = wording(new DOMParser().parseFromString((await request(location.href)).body, "text/html"));
  if (fresh && fresh !== wording(document)) location.reload();
  mark = changes.body;
}

async function poll() {
  // While the server is away, the error stays.
  if (!document.hidden) await check().catch(() => {});
  setTimeout(poll, POLL_MS);
}

setTimeout(poll, POLL_MS);
