// Finds what is news in the rooms' statuses: a new polyp, or the loss of assistance.

import { ASSISTANCE_LOST, NEW_POLYP } from "./sound.js";
import { STATES } from "./states.js";

export class Alerts {
  #before = [];

  /** Returns the news since the last call, each with its room's index, a sound and a text. */
  update(statuses) {
    return statuses.flatMap(({ name, state, alerts }, index) => {
      const before = this.#before[index];
      const { tone, banner, reason } = STATES[state];
      // An attempt to start is no recovery, so its failure is no new loss.
      const isLost = state === "starting" ? before?.isLost : tone === "lost";
      this.#before[index] = { alerts, isLost };

      const news = [];
      if (before && alerts > before.alerts) {
        news.push({ index, sound: NEW_POLYP, text: `${name}: a new polyp.` });
      }
      if (before && isLost && !before.isLost) {
        news.push({ index, sound: ASSISTANCE_LOST, text: `${name}: ${banner}. ${reason}` });
      }
      return news;
    });
  }
}
