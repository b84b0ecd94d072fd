// One line of news at the foot of the window. It goes by itself.

import { write } from "./dom.js";

const SHOWN_MS = 8000;
const notice = document.querySelector("#notice");
let timer;

export function notify(text) {
  write(notice, text);
  clearTimeout(timer);
  timer = setTimeout(() => write(notice, ""), SHOWN_MS);
}

/** Waits for a change, says so if it fails, and tells whether it worked. */
export async function attempt(change) {
  try {
    await change;
  } catch (error) {
    notify(`That did not work: ${error.message}.`);
    return false;
  }
  write(notice, "");
  return true;
}
