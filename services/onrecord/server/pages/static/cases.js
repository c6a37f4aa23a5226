// Keeps the CSV link in step with the filters on screen, applied or not.

function follow() {
  const link = document.querySelector("#csv");
  if (!link) return;
  const address = new URL(link.href);
  for (const [name, value] of new FormData(link.closest("form"))) address.searchParams.set(name, value);
  link.href = address;
}

// A browser restores a form's values on Back without any event of the form's own.
for (const event of ["input", "change", "refreshed", "pointerdown", "focusin"]) document.addEventListener(event, follow);
addEventListener("pageshow", follow);
