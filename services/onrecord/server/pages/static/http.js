// Requests to the server that sent this page.

// The server said no, so nothing was recorded.
export class Refusal extends Error {}
// No answer came from onrecord itself, so a request may or may not have reached it.
export class NoAnswer extends Error {}

export const POLL_MS = 2000;
const PATIENCE_MS = 60_000;
const REFUSING = [400, 401, 403, 404, 409, 413, 422, 429];

// The status and the whole body.
export async function request(url, options = {}) {
  try {
    const response = await fetch(url, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
    const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
    return { ok: response.ok, status: response.status, body: await (isJson ? response.json() : response.text()) };
  } catch (cause) {
    throw new NoAnswer("the server does not answer; check the connection, and try again", { cause });
  }
}

export async function post(path, document = {}) {
  const headers = { "Content-Type": "application/json" };
  const { ok, status, body } = await request(path, { method: "POST", headers, body: JSON.stringify(document) });
  if (ok && typeof body === "object") return body;
  if (!body.message) throw new NoAnswer(`something else answered in the server's place (HTTP ${status}); try again`);
  throw Object.assign(new (REFUSING.includes(status) ? Refusal : Error)(body.message), { status });
}

// A message sets its commands between backquotes.
export function showProblem(area, message) {
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  area.querySelector(".problem").replaceChildren(...message.split(/`([^`]*)`/).map((part, at) => (at % 2 ? code(part) : part)).filter(Boolean));
}

// Runs an action with its buttons off, and shows why it failed.
export async function attempt(area, action) {
  const buttons = area.querySelectorAll("button:enabled");
  area.querySelector(".problem").textContent = "";
  buttons.forEach((button) => (button.disabled = true));
  try {
    await action();
  } catch (error) {
    showProblem(area, error.message);
  } finally {
    buttons.forEach((button) => (button.disabled = false));
  }
}
