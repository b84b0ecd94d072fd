// One report as it prints, beside the means to review it.

import { get, post } from "./api.js";
import { CaseField } from "./case-field.js";
import { Component, make, sentence } from "./dom.js";
import { Findings } from "./findings.js";
import { attempt } from "./notice.js";

export class Report extends Component {
  #loads = 0;
  #wasCutOff = false;

  constructor(name) {
    super("report");
    this.name = name;
    this.findings = new Findings(() => this.open());
    this.caseField = new CaseField(this.part(".case"), () => this.open());
    // In a shadow tree, the report's styles and the page's leave each other alone.
    this.paper = this.part(".paper").attachShadow({ mode: "open" });
    this.part(".so-far").append(this.findings.element);
    this.part(".caecum").addEventListener("change", () => this.#saveCaecum());
    this.onClick(".print", () => print());
    this.onClick(".download", () => this.#download());
  }

  /** Tries again once the connection is back. */
  show(statuses) {
    const isCutOff = statuses[0]?.state === "disconnected";
    if (this.#wasCutOff && !isCutOff) this.open();
    this.#wasCutOff = isCutOff;
  }

  async open() {
    const load = ++this.#loads;
    const outcome = await get("reports/page", { name: this.name }).catch((error) => error);
    if (load !== this.#loads) return;
    const isMissing = outcome instanceof Error;
    this.part(".missing").hidden = !isMissing;
    this.part(".desk").hidden = isMissing;
    this.part("aside").hidden = isMissing;
    if (isMissing) this.write(".missing p", sentence(outcome.message));
    else this.#display(outcome);
  }

  #display(report) {
    this.report = report;
    const page = new DOMParser().parseFromString(report.html, "text/html");
    this.paper.replaceChildren(page.querySelector("style"), page.querySelector(".report"));
    this.findings.show(report);
    this.caseField.show(report);
    const hasFindings = report.findings.length > 0;
    this.write(".hint", hasFindings ? "Choose a finding to review it." : "There are no findings.");
    const caecum = this.part(".caecum");
    if (!caecum.matches(":focus")) caecum.value = report.caecum ?? "";
  }

  async #saveCaecum() {
    const field = this.part(".caecum");
    if (!field.reportValidity()) return;
    const [minutes, seconds] = field.value.split(":").map(Number);
    const caecum_s = field.value ? 60 * minutes + seconds : null;
    if (await attempt(post("reports/edit", { name: this.name }, { caecum_s }))) this.open();
  }

  #download() {
    const href = URL.createObjectURL(new Blob([this.report.html], { type: "text/html" }));
    make("a", { href, download: this.report.file }).click();
    URL.revokeObjectURL(href);
  }
}
