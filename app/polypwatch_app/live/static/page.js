// Polls the suite's status, and switches between the suite and one room.

import { Refused, call, sleep } from "./api.js";
import { Room } from "./room.js";

const POLL_MS = 120;
const rooms = [];
const signIn = document.querySelector("#sign-in");

function route() {
  const chosen = rooms[location.hash.slice(1) - 1];
  document.body.classList.toggle("focused", Boolean(chosen));
  for (const room of rooms) {
    room.focused = room === chosen;
    room.element.hidden = Boolean(chosen) && !room.focused;
  }
}

function show(statuses) {
  if (rooms.length > statuses.length) return location.reload();
  while (rooms.length < statuses.length) {
    rooms.push(new Room(rooms.length));
    document.querySelector("#rooms").append(rooms.at(-1).element);
  }
  route();
  statuses.forEach((status, index) => rooms[index].show(status));
}

addEventListener("hashchange", route);
signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.token = signIn.token.value;
  signIn.reset();
});

for (;;) {
  try {
    show(await (await call("rooms")).json());
    signIn.hidden = true;
  } catch (error) {
    if (error instanceof Refused) signIn.hidden = false;
    for (const room of rooms) room.disconnect();
  }
  await sleep(POLL_MS);
}
