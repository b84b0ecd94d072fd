// All the rooms, as tiles that are as large as the window allows.

import { Component, make, rebuild, tag } from "./dom.js";
import { Screen } from "./screen.js";
import { STATES } from "./states.js";

const REST_MS_FOR_EACH_ROOM = 10; // so that more tiles cost the watch process no more work
const CAPTION_PX = 76;
const NARROWEST_TILE_PX = 230;

export class Suite {
  element = make("section", { className: "suite" });

  constructor(roomCount) {
    const restMs = REST_MS_FOR_EACH_ROOM * roomCount;
    this.tiles = Array.from({ length: roomCount }, (_, index) => new Tile(index, restMs));
    this.element.append(...this.tiles.map((tile) => tile.element));
    new ResizeObserver(([{ contentRect }]) => {
      this.element.style.setProperty("--columns", bestColumns(roomCount, contentRect));
    }).observe(this.element);
  }

  show(statuses) {
    this.tiles.forEach((tile, index) => tile.show(statuses[index]));
  }
}

/** The number of columns that gives a 4:3 video the most width. */
function bestColumns(count, { width, height }) {
  const videoWidth = (columns) => {
    const rowHeight = height / Math.ceil(count / columns);
    return Math.min(width / columns, ((rowHeight - CAPTION_PX) * 4) / 3);
  };
  const most = Math.min(count, Math.floor(width / NARROWEST_TILE_PX));
  let best = 1;
  for (let columns = 2; columns <= most; columns++) {
    if (videoWidth(columns) > videoWidth(best)) best = columns;
  }
  return best;
}

class Tile extends Component {
  constructor(index, restMs) {
    super("tile");
    this.screen = new Screen(index, restMs);
    this.element.href = `#${index + 1}`;
    this.element.prepend(this.screen.element);
  }

  show(status) {
    const { name, state, procedure, tracks } = status;
    this.screen.show(status);
    this.element.dataset.tone = STATES[state].tone;
    this.element.classList.toggle("is-recording", Boolean(procedure));
    this.element.classList.toggle("has-polyp", tracks.length > 0);
    this.write("h2", name);
    this.write(".state", STATES[state].label);
    this.write(".recording", procedure ? `Recording ${procedure.clock}` : "Not recording");

    const polyps = procedure?.findings.filter((finding) => !finding.review.dismissed) ?? [];
    const counts = {};
    for (const { shape } of polyps) counts[shape] = (counts[shape] ?? 0) + 1;
    rebuild(this.part(".tags"), Object.entries(counts), (entries) =>
      entries.map(([shape, count]) => tag(shape, count)));
  }
}
