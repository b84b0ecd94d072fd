// The bar above every view: where you are, the sound, and full screen.

import { write } from "./dom.js";
import { isBlocked, isMuted, toggleMute } from "./sound.js";

const toRooms = document.querySelector("#to-rooms");
const toReports = document.querySelector("#to-reports");
const sound = document.querySelector("#sound");
const fullScreen = document.querySelector("#full-screen");

// Any touch lets the browser make sound, so the one that does that must not also mute it.
let wasBlocked = false;
for (const gesture of ["pointerdown", "keydown"]) {
  sound.addEventListener(gesture, () => (wasBlocked = isBlocked() && !isMuted()));
}
sound.addEventListener("click", () => wasBlocked || toggleMute());

// The whole page goes to full screen, and not one view of it, so every view works there.
fullScreen.hidden = !document.fullscreenEnabled;
fullScreen.addEventListener("click", () => {
  if (document.fullscreenElement) document.exitFullscreen();
  else document.documentElement.requestFullscreen();
});
document.addEventListener("fullscreenchange", () =>
  write(fullScreen, document.fullscreenElement ? "Exit full screen" : "Full screen"));

export function showToolbar(roomCount, showsReports) {
  toRooms.parentElement.hidden = false;
  toRooms.hidden = roomCount === 0;
  toRooms.ariaCurrent = showsReports ? null : "page";
  toReports.ariaCurrent = showsReports ? "page" : null;
  write(toRooms, roomCount === 1 ? "Room" : "All rooms");
  sound.hidden = roomCount === 0;
  sound.classList.toggle("is-off", isMuted() || isBlocked());
  if (isMuted()) write(sound, "Sound is off");
  else write(sound, isBlocked() ? "Tap for sound" : "Sound is on");
}
