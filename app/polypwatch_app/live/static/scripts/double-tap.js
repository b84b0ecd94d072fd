// A tap often puts another button under the finger. For a moment after each, none takes a tap.

const SETTLE_MS = 600;

export function ignoreDoubleTaps() {
  let timer;
  addEventListener("click", (event) => {
    if (!event.target.closest?.("button, a")) return;
    document.body.classList.add("settling");
    clearTimeout(timer);
    timer = setTimeout(() => document.body.classList.remove("settling"), SETTLE_MS);
  });
}
