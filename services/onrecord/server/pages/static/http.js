// Requests to the server that sent this page.

export class Refusal extends Error {}

export const SIGNED_OUT = "onrecord signed out";

export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (response.ok) return answer;
  // Only these say for certain that nothing was recorded.
  throw new ([400, 401, 403, 404, 422].includes(response.status) ? Refusal : Error)(answer.message);
}

// Runs an action with its buttons off, and shows why it failed.
export async function attempt(area, action) {
  const buttons = area.querySelectorAll("button");
  const problem = area.querySelector(".problem");
  problem.textContent = "";
  buttons.forEach((button) => (button.disabled = true));
  try {
    await action();
  } catch (error) {
    problem.textContent = error.message;
  } finally {
    buttons.forEach((button) => (button.disabled = false));
  }
}
