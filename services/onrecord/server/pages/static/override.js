// Signs an override or a cosignature. A form's fields are exactly the command's.

import { attempt, post } from "./http.js";
import { keysFor, nonce, sign, signIn } from "./keys.js";

for (const form of document.querySelectorAll("form[data-type]")) {
  const { type, ledger, key: publicKey, seq, hash, then } = form.dataset;
  // Sending the same words again, after a lost reply, is the same request.
  let requestKey = nonce();
  form.addEventListener("input", () => (requestKey = nonce()));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const command = { type, ...Object.fromEntries(new FormData(form)) };
    attempt(form, async () => {
      const key = (await keysFor(ledger)).find((own) => own.public === publicKey);
      if (!key) throw new Error("this browser no longer holds your key; sign out, and enrol it again");
      // The session may have ended while the reason was being written.
      await signIn(key);
      const request = { ledger, key: requestKey, command, after: { seq: Number(seq), hash } };
      await post("/requests", await sign(key, "request", request));
      location.assign(then);
    });
  });
  form.querySelector("button").disabled = false;
}
