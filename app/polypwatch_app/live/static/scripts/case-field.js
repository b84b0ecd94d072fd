// The case reference. It can be typed before a procedure, during it, and in its report.

import { post } from "./api.js";
import { attempt } from "./notice.js";

const TYPING_PAUSE_MS = 700;

export class CaseField {
  #name; // of the procedure, or undefined before its start
  #stored = null;
  #isUnsaved = false;
  #timer;

  constructor(input, onSaved = () => {}) {
    this.input = input;
    this.onSaved = onSaved;
    input.addEventListener("input", () => {
      this.#isUnsaved = true;
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#save(), TYPING_PAUSE_MS);
    });
    input.addEventListener("blur", () => this.#save());
    input.addEventListener("keydown", ({ key }) => key === "Enter" && input.blur());
  }

  get value() {
    return this.input.value.trim() || null;
  }

  show(procedure) {
    const stored = procedure?.case ?? null;
    const isAnother = procedure?.name !== this.#name;
    // What was typed here before the start belongs to the procedure, whichever screen started it.
    const keepsDraft = isAnother && this.#name === undefined && this.#isUnsaved && !stored;
    const isBeingTyped = this.#isUnsaved || this.input.matches(":focus");
    const wasChangedElsewhere = stored !== this.#stored && !isBeingTyped;
    if (isAnother) this.#save();
    this.#name = procedure?.name;
    this.#stored = stored;
    if (keepsDraft) {
      this.#save();
    } else if (isAnother || wasChangedElsewhere) {
      this.input.value = stored ?? "";
      this.#isUnsaved = false;
    }
  }

  async #save() {
    const name = this.#name;
    if (!this.#isUnsaved || name === undefined) return;
    this.#isUnsaved = false;
    if (await attempt(post("reports/edit", { name }, { case: this.value }))) this.onSaved();
    else if (name === this.#name) this.#isUnsaved = true;
  }
}
