// One room, filling the window: its video, its procedure and its findings.

import { post } from "./api.js";
import { CaseField } from "./case-field.js";
import { Component, rebuild, tag } from "./dom.js";
import { Findings } from "./findings.js";
import { attempt } from "./notice.js";
import { ask } from "./question.js";
import { Screen } from "./screen.js";
import { POOR_VIEWS, STATES } from "./states.js";

const START_END_LOCK_MS = 1500; // after either, so that a second press cannot undo the first
const UNKNOWN = "–";

export class Room extends Component {
  #lockedUntilMs = 0;

  constructor(index) {
    super("room");
    this.index = index;
    this.screen = new Screen(index);
    this.findings = new Findings();
    this.caseField = new CaseField(this.part(".case"));
    this.element.prepend(this.screen.element);
    this.part(".so-far").append(this.findings.element);
    this.onClick(".start-or-end", () => (this.status.procedure ? this.#end() : this.#start()));
    this.onClick(".pause", () => this.#press(this.status.paused ? "resume" : "pause"));
    this.onClick(".caecum", () => this.#markCaecum());
    addEventListener("keydown", (event) => {
      if (this.element.isConnected && isCaecumKey(event)) this.part(".caecum").click();
    });
  }

  show(statuses) {
    const status = statuses[this.index];
    if (this.status && this.status.procedure?.name !== status.procedure?.name) this.#lock();
    this.status = status;
    this.screen.show(status);
    this.element.dataset.tone = STATES[status.state].tone;
    this.write("h2", status.name);
    this.write(".state", STATES[status.state].label);
    this.#showProcedure(status.procedure);
    this.#showWithdrawal(status.procedure?.withdrawal);
    this.#showInView(status);
    this.#showFindings(status);
    this.#showControls(status);
  }

  #showProcedure(procedure) {
    this.element.classList.toggle("is-recording", Boolean(procedure));
    this.write(".recording", procedure ? "Recording" : "Not recording");
    this.write(".clock", procedure?.clock ?? "0:00");
    this.caseField.show(procedure);
  }

  #showWithdrawal(withdrawal) {
    const isMet = withdrawal?.share_of_standard >= 1;
    this.part(".withdrawal").classList.toggle("is-met", isMet);
    this.part("progress").value = withdrawal?.share_of_standard ?? 0;
    this.write(".time", withdrawal?.time ?? UNKNOWN);
    this.write(".standard", isMet ? "✓ 6:00 reached" : "of 6:00");
    this.write(".good-view", withdrawal?.good_view ?? UNKNOWN);
    this.write(".soiled", withdrawal?.soiled ?? UNKNOWN);
  }

  #showInView({ tracks, state, view }) {
    const withoutMarker = state === "live" ? (POOR_VIEWS[view] ?? "No polyp marked") : "";
    const words = tracks.length ? "In view" : withoutMarker;
    const caption = ({ id, title }) => (tracks.length > 1 ? `#${id}` : `#${id} ${title}`);
    const tags = tracks.map((track) => [track.shape, caption(track)]);
    rebuild(this.part(".in-view"), [words, tags], () => [words, ...tags.map((each) => tag(...each))]);
  }

  #showFindings({ procedure, tracks, last_report }) {
    this.findings.show(procedure, tracks.map((track) => track.id));
    this.part(".empty").hidden = procedure?.findings.length > 0;
    const hint = procedure ? "No polyps so far." : "Start a procedure to keep its findings.";
    this.write(".empty p", hint);
    this.part(".last-report").hidden = Boolean(procedure) || !last_report;
    this.part(".last-report").href = `#reports/${last_report}`;
  }

  #showControls({ procedure, paused, state, video_fps, analysed_fps, delay_ms }) {
    const isCutOff = state === "disconnected";
    this.part(".start-or-end").ariaDisabled = isCutOff || performance.now() < this.#lockedUntilMs;
    this.part(".start-or-end").classList.toggle("primary", !procedure);
    this.part(".pause").ariaDisabled = isCutOff;
    this.part(".caecum").ariaDisabled = isCutOff || !procedure;
    this.write(".start-or-end", procedure ? "End procedure" : "Start procedure");
    this.write(".pause", paused ? "Resume assistance" : "Pause assistance");
    this.write(".caecum span", procedure?.caecum ? `Caecum ${procedure.caecum}` : "Mark caecum");
    const delay = delay_ms === null ? UNKNOWN : `${Math.round(delay_ms)} ms`;
    const rates = `Video ${Math.round(video_fps)} fps · analysed ${Math.round(analysed_fps)} fps`;
    this.write(".rates", `${rates} · marker delay ${delay}`);
  }

  #lock() {
    this.#lockedUntilMs = performance.now() + START_END_LOCK_MS;
    this.part(".start-or-end").ariaDisabled = true;
  }

  #press(action, query, body) {
    return attempt(post(`rooms/${this.index}/${action}`, query, body));
  }

  #start() {
    this.#lock();
    this.#press("start", null, { case: this.caseField.value });
  }

  async #end() {
    const { name } = this.status.procedure;
    const isSure = await ask({
      title: "End this procedure?",
      consequence: "Recording stops, and the report is written. You can still review its findings.",
      yes: "End and write the report",
      no: "Keep recording",
    });
    if (!isSure) return;
    this.#lock();
    this.#press("end", { name });
  }

  async #markCaecum() {
    const { name, caecum } = this.status.procedure;
    const isSure = !caecum || (await ask({
      title: "Move the caecum mark?",
      consequence: `It is at ${caecum}. The withdrawal time would start again from now.`,
      yes: "Move it to now",
      no: "Keep it",
    }));
    if (isSure) this.#press("caecum", { name });
  }
}

/** C, or the key in its place on a keyboard without Latin letters, unless it is being typed. */
function isCaecumKey({ key, code, repeat, ctrlKey, metaKey, altKey, target }) {
  const isC = /^[a-z]$/i.test(key) ? key.toLowerCase() === "c" : code === "KeyC";
  const isForOthers = target.matches("input") || document.querySelector("dialog[open]");
  return isC && !(repeat || ctrlKey || metaKey || altKey || isForOthers);
}
