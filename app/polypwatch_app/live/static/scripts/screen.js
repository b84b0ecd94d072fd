// A room's video, under a banner whenever its markers cannot be relied on.

import { call, sleep } from "./api.js";
import { Component, sentence } from "./dom.js";
import { STATES } from "./states.js";

const SIDES_PX = [320, 480, 640, 960, 1280, 1920]; // few, so that screens can share a JPEG
const FRAME_TIMEOUT_MS = 3000;

export class Screen extends Component {
  #side = SIDES_PX[0];

  /** `restMs` is the wait after each frame, which leaves time for the other rooms' video. */
  constructor(index, restMs = 0) {
    super("screen");
    this.canvas = this.part("canvas");
    new ResizeObserver(([{ contentRect }]) => this.#fit(contentRect)).observe(this.element);
    this.#play(`rooms/${index}/frame`, restMs);
  }

  show({ name, state, detail, saving_problem }) {
    const { tone, banner, reason, hidesVideo } = STATES[state];
    this.element.dataset.tone = tone;
    this.canvas.ariaLabel = `Video of ${name}`;
    this.canvas.hidden = Boolean(hidesVideo);
    this.write(".banner strong", banner);
    this.write(".reason", reason);
    this.write(".detail", sentence(detail));
    this.write(".saving-problem", sentence(saving_problem));
  }

  #fit({ width, height }) {
    const shownPx = Math.min(width, (height * 4) / 3) * devicePixelRatio;
    this.#side = SIDES_PX.find((side) => side >= 0.9 * shownPx) ?? SIDES_PX.at(-1);
  }

  // Asking for one frame at a time means that a slow screen skips frames and never lags.
  async #play(path, restMs) {
    const context = this.canvas.getContext("bitmaprenderer");
    let after = -1;
    for (;;) {
      if (!this.element.isConnected || document.hidden) {
        if (after !== -1) context.transferFromImageBitmap(null); // no old frame on the return
        after = -1;
        await sleep(50);
        continue;
      }
      try {
        const query = { after, side: this.#side };
        const response = await call(path, { query, timeoutMs: FRAME_TIMEOUT_MS });
        after = response.headers.get("X-Frame") ?? after;
        if (response.status === 200) await this.#draw(context, await response.blob());
        if (restMs) await sleep(restMs);
      } catch {
        await sleep(500); // the status says why
      }
    }
  }

  async #draw(context, jpeg) {
    const picture = await createImageBitmap(jpeg);
    if (this.canvas.width !== picture.width) this.canvas.width = picture.width;
    if (this.canvas.height !== picture.height) this.canvas.height = picture.height;
    context.transferFromImageBitmap(picture);
  }
}
