// The findings of a procedure, each a card that opens its review. A card never changes its place.

import { get } from "./api.js";
import { Component, make } from "./dom.js";
import { attempt } from "./notice.js";
import { review } from "./review.js";

const CLOSE_UP_SHARE = 0.7; // of a card's picture, which the polyp should fill
const MOST_ZOOM = 4;

export class Findings {
  element = make("ol", { className: "findings", ariaLabel: "Findings" });
  #cards = new Map();

  constructor(onReviewed = () => {}) {
    this.onReviewed = onReviewed;
  }

  show(procedure, idsInView = []) {
    const isSameProcedure = procedure?.name === this.procedure?.name;
    const findings = procedure?.findings ?? [];
    this.procedure = procedure;
    for (const [id, card] of this.#cards) {
      if (isSameProcedure && findings.some((finding) => finding.id === id)) continue;
      card.element.remove();
      this.#cards.delete(id);
    }
    findings.forEach((finding, position) => {
      const card = this.#cards.get(finding.id) ?? this.#add(finding.id, position);
      card.show(procedure.name, finding, idsInView.includes(finding.id));
      if (card.isNew && isSameProcedure) this.#reveal(card);
      card.isNew = false;
    });
  }

  #add(id, position) {
    const card = new Card();
    card.onClick("button", async () => {
      await attempt(review(this.procedure, id, card.part("img").src));
      this.onReviewed();
    });
    this.#cards.set(id, card);
    this.element.insertBefore(card.element, this.element.children[position] ?? null);
    return card;
  }

  /** Scrolls the list and never the page, whose buttons must stay where they are. */
  #reveal(card) {
    const list = this.element.parentElement;
    const bottom = (element) => element.getBoundingClientRect().bottom;
    const hiddenPx = bottom(card.element) - bottom(list);
    if (hiddenPx > 0) list.scrollBy(0, hiddenPx);
  }
}

class Card extends Component {
  isNew = true;
  #pictureKey;

  constructor() {
    super("finding");
  }

  show(name, finding, isInView) {
    const { dismissed, diagnosis } = finding.review;
    const merged = finding.merged.map((id) => `with #${id}`);
    const facts = [`At ${finding.seen}`, finding.size_and_location, ...merged];
    this.element.dataset.shape = finding.shape;
    this.element.classList.toggle("is-dismissed", dismissed);
    this.element.classList.toggle("is-in-view", isInView);
    this.element.classList.toggle("is-own", Boolean(diagnosis) && !dismissed);
    this.part(".tag").dataset.shape = finding.shape;
    this.write(".tag", `#${finding.id}`);
    this.write("strong", dismissed ? "Dismissed" : finding.title);
    this.write(".model", `Model: ${finding.model_briefly}`);
    this.write(".facts", facts.filter(Boolean).join(" · "));
    if (finding.picture_key !== this.#pictureKey) this.#fetchPicture(name, finding);
  }

  async #fetchPicture(name, { id, picture_key, picture_box }) {
    this.#pictureKey = picture_key;
    try {
      const picture = await get("reports/picture", { name, finding: id });
      if (picture_key !== this.#pictureKey) return;
      this.part("img").src = picture;
      zoomIn(this.part("img"), picture_box ?? [0, 0, 1, 1]);
    } catch {
      this.#pictureKey = undefined; // the next status asks again
    }
  }
}

/** Enlarges a picture around a box, whose edges are given as shares of the picture's size. */
function zoomIn(image, [left, top, right, bottom]) {
  const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
  const zoom = clamp(CLOSE_UP_SHARE / Math.max(right - left, bottom - top), 1, MOST_ZOOM);
  // The box moves to the middle, as far as the picture's edges allow.
  const reach = (zoom - 1) / 2;
  const shift = (middle) => `${100 * clamp(zoom * (0.5 - middle), -reach, reach)}%`;
  image.style.scale = zoom;
  image.style.translate = `${shift((left + right) / 2)} ${shift((top + bottom) / 2)}`;
}
