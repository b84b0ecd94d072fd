// Asks before a step that a slip of the finger must not take.

const dialog = document.querySelector("#question");

/** Resolves to whether the answer was `yes`. Escape means `no`. */
export function ask({ title, consequence, yes, no }) {
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector(".consequence").textContent = consequence;
  dialog.querySelector("[value=yes]").textContent = yes;
  dialog.querySelector("[value=no]").textContent = no;
  dialog.returnValue = "no";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
