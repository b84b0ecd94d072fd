// The page's main loop: it asks for the rooms' statuses, and hands them to the views.

import { call, sleep } from "./api.js";
import { sentence } from "./dom.js";
import { ignoreDoubleTaps } from "./double-tap.js";
import { notify } from "./notice.js";
import { signIn } from "./sign-in.js";
import { Views } from "./views.js";

const POLL_MS = 120;
const SILENCE_MS = 2000; // without an answer for this long, the page is disconnected
const RECONNECTED_MS = 2000; // answers must then keep coming for this long, so nothing flickers
const CUT_OFF = {
  state: "disconnected",
  detail: null,
  tracks: [],
  video_fps: 0,
  analysed_fps: 0,
  delay_ms: null,
};

let views;
let answeredMs = 0;
let cutOffUntilMs = 0;

function show(statuses) {
  answeredMs = performance.now();
  if (!views) notify(""); // whatever kept the page from opening is over
  views ??= new Views(statuses);
  if (statuses.length !== views.rooms.length) location.reload(); // it is another suite
  else if (answeredMs >= cutOffUntilMs) views.show(statuses);
}

function disconnect() {
  cutOffUntilMs = performance.now() + RECONNECTED_MS;
  views?.show(views.statuses.map((status) => ({ ...status, ...CUT_OFF })));
}

async function askForToken() {
  disconnect();
  document.querySelector("main").replaceChildren();
  await signIn();
  cutOffUntilMs = 0;
  views?.route();
}

async function fetchStatuses() {
  try {
    return await (await call("rooms", { timeoutMs: SILENCE_MS })).json();
  } catch (error) {
    if (error.status === 401) await askForToken();
    else if (!views) notify(sentence(error.message));
    else if (performance.now() - answeredMs >= SILENCE_MS) disconnect();
    return null;
  }
}

// Printing halts the page, and that silence is not PolypWatch's.
addEventListener("afterprint", () => (answeredMs = performance.now()));
ignoreDoubleTaps();
for (;;) {
  const statuses = await fetchStatuses();
  if (statuses) show(statuses);
  await sleep(POLL_MS);
}
