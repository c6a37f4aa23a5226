// Keeps the header true to who is signed in, whichever tab changes that.

import { finishSignOut, onChange, signOut, standing } from "./session.js";

const who = document.querySelector("#who");
const notice = document.querySelector("#who-notice");

function warn(problem) {
  notice.hidden = !problem;
  notice.querySelector("span").textContent = problem ?? "";
}

async function show() {
  const { state, problem } = await standing();
  who.hidden = state === "signed out" || state === "replaced";
  warn(problem);
  return state;
}

// What was written in a form is kept, for its writer to sign in again. Any other page leaves with its user.
async function follow() {
  await show();
  const written = [...document.querySelectorAll("textarea")].some((field) => field.value);
  if (who.hidden && !written) location.reload();
}

document.querySelector("#sign-out").addEventListener("click", () =>
  signOut().then(
    () => location.assign("/sign-in"),
    async () => {
      await show();
      warn("This browser will sign nothing more, but the server did not confirm the sign-out. The next page that it opens here will finish that.");
    },
  ),
);
onChange(follow);
document.addEventListener("sign-in-refused", (event) => warn(event.detail.message.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".")));
addEventListener("pageshow", (event) => event.persisted && follow());

// A lost reply can leave the cookie with one user and the browser with another, or with none.
const state = await show();
if (state === "replaced") location.replace("/sign-in");
if (state === "signed out") finishSignOut().then(() => location.reload());
