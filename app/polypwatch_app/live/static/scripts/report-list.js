// The reports in the folder, the newest first, found by date, room and case.

import { get } from "./api.js";
import { Component, rebuild, sentence } from "./dom.js";

export class ReportList extends Component {
  #searches = 0;
  #lastReports;

  constructor() {
    super("report-list");
    this.form = this.part("form");
    this.form.addEventListener("input", () => this.open());
    this.form.addEventListener("reset", () => setTimeout(() => this.open())); // once it is empty
    this.form.addEventListener("submit", (event) => event.preventDefault());
  }

  /** Searches again when a room has written a report, or the connection has changed. */
  show(statuses) {
    const connected = statuses.filter(({ state }) => state !== "disconnected");
    const lastReports = JSON.stringify(connected.map((status) => status.last_report));
    if (this.#lastReports !== undefined && lastReports !== this.#lastReports) this.open();
    this.#lastReports = lastReports;
  }

  async open() {
    const search = ++this.#searches;
    if (search === 1) this.write(".count", "Reading the reports…");
    try {
      const answer = await get("reports", new FormData(this.form));
      if (search === this.#searches) this.#list(answer);
    } catch (error) {
      if (search === this.#searches) this.write(".count", sentence(error.message));
    }
  }

  #list({ reports, found, total, rooms }) {
    const room = this.form.elements.room;
    const chosen = room.value;
    rebuild(room, rooms, () => [room.options[0], ...rooms.map((name) => new Option(name, name))]);
    room.value = rooms.includes(chosen) ? chosen : "";
    rebuild(this.part("ol"), reports, () => reports.map(row));
    this.write(".count", count(reports.length, found, total));
  }
}

function count(listed, found, total) {
  if (total === 0) return "There are no reports yet. Each procedure writes one when it ends.";
  if (found === 0) return "No report matches.";
  if (listed < found) return `The newest ${listed} of ${found} reports. Search to find others.`;
  return found === 1 ? "1 report" : `${found} reports`;
}

function row(report) {
  const item = new Component("report-row");
  const problem = report.headline ? `Incomplete: ${report.problem}` : report.problem;
  item.part("a").href = `#reports/${report.name}`;
  item.part(".case").classList.toggle("is-absent", !report.case && !report.recording);
  item.write(".case", report.case ?? report.recording ?? "No case reference");
  item.write(".headline", report.headline ?? "This report cannot be read");
  item.write(".where", [report.room ?? "Recording", report.length].filter(Boolean).join(" · "));
  item.write(".date", report.date);
  item.write(".problem", report.problem && problem);
  return item.element;
}
