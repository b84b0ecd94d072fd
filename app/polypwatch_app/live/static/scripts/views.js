// Shows the view that the address names, and sounds the alerts that concern it.
//
//   #              the suite, or its only room
//   #2             the second room
//   #reports       the list of reports
//   #reports/NAME  one report

import { Alerts } from "./alerts.js";
import { notify } from "./notice.js";
import { ReportList } from "./report-list.js";
import { Report } from "./report.js";
import { Room } from "./room.js";
import { play } from "./sound.js";
import { Suite } from "./suite.js";
import { showToolbar } from "./toolbar.js";

export class Views {
  #alerts = new Alerts();
  #reportList = new ReportList();
  #current;
  #ownRoom; // The room that this screen showed last. If there is none, it hears them all.

  constructor(statuses) {
    this.statuses = statuses;
    this.rooms = statuses.map((_, index) => new Room(index));
    this.suite = statuses.length > 1 ? new Suite(statuses.length) : this.rooms[0];
    addEventListener("hashchange", () => this.route());
    this.route();
  }

  route() {
    for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
    this.#current = this.#viewAt(location.hash.slice(1));
    if (!this.#showsReports) this.#ownRoom = this.#current.index;
    document.querySelector("main").replaceChildren(this.#current.element);
    this.#current.open?.();
    this.show(this.statuses);
  }

  show(statuses) {
    this.statuses = statuses;
    showToolbar(statuses.length, this.#showsReports);
    this.#current.show(statuses);

    const isHeardHere = ({ index }) => this.#ownRoom === undefined || index === this.#ownRoom;
    const news = this.#alerts.update(statuses).filter(isHeardHere);
    new Set(news.map(({ sound }) => sound)).forEach(play);
    if (this.#showsReports && news.length) notify(news.at(-1).text); // no video says why it sounded
  }

  get #showsReports() {
    return this.#current instanceof Report || this.#current instanceof ReportList;
  }

  #viewAt(address) {
    if (address.startsWith("reports/")) return new Report(address.slice("reports/".length));
    if (address === "reports") return this.#reportList;
    return this.rooms[Number(address) - 1] ?? this.suite ?? this.#reportList;
  }
}
