// One room: a tile of the suite or, when focused, the whole window.

import { call, sleep } from "./api.js";
import { chime, isBlocked, isMuted, toggleMute } from "./chime.js";

// Each state has a shape and words of its own, so none relies on its colour.
const STATES = {
  live: ["● Live", ""],
  degraded: ["▲ Degraded", "Markers are late or missing"],
  unavailable: ["✕ Unavailable", "ASSISTANCE IS OFF"],
  no_signal: ["▢ No signal", "NO VIDEO SIGNAL"],
  no_picture: ["▢ No picture", "NO ENDOSCOPE PICTURE FOUND"],
  frozen: ["❄ Frozen", "THE PICTURE IS FROZEN"],
  paused: ["❚❚ Paused", "ASSISTANCE IS PAUSED"],
  disconnected: ["✕ Disconnected", "THIS PAGE HAS LOST POLYPWATCH"],
};
const VIEWS = {
  blurry: "The view is blurred",
  obscured: "The view is obscured",
  outside: "Outside the body",
};
const TILE = { side: 480, pauseMs: 80 };
const WINDOW = { side: 1920, pauseMs: 0 };

export class Room {
  constructor(index) {
    this.path = `rooms/${index}`;
    this.element = document.querySelector("#room").content.firstElementChild.cloneNode(true);
    this.part(".screen").href = `#${index + 1}`;
    this.on(".pause", () => this.press(this.status.paused ? "resume" : "pause"));
    this.on(".procedure", () => this.press(this.status.procedure ? "end" : "start"));
    this.on(".chime", toggleMute);
    this.on(".report", () => this.openReport());
    this.on(".full-screen", () =>
      document.fullscreenElement ? document.exitFullscreen() : this.element.requestFullscreen());
    this.play();
  }

  part(selector) {
    return this.element.querySelector(selector);
  }

  on(selector, action) {
    this.part(selector).addEventListener("click", action);
  }

  write(selector, text) {
    const part = this.part(selector);
    if (part.textContent !== text) part.textContent = text; // or screen readers repeat it
  }

  show(status) {
    if (this.focused && status.alerts > this.status?.alerts) chime();
    this.status = status;
    const { state, procedure } = status;
    this.element.dataset.state = state;
    this.part(".screen").ariaLabel = `Video of ${status.name}`;
    this.write("h2", status.name);
    this.write(".state", STATES[state][0]);
    this.write(".banner", STATES[state][1]);
    this.write(".detail", this.problem ?? status.detail ?? "");
    this.write(".video-fps", `${Math.round(status.video_fps)} fps`);
    this.write(".analysed-fps", `${Math.round(status.analysed_fps)} fps`);
    this.write(".delay", status.delay_ms === null ? "–" : `${Math.round(status.delay_ms)} ms`);
    this.write(".progress", procedure ? describe(procedure) : "No procedure is being recorded");
    this.write(".procedure", procedure ? "End procedure" : "Start procedure");
    this.write(".pause", status.paused ? "Resume assistance" : "Pause assistance");
    this.write(".chime", isMuted() ? "Chime is muted" : "Chime is on");
    this.part(".report").hidden = !status.report;
    this.showFindings(status);
    if (this.focused && isBlocked() && !isMuted() && !this.problem && !status.detail) {
      this.write(".detail", "Touch the page once, to let it chime.");
    }
  }

  showFindings({ tracks, state, view }) {
    const items = tracks.map(({ id, label, confidence }) => {
      const item = make("li", `#${id} ${(label ?? "no diagnosis").replaceAll("_", " ")} `);
      if (label) item.append(make("small", `confidence ${Math.round(100 * confidence)}%`));
      item.className = "polyp";
      return item;
    });
    if (!items.length && state === "live") items.push(make("li", VIEWS[view] ?? "No polyp marked"));
    this.part(".findings").replaceChildren(...items);
  }

  disconnect() {
    const nothing = { tracks: [], video_fps: 0, analysed_fps: 0, delay_ms: null, detail: null };
    this.show({ ...this.status, ...nothing, state: "disconnected" });
  }

  async press(action) {
    try {
      const response = await call(`${this.path}/${action}`, "POST", 10_000);
      this.problem = null;
      this.show(await response.json());
    } catch (error) {
      this.problem = `That did not work: ${error.message}`;
    }
  }

  async openReport() {
    const page = await (await call(`${this.path}/report`, "GET", 10_000)).blob();
    open(URL.createObjectURL(page));
  }

  // Asking for one frame at a time means that a slow screen skips frames and never lags.
  async play() {
    const canvas = this.part("canvas");
    for (let last = -1; ; ) {
      const { side, pauseMs } = this.focused ? WINDOW : TILE;
      if (this.element.hidden || document.hidden) {
        await sleep(100);
        continue;
      }
      try {
        const response = await call(`${this.path}/frame?after=${last}&side=${side}`);
        last = response.headers.get("X-Frame") ?? last;
        if (response.status === 200) {
          const picture = await createImageBitmap(await response.blob());
          [canvas.width, canvas.height] = [picture.width, picture.height];
          canvas.getContext("bitmaprenderer").transferFromImageBitmap(picture);
        }
        if (pauseMs) await sleep(pauseMs);
      } catch {
        await sleep(500); // the status poll says why
      }
    }
  }
}

function make(tag, textContent) {
  return Object.assign(document.createElement(tag), { textContent });
}

function describe({ elapsed_s, polyps }) {
  const clock = `${Math.floor(elapsed_s / 60)}:${String(Math.floor(elapsed_s % 60)).padStart(2, "0")}`;
  return `Procedure ${clock} · ${polyps} polyp${polyps === 1 ? "" : "s"}`;
}
