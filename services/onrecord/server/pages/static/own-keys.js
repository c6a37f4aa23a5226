import { attempt, post } from "./http.js";
import { confirmForgetting, forget, revocation, signRequest, standing } from "./session.js";

const { name } = document.querySelector("#who").dataset;

async function forgetThisBrowser(publicKey) {
  const { key, problem } = await standing();
  if (key?.public !== publicKey) throw new Error(problem ?? "this browser has another key by now; reload the page");
  await forget(key);
  location.assign("/sign-in");
}

async function revoke(publicKey) {
  await post("/keys/forget", await signRequest(revocation(name, publicKey, "Its member revoked it from another browser.")));
  location.reload();
}

document.addEventListener("click", ({ target }) => {
  const { forget: here, revoke: elsewhere } = target.dataset;
  if (here && confirmForgetting("this browser's key")) attempt(target.parentElement, () => forgetThisBrowser(here));
  if (elsewhere && confirmForgetting(`the key ${elsewhere.slice(0, 8)}`)) attempt(target.parentElement, () => revoke(elsewhere));
});
